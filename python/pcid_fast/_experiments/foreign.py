"""A user's own learner, named as module:Class."""

import inspect
from typing import Any

import numpy as np

from pcid_fast._checks import PCIDError
from pcid_fast._experiments.environments import find_callable
from pcid_fast._experiments.settings import Settings
from pcid_fast._experiments.sources import noting_sources
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Array

_EPISODES, _BATCH = 2000, 250
"""As `policy_value` takes of an environment with no known tables."""


def make_foreign(settings: Settings) -> Any:
    """It is given those of the run's general settings that it has keywords for."""
    name = settings["algorithm"]
    with noting_sources(name):
        kind = find_callable(name)
    if not callable(getattr(kind, "fit", None)):
        raise PCIDError(f"{name} must be a class with a method fit(env).")
    signature = inspect.signature(kind)
    offered = {key: settings[key] for key in ("seed", "max_episodes", "threads")}
    given = {
        key: each
        for key, each in offered.items()
        if key in signature.parameters and each is not None
    }
    if settings["max_episodes"] and "max_episodes" not in given:
        raise PCIDError(f"{name} has no keyword max_episodes, so that setting would do nothing.")
    try:
        signature.bind(**given)
    except TypeError as error:
        raise PCIDError(
            f"Cannot make {name}: {error}. It can be given {', '.join(offered)}."
        ) from None
    return kind(**given)


def value_of(result: Any, env: BatchEnv, seed: int) -> float:
    """Its plan has `start(n)` or `act(level, observations)`, as ours do."""
    if not (callable(getattr(result, "plan", None)) and hasattr(result, "episodes")):
        raise PCIDError(f"fit must return something with plan() and episodes, not {result!r:.80}.")
    policy, rng, total = result.plan(), np.random.default_rng([seed, 0x56414C]), 0.0
    if not (hasattr(policy, "start") or hasattr(policy, "act")):
        raise PCIDError("plan() must return something with start(n) or act(level, observations).")
    for _ in range(_EPISODES // _BATCH):
        agent = policy.start(_BATCH) if hasattr(policy, "start") else None
        seen: Array = env.reset(_BATCH, int(rng.integers(2**31)))
        for level in range(env.horizon):
            actions = policy.act(level, seen) if agent is None else agent.act(seen)
            seen, rewards = env.step(np.asarray(actions))
            total += float(np.sum(rewards))
    return total / _EPISODES
