"""One run: learn, evaluate, and describe the outcome as a flat record."""

import time
import warnings
from dataclasses import dataclass, fields
from typing import Any

from pcid_fast._checks import PCIDError, PCIDWarning
from pcid_fast._experiments.settings import Settings
from pcid_fast._learners.adaptive.learner import AdaptivePCID
from pcid_fast._learners.learner import Learner, Progress
from pcid_fast._learners.pcid import PCID
from pcid_fast._model.model import Model
from pcid_fast._protocol import BatchEnv
from pcid_fast._version import __version__
from pcid_fast.evaluation import evaluate

RECORD_FORMAT = 1
POOR_COVER = 0.1

Record = dict[str, Any]

_LEARNERS: dict[str, type[Learner]] = {"pcid": PCID, "adaptive": AdaptivePCID}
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
)


def make_record(settings: Settings, error: str | None = None, **figures: Any) -> Record:
    return {
        **settings,
        **dict.fromkeys(_FIGURES),
        "warnings": [],
        **figures,
        "status": "finished" if error is None else "failed",
        "error": error,
        "format_version": RECORD_FORMAT,
        "package_version": __version__,
    }


@dataclass(frozen=True)
class Trial:
    """Making one refuses what cannot run, before any episode starts."""

    settings: Settings
    env: BatchEnv
    learner: Learner

    @classmethod
    def prepare(cls, settings: Settings, env: BatchEnv) -> "Trial":
        learner = _LEARNERS[settings["algorithm"]]
        return cls(
            settings, env, learner(**{each.name: settings[each.name] for each in fields(learner)})
        )

    def learn(self, progress: Progress | None = None) -> tuple[Model, float]:
        """The model, and the seconds that it took."""
        budget = self.settings["max_episodes"]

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
            began = time.perf_counter()
            model = self.learner.fit(self.env, progress=watch)
        return model, time.perf_counter() - began

    def judge(self, model: Model, seconds: float) -> Record:
        result = evaluate(model, self.env, seed=self.settings["seed"])
        budget, solved = self.settings["max_episodes"], result.time_to_solve
        bar = self.settings.get("epsilon") or POOR_COVER
        gaps = enumerate(result.cover_epsilon_by_level or ())
        return make_record(
            {**self.settings, "horizon": model.horizon},
            episodes=model.episodes,
            steps=model.steps,
            seconds=seconds,
            n_states=model.n_states,
            value=result.value,
            optimal_value=result.optimal_value,
            time_to_solve=None if budget and solved and solved > budget else solved,
            cover_epsilon=result.cover_epsilon,
            decoding_accuracy=result.decoding_accuracy,
            first_poor_level=next((level for level, gap in gaps if gap > bar), None),
            warnings=list(model.warnings),
        )
