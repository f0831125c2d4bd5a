"""Recorded episodes, to learn from without an environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pcid_fast import _checks
from pcid_fast._checks import PCIDError
from pcid_fast._protocol import Endings
from pcid_fast._terms import Terms
from pcid_fast._types import Array, Doubles, Indices


class Trajectories:
    """Episodes of one horizon H. The observations are not copied.

    Args:
        observations: Of shape (n, H + 1, ...).
        actions: Of shape (n, H), from 0 to `n_actions` − 1.
        rewards: Of shape (n, H).
        lengths: The steps that each episode has. Whatever follows in its rows is ignored.
        terminated: For each episode, or for all, whether it ended there and pays 0 from then on.
            False means that it was only cut short, so what would have followed is unknown.
    """

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        n_actions: int,
        lengths: ArrayLike | None = None,
        terminated: ArrayLike = True,
    ) -> None:
        self.n_actions = _checks.integer("n_actions", n_actions, 1, _checks.MAX_ACTIONS)
        self.observations = _by_episode("observations", observations)
        taken, paid = _by_episode("actions", actions), _by_episode("rewards", rewards)
        if taken.ndim != 2 or not taken.size:
            raise PCIDError(f"actions must have shape (episodes, steps), not {taken.shape}.")
        n = len(taken)
        self.horizon = _checks.integer(
            "The steps in an episode", taken.shape[1], 1, _checks.MAX_HORIZON
        )
        if self.observations.shape[:2] != (n, self.horizon + 1) or paid.shape != taken.shape:
            raise PCIDError(
                f"For actions of shape {taken.shape}, rewards must have the same shape, and the "
                f"observations' must begin with {(n, self.horizon + 1)}, since one follows the "
                f"last step. They have {paid.shape} and {self.observations.shape}."
            )
        self.terminated = _checked_flags(terminated, n)
        self.truncated = ~self.terminated
        """Whether each was cut short. A time limit may also strike at the step that ends one."""
        self._filler: Array | None = None
        """What the environment of these episodes shows after an end, if that is known."""
        self._terms: Terms | None = None
        self.lengths = self._checked_lengths(lengths, n)
        real = np.arange(self.horizon) < self.lengths[:, None]
        fits = np.isin(taken, np.arange(self.n_actions))
        _refuse(real & ~fits, f"the action is not a whole number from 0 to {self.n_actions - 1}")
        _refuse(real & ~np.isfinite(paid), "the reward is NaN or infinite")
        rows, shown = self.observations.reshape(n, self.horizon + 1, -1), self._shown
        _checks.integer("The observation width", rows.shape[2], 1, _checks.MAX_WIDTH)
        lowest, highest = rows.min(axis=2), rows.max(axis=2)
        _refuse(
            shown & ~(np.isfinite(lowest) & np.isfinite(highest)),
            "the observation is NaN or infinite",
        )
        self._lowest = float(lowest[shown].min())
        self.actions: Indices = np.where(real, taken, 0).astype(np.int64)
        self.rewards: Doubles = np.where(real, paid, 0).astype(np.float64)

    @classmethod
    def from_table(
        cls,
        table: Any,
        horizon: int | None = None,
        episode: str = "episode",
        step: str = "step",
        observation: str | Sequence[str] = "observation",
        action: str = "action",
        reward: str = "reward",
        terminated: str = "terminated",
    ) -> "Trajectories":
        """From a row for each step, in any order. The other arguments name the columns.

        Numbers stay as they are, and texts are numbered in their sorted order.

        Args:
            table: A DataFrame, or the path of a CSV or Parquet file.
            horizon: By default the longest episode's. Later steps are left out.
            observation: One column or several. No row follows an episode's last action.
            terminated: Without this column, an episode that is shorter than the longest has ended.
        """
        from pcid_fast._log_table import Columns, read_table  # pandas is slow to import.

        horizon = _checks.optional_integer("horizon", horizon, 1, _checks.MAX_HORIZON)
        seen = [observation] if isinstance(observation, str | int) else list(observation)
        if not seen:
            raise PCIDError("observation must name at least one column.")
        columns = Columns(episode, step, seen, action, reward, terminated)
        return cls._with_endings(*read_table(table, horizon, columns))

    @classmethod
    def from_minari(cls, dataset: Any, horizon: int | None = None) -> "Trajectories":
        """The first `horizon` steps of each episode, as `from_gymnasium` would have shown them.

        One that did not terminate within them counts as cut short.

        Args:
            dataset: A `minari.MinariDataset`, or the id of one that is on this machine.
            horizon: By default the longest episode's.
        """
        horizon = _checks.optional_integer("horizon", horizon, 1, _checks.MAX_HORIZON)
        _checks.optional_module("minari", "from_minari")
        from pcid_fast._from_gym.datasets import read_dataset

        return cls._with_endings(*read_dataset(dataset, horizon))

    @classmethod
    def _with_endings(
        cls,
        steps: tuple[Array, Array, Array],
        n_actions: int,
        endings: Endings,
        filler: Array | None,
        terms: Terms | None = None,
    ) -> "Trajectories":
        log = cls(*steps, n_actions)
        log.lengths, log.terminated = endings.steps.astype(np.int64), endings.terminated
        log.truncated, log._filler = endings.truncated | ~endings.terminated, filler
        log._terms = terms
        return log

    def to_minari(self, dataset_id: str, env: Any) -> Any:
        """Writes a new `minari.MinariDataset` on this machine, without loss, and returns it.

        Each episode stops where it ended, and its observations are in the environment's spaces.

        Args:
            dataset_id: Such as "my/dataset-v0". One that exists is refused.
            env: The Gymnasium environment, its id, or what `from_gymnasium` made of it. If its
                observations have text, it is reset until the log's texts have come again.
        """
        _checks.optional_module("minari", "to_minari")
        from pcid_fast._from_gym.plain import plain_env
        from pcid_fast._from_gym.recording import write_dataset

        steps = self.observations, self.actions, self.rewards
        with plain_env(env) as plain:
            endings = Endings(self.lengths, self.terminated, self.truncated)
            return write_dataset(dataset_id, plain, steps, self.n_actions, endings)

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Trajectories: {len(self):,} episodes of horizon {self.horizon}>"

    @property
    def _shown(self) -> Array:
        return np.arange(self.horizon + 1) <= self.lengths[:, None]

    def _checked_lengths(self, lengths: ArrayLike | None, n: int) -> Indices:
        if lengths is None:
            return np.full(n, self.horizon)
        given = _checks.real_array("lengths", lengths)
        flags = "If these are done flags, pass done.argmax(axis=1) + 1 where an episode has one"
        if given.shape != (n,):
            raise PCIDError(f"lengths must have shape {(n,)}, not {given.shape}. {flags}.")
        if self.horizon > 1 and self.terminated.all() and np.isin(given, (0, 1)).all():
            raise PCIDError(
                "lengths must count each episode's steps, but all are 0 or 1, as done flags are. "
                "Flags that say which episodes ended go in terminated=."
            )
        if len(wrong := np.flatnonzero(~np.isin(given, np.arange(self.horizon + 1)))):
            raise PCIDError(
                f"The length of episode {wrong[0]} must be a whole number from 0 to "
                f"{self.horizon}, not {given[wrong[0]]}."
            )
        return given.astype(np.int64)


def _checked_flags(terminated: ArrayLike, n: int) -> Array:
    given = _checks.real_array("terminated", terminated)
    if given.shape not in ((), (n,)) or not np.isin(given, (0, 1)).all():
        raise PCIDError(
            f"terminated must be True or False, for all episodes or for each of the {n}, not "
            f"{given.dtype} of shape {given.shape}."
        )
    return np.broadcast_to(given, n).astype(bool)


def _unpacked(values: Any) -> Any:
    """Pandas keeps arrays as objects, at any depth."""
    if hasattr(values, "__array__") and np.asarray(values).dtype == object:
        values = np.asarray(values).tolist()
        return list(map(_unpacked, values)) if isinstance(values, list) else values
    return values


def _by_episode(name: str, values: Any) -> Array:
    values = _unpacked(values)
    if isinstance(values, list | tuple):
        sizes = [len(each) for each in values if hasattr(each, "__len__")]
        if len(set(sizes)) > 1:
            raise PCIDError(
                f"The {name} of episode {np.argmin(sizes)} stop at step {min(sizes)}, and others "
                f"have {max(sizes)}. Pad them to one length with anything, and pass lengths=."
            )
    return _checks.real_array(name, values)


def _refuse(wrong: Array, fault: str) -> None:
    if wrong.any():
        episode, step = np.argwhere(wrong)[0]
        raise PCIDError(f"In episode {episode} at step {step}, {fault}.")
