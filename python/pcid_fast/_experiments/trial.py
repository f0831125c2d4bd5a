"""One run: learn, evaluate, and describe the outcome as a flat record."""

import time
import warnings
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pcid_fast._checks import FileWarning, PCIDError, PCIDWarning
from pcid_fast._experiments import foreign
from pcid_fast._experiments.environments import close_env, make_env, sources_of
from pcid_fast._experiments.settings import (
    DECODING_ALGORITHMS,
    LEARNERS,
    OPTIONS,
    Settings,
    key_of,
    problem_flags,
)
from pcid_fast._experiments.sources import source_digests
from pcid_fast._learners.adaptive import AdaptivePCID
from pcid_fast._model.model import Model
from pcid_fast._types import Progress
from pcid_fast._version import __version__
from pcid_fast.baselines._tabular import TabularResult
from pcid_fast.envs import BlockMDP
from pcid_fast.evaluation import Evaluation, evaluate, optimal_value
from pcid_fast.evaluation._returns import time_to_solve

RECORD_FORMAT = 1
POOR_COVER = 0.1
_CURVE_POINTS = 20

Record = dict[str, Any]

_FIGURES = (
    "episodes",
    "steps",
    "seconds",
    "n_states",
    "value",
    "optimal_value",
    "time_to_solve",
    "cover_epsilon",
    "decoding_accuracy",
    "first_poor_level",
    "stationary",
    "measured_value",
    "value_interval",
    "smallest_chance",
    "learning_curve",
)


def make_record(settings: Settings, error: str | None = None, **figures: Any) -> Record:
    return {
        **settings,
        # The record's `stationary` says what the model is, whatever was asked for.
        "stationary_setting": settings["stationary"],
        **dict.fromkeys(_FIGURES),
        "warnings": [],
        "sources": {},
        **figures,
        "status": "finished" if error is None else "failed",
        "error": error,
        "key": key_of(settings),
        "format_version": RECORD_FORMAT,
        "package_version": __version__,
    }


def make_learner(settings: Settings) -> Any:
    if settings["algorithm"] not in LEARNERS:
        return foreign.make_foreign(settings)
    learner = LEARNERS[settings["algorithm"]]
    return learner(
        **{each.name: settings[each.name] for each in fields(learner) if each.name in OPTIONS}
    )


@dataclass
class Trial:
    """Making one refuses what cannot run, before any episode starts."""

    settings: Settings
    default_threads: int | None = None
    checkpoint: str | None = None

    def __post_init__(self) -> None:
        threads = self.settings["threads"] or self.default_threads
        self._learner = make_learner({**self.settings, "threads": threads})
        self.env: Any = make_env(self.settings)
        self._exploration, self._sources = None, sources_of(self.settings)
        try:
            if self.settings["algorithm"] not in LEARNERS:
                self._sources |= source_digests(self.settings["algorithm"])
            elif isinstance(self._learner, AdaptivePCID):
                self._exploration = self._learner.start(self.env)
                self._exploration._flags = problem_flags(self.settings)
                if self.checkpoint is not None:
                    self._exploration._catch_up(self.checkpoint)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        close_env(self.env)

    def model_so_far(self) -> Model | None:
        """Of an adaptive run that was cut short after its first batch."""
        exploration = self._exploration
        return exploration._model() if exploration and exploration._has_model else None

    def status(self, level: int, episodes: int) -> str:
        """In one line, for the arguments of a call to `progress`."""
        by_level = f"Level {level} of {self.env.horizon}, {episodes:,} episodes"
        return str(self._exploration or by_level)

    def learn(self, progress: Progress | None = None) -> tuple[Any, float]:
        """What was learned, and the seconds that it took."""
        budget, began = self.settings["max_episodes"], time.perf_counter()
        if self.settings["algorithm"] not in DECODING_ALGORITHMS:
            return self._learner.fit(self.env), time.perf_counter() - began

        def watch(level: int, episodes: int) -> None:
            if budget is not None and episodes > budget:
                raise PCIDError(
                    f"{self.settings['algorithm']} passed max_episodes={budget} at level {level}. "
                    "Its sample sizes are fixed, so lower them or raise max_episodes."
                )
            if progress:
                progress(level, episodes)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PCIDWarning)  # The record carries them.
            warnings.simplefilter("always", FileWarning)
            if self._exploration:
                model = self._exploration.run(progress=progress, checkpoint=self.checkpoint)
            else:
                model = self._learner.fit(self.env, progress=watch)
        return model, time.perf_counter() - began

    def judge(self, learned: Any, seconds: float) -> Record:
        figures: dict[str, Any]
        optimum = optimal_value(self.env) if isinstance(self.env, BlockMDP) else None
        returns = np.asarray(getattr(learned, "returns", ()), float).ravel()
        if isinstance(learned, Model):
            figures = self._measure(learned)
        elif isinstance(learned, TabularResult):
            sizes = [len(each) for each in learned.q_values]
            figures = {"value": learned.value, "time_to_solve": learned.time_to_solve}
            figures["n_states"] = sizes + sizes[-1:] if optimum is None else list(self.env.n_states)
        else:
            figures = {"value": foreign.value_of(learned, self.env, self.settings["seed"])}
            if optimum is not None:
                # Without its episodes' returns, they are taken to have earned nothing.
                known = returns if len(returns) else np.zeros(int(learned.episodes))
                figures["time_to_solve"] = time_to_solve(known, optimum, figures["value"])
        parts = np.array_split(returns, min(_CURVE_POINTS, len(returns))) if len(returns) else []
        ends, steps = np.cumsum(list(map(len, parts))).tolist(), getattr(learned, "steps", None)
        figures |= {
            "optimal_value": optimum,
            "learning_curve": [[end, each.mean()] for end, each in zip(ends, parts, strict=True)],
            "episodes": int(learned.episodes),
            "steps": steps and int(steps),
            "seconds": seconds,
        }
        horizon = int(self.env.horizon)
        return make_record(self.settings, horizon=horizon, sources=self._sources, **figures)

    def _measure(self, model: Model) -> dict[str, Any]:
        # Thousands more episodes of a slow environment could take far longer than the limit.
        hurried = self.settings["max_seconds"] and not isinstance(self.env, BlockMDP)
        if hurried and model.verdict.value is not None:
            result = Evaluation(model.verdict.value)
        else:
            result = evaluate(model, self.env, seed=self.settings["seed"])
        budget, solved = self.settings["max_episodes"], result.time_to_solve
        bar = self.settings["epsilon"] or POOR_COVER
        gaps = enumerate(result.cover_epsilon_by_level or ())
        return {
            "n_states": model.n_states,
            "value": result.value,
            "time_to_solve": None if budget and solved and solved > budget else solved,
            "cover_epsilon": result.cover_epsilon,
            "decoding_accuracy": result.decoding_accuracy,
            "first_poor_level": next((level for level, gap in gaps if gap > bar), None),
            "stationary": model.stationary,
            "measured_value": model.verdict.value,
            "value_interval": list(interval)
            if (interval := model.verdict.value_interval)
            else None,
            "smallest_chance": model.verdict.smallest_chance,
            "warnings": list(model.warnings),
        }
