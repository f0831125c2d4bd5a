"""Tells users what their own `BatchEnv` gets wrong."""

import numpy as np

from pcid_fast._checks import PCIDError
from pcid_fast._features import require_finite
from pcid_fast._protocol import BatchEnv, CheckedEnv
from pcid_fast._types import Array, Features
from pcid_fast._verdict.problems import BREACHES

_EPISODES = 48
_SEEDS = (1, 2, 2**31 - 1)


def check_env(env: BatchEnv) -> None:
    """Runs a few small batches, and raises ValueError or TypeError naming the first fault.

    An exception inside the environment keeps its traceback, with a note of what was being tried.
    """
    checked = CheckedEnv(env)
    horizon = checked.horizon
    first = _trace(checked, "running a whole batch", _EPISODES, _SEEDS[0], horizon)
    _trace(checked, "running a single episode", 1, _SEEDS[1], horizon)
    _trace(checked, "starting a larger batch", 2 * _EPISODES, _SEEDS[2], (horizon + 1) // 2)
    again = _trace(checked, "abandoning a batch for another", _EPISODES, _SEEDS[0], horizon)
    if not np.array_equal(first, again):
        raise PCIDError(
            "The same seed and actions gave different results. Draw all noise from the seed that "
            "reset is given, and let reset clear everything left from the last batch. "
            "Copies of a Gymnasium environment must have the same layout, and keep no statistics."
        )
    runs = [
        _trace(checked, "comparing seeds", _EPISODES, seed, horizon, alike=True) for seed in _SEEDS
    ]
    copies_differ = [len(np.unique(run, axis=0)) > 1 for run in runs]
    seeds_differ = not all(np.array_equal(runs[0], run) for run in runs[1:])
    if seeds_differ and not any(copies_differ):
        raise PCIDError(BREACHES["shared_noise"])
    # With only a few possible outcomes, two seeds can agree by chance.
    varied = len(np.unique(runs[0], axis=0)) > _EPISODES // 2
    if varied and not seeds_differ:
        raise PCIDError(BREACHES["ignored_seed"])
    if varied and np.array_equal(runs[0][1:], runs[1][:-1]):
        raise PCIDError(
            "Neighbouring seeds share their episodes, as with seed + i. "
            "Draw for the whole batch from np.random.default_rng(seed)."
        )


def _trace(env: CheckedEnv, task: str, n: int, seed: int, depth: int, alike: bool = False) -> Array:
    """For each episode, a fingerprint of each level's observation, and the rewards."""
    rng = np.random.default_rng(0)

    def fingerprint(features: Features, level: int) -> list[int]:
        require_finite(features, level)
        return [hash(row.tobytes()) >> 12 for row in features]

    try:
        columns: list[object] = [fingerprint(env.reset(n, seed), 0)]
        for level in range(depth):
            actions = np.resize(rng.permutation(env.n_actions)[: 1 if alike else None], n)
            features, rewards = env.step(actions)
            columns += [fingerprint(features, level + 1), rewards.copy()]
    except Exception as error:
        error.add_note(f"check_env was {task} (n={n}, seed={seed}).")
        raise
    return np.array(columns, np.float64).T
