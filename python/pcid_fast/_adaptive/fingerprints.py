"""Batches that can be run again, to see whether an environment is still the same problem."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import Linear
from pcid_fast._sampler import Act, Sampler
from pcid_fast._types import Array, Doubles, Features, Indices, Singles

_SKETCH_TOLERANCE = 1e-2
"""Of a typical sketch. Another processor rounds the noise, and an encoder's sums, differently."""
_REWARD_TOLERANCE = 1e-6
"""Of the rewards' range. A wrapper's running statistics move them by more."""


@dataclass(frozen=True, eq=False)
class Fingerprint:
    seed: int
    actions: Array
    """(horizon, episodes)."""
    rewards: Doubles
    sketches: Singles
    """(horizon + 1, episodes): one number for each observation, a fixed sum of its features."""

    @classmethod
    def of(
        cls,
        kernels: Kernels,
        sampler: Sampler,
        n: int,
        seed: int,
        act: Act,
        at_the_end: Callable[[int, Features], object] | None = None,
    ) -> "Fingerprint":
        """Runs `n` whole episodes."""
        horizon = sampler.horizon
        actions, rewards = np.empty((horizon, n), np.int16), np.empty((horizon, n))
        sketches = np.empty((horizon + 1, n), np.float32)

        def sketch(level: int, features: Features) -> None:
            narrow = sampler.featurizer.narrowed(features)
            sketches[level] = _sketching(narrow.shape[1])(kernels, narrow)[:, 0]

        def watch(level: int, features: Features) -> Indices:
            sketch(level, features)
            actions[level] = chosen = act(level, features)
            return chosen

        sketch(horizon, sampler.run(n, horizon, watch, rewards, at_the_end, seed)[0])
        return cls(seed, actions, rewards, sketches)

    def again(self, kernels: Kernels, sampler: Sampler) -> "Fingerprint":
        actions, n = self.actions.astype(np.int64), self.actions.shape[1]
        return Fingerprint.of(kernels, sampler, n, self.seed, lambda level, _: actions[level])

    def difference(self, other: "Fingerprint") -> str:
        """Where the same seed and actions first gave something else, or nothing."""
        sketches, others = (np.nan_to_num(e.sketches).astype(np.float64) for e in (self, other))
        typical = np.sqrt(np.square(sketches).mean(axis=1, keepdims=True))
        # One level's features may happen to cancel out.
        typical = np.maximum(typical, np.median(typical))
        seen = np.abs(sketches - others) > _SKETCH_TOLERANCE * typical
        allowed = _REWARD_TOLERANCE * np.ptp(self.rewards) + 8 * np.spacing(np.abs(self.rewards))
        pays = np.abs(self.rewards - other.rewards) > allowed
        for level, differs in enumerate(seen.any(axis=1)):
            if differs or (level < len(pays) and pays[level].any()):
                return f"other {'observations' if differs else 'rewards'} at level {level}"
        return ""

    @property
    def best_return(self) -> float:
        return float(self.rewards.sum(axis=0).max())


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """The few batches that between them show the start, the reward, the frontier and the plan."""

    first: Fingerprint | None = None
    best_paid: Fingerprint | None = None
    latest: Fingerprint | None = None
    measuring: Fingerprint | None = None

    def plus(self, new: Fingerprint) -> "Fingerprints":
        best = self.best_paid or new
        best = new if new.best_return > best.best_return else best
        return replace(self, first=self.first or new, best_paid=best, latest=new)

    @property
    def distinct(self) -> list[Fingerprint]:
        kept = filter(None, (self.first, self.best_paid, self.latest, self.measuring))
        return list({each.seed: each for each in kept}.values())


@functools.lru_cache(maxsize=4)
def _sketching(width: int) -> Linear:
    """Irregular, and the same in every release, which a generator's numbers need not be."""
    weights = np.cos(np.arange(1.0, width + 1) ** 2).astype(np.float32)
    return Linear(weights[:, None], np.zeros(1, np.float32))
