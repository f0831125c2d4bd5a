"""Whether an environment draws its noise as a `BatchEnv` must, from a few repeated episodes."""

import hashlib

import numpy as np

from pcid_fast._sampler import Sampler
from pcid_fast._types import Array, Features, Indices

_NEARLY_ALL = 0.8
"""Of the comparisons that must differ, before it is damning that none of the others does."""
_FEWEST_PAIRS = 6
"""With fewer, that could be chance."""


def find_breach(sampler: Sampler, rng: np.random.Generator, n: int) -> str:
    """A key of `problems.BREACHES`, or nothing. It runs an even number `n` of episodes thrice."""
    # Neighbours take the same actions, so only noise sets them apart.
    actions = rng.integers(sampler.n_actions, size=(sampler.horizon, n // 2)).repeat(2, axis=1)
    seed, other_seed = rng.integers(2**31, size=2).tolist()
    first, again, other = (
        _fingerprints(sampler, actions, each) for each in (seed, seed, other_seed)
    )
    if (first != again).any():
        return "unrepeatable"
    by_seed = (first != other).mean()
    by_episode = np.mean([each[::2] != each[1::2] for each in (first, other)])
    if n < 2 * _FEWEST_PAIRS:
        return ""
    if by_seed >= _NEARLY_ALL and not by_episode:
        return "shared_noise"
    return "ignored_seed" if by_episode >= _NEARLY_ALL and not by_seed else ""


def _fingerprints(sampler: Sampler, actions: Indices, seed: int) -> Array:
    """One for each episode, of all that it showed and paid."""
    digests, rewards = [hashlib.sha256() for _ in actions.T], np.empty(actions.shape)

    def act(level: int, features: Features) -> Indices:
        for digest, row in zip(digests, features, strict=True):
            digest.update(row.data)
        return actions[min(level, len(actions) - 1)].copy()

    sampler.run(len(digests), len(actions), act, rewards, act, seed)
    for digest, paid in zip(digests, rewards.T, strict=True):
        digest.update(paid.tobytes())
    return np.array([digest.hexdigest() for digest in digests])
