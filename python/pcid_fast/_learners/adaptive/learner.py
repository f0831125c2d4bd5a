"""PCID with no settings to tune."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast import _checks
from pcid_fast._learners.adaptive import needs
from pcid_fast._learners.adaptive.explorer import Explorer, OutOfEpisodesError
from pcid_fast._learners.adaptive.learned import LearnedSearch
from pcid_fast._learners.adaptive.merging import merge_lookalikes
from pcid_fast._learners.adaptive.repeats import (
    RepeatSearch,
    TooManyLooksError,
    observations_repeat,
)
from pcid_fast._learners.adaptive.search import GiveUpError, Search
from pcid_fast._learners.learner import Learner, Tools
from pcid_fast._model.decoders import Decoder, NearestCentre
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.parts import Parts

MIN_EPSILON = 0.001

_DEFAULT_EPISODES = 500_000
_DEFAULT_STEPS = 100_000_000
_LEARNED_STATES = 64
_REPEATED_STATES = 2048
_LEVELS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class AdaptivePCID(Learner):
    """Finds the states, and the episodes that they need, from the data alone.

    When it runs out of episodes or cannot resolve a level, it issues a `PCIDWarning` and returns
    a model of what it has. `Model.warnings` keeps the text.

    Args:
        epsilon: The accuracy of the cover that it works toward. It neglects states that are much
            harder to reach than this, so choose it well below the chance of the goal.
        max_episodes: A hard limit. By default 500,000, or 10⁸ / horizon if that is less.
        seed: The same seed, backend and processor give the same model.
        backend: "native" or "numpy".
        threads: By default, every core that the process may use. It never changes the result.
        max_states: It stops at a level with more states than this. By default 64, or 2,048 when
            observations repeat exactly.
        regressor: "linear" (the default), "mlp", or any object with scikit-learn's multi-output
            `fit(X, Y)` and `predict(X)`. Each fit is of a fresh copy.
    """

    epsilon: float = 0.1
    max_episodes: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.number("epsilon", self.epsilon, MIN_EPSILON, 1)
        _checks.optional_integer("max_episodes", self.max_episodes, 1, _checks.MAX_EPISODES)

    def _learn(self, tools: Tools) -> Parts:
        default = min(_DEFAULT_EPISODES, _DEFAULT_STEPS // tools.sampler.horizon)
        explorer = Explorer(tools, self.epsilon, self.max_episodes or default)
        search = learned = LearnedSearch(explorer, self.max_states or _LEARNED_STATES)
        pilot = learned.pilot()
        if observations_repeat(pilot):
            with contextlib.suppress(TooManyLooksError):
                return _finish(RepeatSearch(explorer, self.max_states or _REPEATED_STATES, pilot))
            search = LearnedSearch(explorer, learned.levels.max_states)
            search.pilot()
        return _finish(search)


def _finish(search: Search) -> Parts:
    explorer, reached = search.explorer, ""
    try:
        search.run()
    except OutOfEpisodesError:
        reached = f"max_episodes={explorer.max_episodes} ran out"
        remedy = "Raise max_episodes, or raise epsilon."
    except GiveUpError:
        reached = "Learning stopped"
        remedy = "This does not look like a block MDP with few states that the regressor can read."
    warnings = _unresolved(search.faults())
    if reached and search.frontier < explorer.horizon:
        warnings.append(
            f"{reached} at level {search.frontier + 1} of {explorer.horizon}, so the model knows "
            f"little from there on. {remedy}"
        )
    elif reached:
        warnings.append(
            f"{reached} after level {explorer.horizon}, the last, so some policies may be less "
            f"accurate than epsilon={explorer.epsilon:g}. {remedy}"
        )
    return _parts(search, warnings)


def _unresolved(faults: dict[int, str]) -> list[str]:
    messages = []
    for fault in dict.fromkeys(faults.values()):
        levels = sorted(level for level in faults if faults[level] == fault)
        named = ", ".join(map(str, levels[:_LEVELS_NAMED]))
        more = f" and {len(levels) - _LEVELS_NAMED} more" if len(levels) > _LEVELS_NAMED else ""
        messages.append(f"At level{'s' * (len(levels) > 1)} {named}{more}, {fault}.")
    return messages


def _parts(search: Search, warnings: list[str]) -> Parts:
    explorer, findings = search.explorer, search.findings()
    kernels, sampler = explorer.tools.kernels, explorer.tools.sampler
    dynamics, maps = merge_lookalikes(explorer.dynamics)
    unknown = NearestCentre.single_state(sampler.featurizer.width)
    decoders: list[Decoder] = []
    examples, diagnostics = [], []
    for level, (found, merged) in enumerate(zip(findings, maps, strict=True)):
        decoder = found.decoder
        decoders.append(replace(decoder, states=merged[decoder.states]) if decoder else unknown)
        examples.append(replace(found.examples, states=merged[found.examples.states]))
        count = dynamics.n_states[level]
        diagnostics.append(
            LevelDiagnostics(
                level,
                count,
                int(explorer.spent[level]),
                found.separation if count > 1 else None,
                float(np.min(needs.predicted_reach(kernels, dynamics, level))),
                found.reused and decoder is not None,
            )
        )
    return Parts(
        "AdaptivePCID",
        sampler.featurizer,
        tuple(decoders),
        dynamics,
        tuple(examples),
        tuple(diagnostics),
        sampler.returns,
        sampler.steps,
        tuple(warnings),
    )
