"""PCID with no settings to tune."""

import dataclasses
import math
import os
from dataclasses import dataclass
from typing import Any

from pcid_fast import _checks, _files, _kernels
from pcid_fast._adaptive import logs
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.cross_validation import with_value
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.fit import Exploration, reopened
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.resuming import require_same_shape
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.state import State
from pcid_fast._adaptive.verdict import with_verdict
from pcid_fast._checks import PCIDError
from pcid_fast._encoder import Encoder, require_encoder
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._learners.learner import Learner
from pcid_fast._model.model import Model
from pcid_fast._model.regression import REGRESSORS, checked_regressor
from pcid_fast._model.verdict import warn_of
from pcid_fast._protocol import BatchEnv, checked_sizes
from pcid_fast._trajectories import Trajectories
from pcid_fast._types import Progress

MIN_EPSILON = 0.001
MAX_SECONDS = 1e9
CONFIDENCE_RANGE = 0.5, 0.999999


@dataclass(frozen=True, kw_only=True)
class AdaptivePCID(Learner):
    """Finds the states, what the levels share, and the episodes that it needs, from the data alone.

    When it stops at a limit or cannot resolve the states, it issues a `PCIDWarning` and returns a
    model of what it has. `Model.warnings` keeps the text.

    Args:
        epsilon: The accuracy of the cover that it works toward. It neglects states that are much
            harder to reach than this, so choose it well below the chance of the goal.
        max_episodes: A hard limit. By default 500,000, or 10⁸ / horizon if that is less.
        max_seconds: It ends within about a fifth more than this, with a measured plan. The result
            then depends on the machine.
        target_return: It ends once a plan earns this much on fresh episodes, with a partial cover.
        stationary: Whether one set of states and one table of transitions serve every level. By
            default the data decide. With False each level counts for itself.
        confidence: Makes epsilon a bound. It goes on until, at any state and action within reach,
            an outcome with chance epsilon would have been found with this probability.
        encoder: A fixed function from a batch of observations to (n, k) features, such as a frozen
            torch module. It sees each observation once, and is not saved with the model.
        seed: The same seed, backend and processor give the same model.
        backend: "native" or "numpy".
        threads: By default, every core that the process may use. It never changes the result.
        max_states: It stops at a level with more states than this, by default 4,096. With a limit
            of episodes or seconds a deterministic world goes on, and keeps the states that matter.
        regressor: "linear" (the default), "mlp", or any object with scikit-learn's multi-output
            `fit(X, Y)` and `predict(X)`. Each fit is of a fresh copy.
    """

    epsilon: float = 0.1
    max_episodes: int | None = None
    stationary: bool | None = None
    confidence: float | None = None
    encoder: Encoder | None = None
    max_seconds: float | None = None
    target_return: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_encoder(self.encoder)
        _checks.number("epsilon", self.epsilon, MIN_EPSILON, 1)
        _checks.optional_integer("max_episodes", self.max_episodes, 1, _checks.MAX_EPISODES)
        if self.max_seconds is not None:
            _checks.number("max_seconds", self.max_seconds, 0, MAX_SECONDS, above=True)
        if self.target_return is not None:
            _checks.number("target_return", self.target_return, -math.inf)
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
        with single_blas_thread():
            return self.start(env).run(progress=progress, checkpoint=checkpoint)

    def fit_trajectories(self, trajectories: Trajectories) -> Model:
        """Learns from a log alone. It starts no episode, so its value is cross-validated."""
        with single_blas_thread():
            state, tools = self._read(trajectories), self._tools(1)
            parts = with_verdict(tools, state := logs.concluded(tools, state))
            parts = dataclasses.replace(parts, verdict=with_value(tools, state, parts.verdict))
        warn_of(parts.verdict)
        return Model(parts.named_by(trajectories), self.backend, self.threads)

    def start(self, env: BatchEnv, *, trajectories: Trajectories | None = None) -> Exploration:
        """A fit that has run no episode yet, and that can be paused and saved.

        Args:
            trajectories: A log of the same environment. It explores only what that lacks.
        """
        if trajectories is None:
            history = History(Episodes.none(*checked_sizes(env)))
            return self._exploration(env, State.start(self._tools(0), history))
        log = _checked_log(trajectories)
        require_same_shape("The log", log.horizon, log.n_actions, log.observations.shape[2:], env)
        with single_blas_thread():
            return self._exploration(env, self._read(log, env))

    def _read(self, log: Trajectories, env: BatchEnv | None = None) -> State:
        return logs.read_log(self._tools(0), _checked_log(log), self.encoder, env)

    def _tools(self, number: int) -> Tools:
        kernels = _kernels.select(self.backend, self.threads)
        return Tools.of_round(number, kernels, self._settings, checked_regressor(self.regressor))

    def _exploration(self, env: BatchEnv, state: State) -> Exploration:
        settings, regressor = self._settings, checked_regressor(self.regressor)
        collector = Collector(env, self.encoder, settings.max_seconds)
        return Exploration(settings, regressor, self.threads, collector, state)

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
            self.max_seconds and float(self.max_seconds),
            None if self.target_return is None else float(self.target_return),
        )


def _checked_log(log: object) -> Trajectories:
    if not isinstance(log, Trajectories):
        raise _checks.PCIDTypeError(
            f"trajectories must be a pcid_fast.Trajectories, not {type(log).__name__}."
        )
    return log


def resume(
    path: _files.PathLike,
    env: BatchEnv,
    *,
    max_episodes: int | None = None,
    max_seconds: float | None = None,
    target_return: float | None = None,
    regressor: Any = None,
    encoder: Encoder | None = None,
    threads: int | None = None,
) -> Exploration:
    """Opens a checkpoint, to go on exploring the same environment. The file is only read.

    A few of its batches are run again, and are not counted. If they differ, it is refused.

    Args:
        max_episodes: A larger budget than the one that was saved.
        max_seconds: Another limit. The seconds that it has already run count toward it.
        target_return: Another target.
        regressor: Your own regressor, if the exploration used one. A checkpoint does not hold it.
        encoder: Likewise.
    """
    given = {
        "max_episodes": max_episodes,
        "max_seconds": max_seconds,
        "target_return": target_return,
        "regressor": regressor,
        "encoder": encoder,
        "threads": threads,
    }
    changes = {key: value for key, value in given.items() if value is not None}

    def start(saved: Settings) -> Exploration:
        if regressor is None and saved.regressor not in REGRESSORS:
            raise PCIDError(
                f"The checkpoint {os.fspath(path)!r} was made with your own regressor "
                f"({saved.regressor}), which it does not hold. Pass it again as regressor=."
            )
        return AdaptivePCID(**dataclasses.asdict(saved) | changes).start(env)

    return reopened(path, env, start)
