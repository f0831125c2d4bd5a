"""What every kind of inference is fitted to, and whether that calls for any memory."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.inference.outcomes import Outcomes
from pcid_fast._adaptive.inference.prefix_tree import PrefixTree
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._kernels import Kernels
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array

_TESTS = 100
"""About how many tests for memory a long fit makes. Each pays for that."""
_MAX_TESTED_STEPS = 60_000
_LAGS = 1, 2, 3, 4
"""Earlier steps that are tested one by one, as the episode's first is too."""


@dataclass(frozen=True, eq=False)
class Sample:
    kernels: Kernels
    symbols: Symbols
    episodes: Episodes
    table: CountedMDP
    """With each symbol for a state."""
    final: bool = False
    """Whether a stop may follow."""
    suspected: bool = False
    """Whether an earlier model has proved poor, so that a search should try harder."""

    @functools.cached_property
    def history_matters(self) -> bool:
        """A quick test, which spares a Markov world the search for hidden states."""
        if not self.table.seems_random:
            return False
        errors = self.table.tolerance(self.symbols.error_nats)
        stride = 1 + self.symbols.labels.size // _MAX_TESTED_STEPS
        # About one wrong label in two episodes passes for memory.
        allowed = errors / 2 * len(self.episodes) / stride
        needed = any(
            bayes.accepts("look for states in the history", gain, _TESTS, allowed)
            for gain in self._gains_from_history(errors, stride)
        )
        # Where every level has its own table, states that serve all would only count the steps.
        return needed or (self.suspected and not self.table.levels_differ)

    def _gains_from_history(self, errors: float, stride: int) -> Iterator[float]:
        kernels, episodes, labels = self.kernels, self.episodes, self.symbols.labels
        yield PrefixTree.of(kernels, episodes, labels, stride).gain
        # In a very random world few whole histories repeat.
        steps = episodes.steps(labels)
        tied = packed(self.table.ties[steps.levels], steps.states, steps.actions)
        moves = bayes.uncertain_rows(kernels, steps.next_states, tied)
        moved = steps[moves]
        paid = steps[bayes.uncertain_rows(kernels, steps.rewards, steps.situations)]
        # None stands for the episode's first step.
        for lag in (None, *_LAGS):
            at = moved.episodes, (moved.levels - (lag or moved.levels)).clip(0)
            step = np.where(moved.levels < (lag or 0), -1, packed(labels[at], episodes.actions[at]))
            yield bayes.dependence(kernels, moved.next_states, step, tied[moves], errors)
            earlier = labels[paid.episodes, (paid.levels - (lag or paid.levels)).clip(0)]
            yield bayes.dependence(kernels, paid.rewards, earlier, paid.situations, errors)

    @functools.cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.kernels, self.episodes, self.symbols.labels)

    @functools.cached_property
    def level_evidence(self) -> float:
        """What the table gains by untied levels, as would memory that only counts steps."""
        if self.table.n_tables == 1:
            return 0.0
        tables = np.broadcast_to(self.table.ties, self.outcomes.known.shape)
        return max(self.outcomes.evidence(tables) - self.outcomes.evidence(0 * tables), 0.0)

    def evidence_for(self, labels: Array, *priors: float) -> float:
        """The log Bayes factor of the states with these labels, against the table."""
        own, plain = (
            self.outcomes.evidence(each[:, :-1], *priors) for each in (labels, 0 * labels)
        )
        return own - plain - self.level_evidence

    def counted(self, labels: Array, n_states: int, deterministic: bool = False) -> CountedMDP:
        """States that remember serve every level."""
        mdp = replace(CountedMDP.empty(self.episodes, True), deterministic=deterministic)
        sizes = (n_states,) * labels.shape[1]
        return mdp.relabelled(self.kernels, self.episodes, labels.astype(np.int16), sizes)
