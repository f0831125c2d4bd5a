"""Gives a copy its own noise, after a reset that drew the layout which all copies share."""

import random
import types
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_DEPTH = 2
"""Of attributes below an environment. That reaches a game inside a simulator inside it."""


def reseed(env: gymnasium.Env[Any, Any], seed: int) -> None:
    """Its `np_random`, any generator that it, its wrappers or their parts keep, and ALE's."""
    base: Any = env.unwrapped
    base.np_random = own = np.random.default_rng(seed)
    others = (each for each in _generators(env) if each is not own)
    for index, generator in enumerate(others, 1):
        fresh = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(fresh).state
        else:
            generator.seed(fresh)
    if all(hasattr(base, name) for name in ("ale", "seed_game", "load_game")):
        # The emulator takes a seed only as it loads a game, and its saved state leaves that out.
        state = base.ale.cloneState()
        base.seed_game(seed)
        base.load_game()
        base.ale.restoreState(state)


def _generators(env: Any) -> Iterator[Any]:
    holders = [env]
    while isinstance(holders[-1], gymnasium.Wrapper):
        holders.append(holders[-1].env)
    met = set(map(id, holders))
    for _ in range(_DEPTH + 1):
        parts = {id(part): part for each in holders for part in vars(each).values()}
        holders = [part for key, part in parts.items() if key not in met and _may_hold(part)]
        yield from (p for key, p in parts.items() if key not in met and isinstance(p, _GENERATORS))
        met.update(parts)


def _may_hold(part: object) -> bool:
    shared = isinstance(part, (types.ModuleType, *_GENERATORS)) or callable(part)
    return not shared and hasattr(part, "__dict__")
