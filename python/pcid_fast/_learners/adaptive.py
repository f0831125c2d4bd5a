"""PCID with no settings to tune."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from pcid_fast import _checks, _files, _kernels
from pcid_fast._checks import PCIDError
from pcid_fast._exploration import checkpoints
from pcid_fast._exploration.exploration import Exploration
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.settings import Settings
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._learners.learner import Learner, Progress
from pcid_fast._learners.regression import REGRESSORS, checked_regressor
from pcid_fast._model.model import Model
from pcid_fast._protocol import BatchEnv, checked_sizes

MIN_EPSILON = 0.001
CONFIDENCE_RANGE = 0.5, 0.999999


@dataclass(frozen=True, kw_only=True)
class AdaptivePCID(Learner):
    """Finds the states, what the levels share, and the episodes that it needs, from the data alone.

    When it runs out of episodes or cannot resolve the states, it issues a `PCIDWarning` and returns
    a model of what it has. `Model.warnings` keeps the text.

    Args:
        epsilon: The accuracy of the cover that it works toward. It neglects states that are much
            harder to reach than this, so choose it well below the chance of the goal.
        max_episodes: A hard limit. By default 500,000, or 3 × 10⁷ / horizon if that is less.
        stationary: Whether one set of states and one table of transitions serve every level. By
            default the data decide. With False each level counts for itself.
        confidence: Makes epsilon a bound. It goes on until, at any state and action within reach,
            an outcome with chance epsilon would have been found with this probability.
        seed: The same seed, backend and processor give the same model.
        backend: "native" or "numpy".
        threads: By default, every core that the process may use. It never changes the result.
        max_states: It stops at a level with more states than this. By default 4,096.
        regressor: "linear" (the default), "mlp", or any object with scikit-learn's multi-output
            `fit(X, Y)` and `predict(X)`. Each fit is of a fresh copy.
    """

    epsilon: float = 0.1
    max_episodes: int | None = None
    stationary: bool | None = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.number("epsilon", self.epsilon, MIN_EPSILON, 1)
        _checks.optional_integer("max_episodes", self.max_episodes, 1, _checks.MAX_EPISODES)
        if self.confidence is not None:
            _checks.number("confidence", self.confidence, *CONFIDENCE_RANGE)
        if self.stationary not in (None, True, False):
            raise _checks.PCIDTypeError(
                f"stationary must be None, True or False, not {self.stationary!r}."
            )

    def fit(
        self,
        env: BatchEnv,
        *,
        progress: Progress | None = None,
        checkpoint: _files.PathLike | None = None,
    ) -> Model:
        """Explores `env` and returns a new model.

        Args:
            progress: Called now and then as `progress(level, episodes)`, with the level up to which
                the states seem to be known.
            checkpoint: A file that is saved to now and then. If it is there, the fit goes on from
                it, to the very model of an unbroken fit.
        """
        return self._open(env, checkpoint).run(progress=progress, checkpoint=checkpoint)

    def start(self, env: BatchEnv) -> Exploration:
        """A fit that has run no episode yet, and that can be paused and saved."""
        return self._exploration(env, Knowledge.of_nothing(*checked_sizes(env)))

    def _open(self, env: BatchEnv, checkpoint: _files.PathLike | None) -> Exploration:
        if checkpoint is None or not os.path.exists(checkpoint):
            return self.start(env)
        with _files.explaining("read", checkpoint):
            saved, known = checkpoints.load(checkpoint)
        return self._go_on(env, checkpoint, saved, known)

    def _go_on(
        self, env: BatchEnv, path: _files.PathLike, saved: Settings, known: Knowledge
    ) -> Exploration:
        name, horizon = repr(os.fspath(path)), known.store.horizon
        shapes: list[tuple[str, object, object]] = [
            ("horizon", horizon, checked_sizes(env)[0]),
            ("n_actions", known.n_actions, checked_sizes(env)[1]),
        ]
        if known.featurizer and (shape := getattr(env, "observation_shape", None)) is not None:
            shapes.append(("observations of shape", known.featurizer.shape, tuple(shape)))
        for what, before, now in shapes:
            if before != now:
                raise PCIDError(
                    f"The checkpoint {name} is of an environment with {what} {before}, not {now}."
                )
        settings = self._settings
        raised = settings.budget(horizon) > saved.budget(horizon)
        for key, before in dataclasses.asdict(saved).items():
            now = getattr(settings, key)
            if before != now and not (key == "max_episodes" and raised):
                raise PCIDError(
                    f"The checkpoint {name} was made with {key}={before!r}, not {now!r}. Use the "
                    "same settings, or another file. Only max_episodes may change, and only rise."
                )
        if raised and known.schedule.ending == "budget":
            known = known.scheduling(ending="")
        with single_blas_thread():
            kernels = _kernels.select(self.backend, self.threads)
            known = checkpoints.retaught(kernels, known, checked_regressor(self.regressor))
        return self._exploration(env, known)

    def _exploration(self, env: BatchEnv, known: Knowledge) -> Exploration:
        regressor = checked_regressor(self.regressor)
        return Exploration(self._settings, regressor, self.threads, env, known)

    @property
    def _settings(self) -> Settings:
        """In plain Python types, which a checkpoint can hold."""
        regressor = checked_regressor(self.regressor)
        return Settings(
            int(self.seed),
            self.backend,
            float(self.epsilon),
            None if self.stationary is None else bool(self.stationary),
            self.confidence and float(self.confidence),
            self.max_states and int(self.max_states),
            self.max_episodes and int(self.max_episodes),
            regressor if isinstance(regressor, str) else type(regressor).__name__,
        )


def resume(
    path: _files.PathLike,
    env: BatchEnv,
    *,
    max_episodes: int | None = None,
    regressor: Any = None,
    threads: int | None = None,
) -> Exploration:
    """Opens a checkpoint, to go on exploring the same environment. The file is only read.

    Args:
        max_episodes: A larger budget than the one that was saved.
        regressor: Your own regressor, if the exploration used one. A checkpoint does not hold it.
    """
    saved, known = checkpoints.load(path)
    if regressor is None and saved.regressor not in REGRESSORS:
        raise PCIDError(
            f"The checkpoint {os.fspath(path)!r} was made with your own regressor "
            f"({saved.regressor}), which it does not hold. Pass it again as regressor=."
        )
    given = {"max_episodes": max_episodes, "regressor": regressor, "threads": threads}
    changes = {key: value for key, value in given.items() if value is not None}
    return AdaptivePCID(**dataclasses.asdict(saved) | changes)._go_on(env, path, saved, known)
