"""Judges a model whose states look alike, by running the policies of its cover."""

import numpy as np

from pcid_fast._model.model import Model
from pcid_fast._protocol import exclusively
from pcid_fast._types import Doubles, Indices
from pcid_fast.envs import BlockMDP
from pcid_fast.evaluation._exact import reach_probabilities

_EPISODES = 20, 1000
"""For each policy: the fewest and the most."""
_TOTAL_VALUES = 1 << 26
"""Of all their observations, within those bounds. A step costs as much as a few values."""
_STEP_VALUES = 16
_BATCH_VALUES = 1 << 22


def judge_by_running(
    model: Model, env: BlockMDP, rng: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """The cover's ε and the filter's accuracy at each level."""
    step = model._parts.featurizer.width + _STEP_VALUES
    steps = sum((level + 1) * count for level, count in enumerate(model.n_states))
    n = int(np.clip(_TOTAL_VALUES // (step * steps), *_EPISODES))
    gaps, accuracies = [], []
    with exclusively(env):
        for level, ideal in enumerate(reach_probabilities(env)):
            targets, best = np.arange(model.n_states[level]), np.zeros(len(ideal))
            confusion = np.zeros((len(ideal), len(targets)))
            for some in np.array_split(targets, 1 + len(targets) * n * step // _BATCH_VALUES):
                if len(some):
                    true, found = _arrivals(model, env, level, some, n, int(rng.integers(2**63)))
                    reached = [
                        np.bincount(each, minlength=len(ideal)) for each in true.reshape(-1, n)
                    ]
                    best = np.maximum(best, np.max(reached, axis=0) / n)
                    np.add.at(confusion, (true, found), 1)
            confusion /= confusion.sum(axis=1, keepdims=True).clip(1)
            gaps.append(max((ideal - best).max(), 0))
            accuracies.append(confusion.max(axis=0).sum() / confusion.sum())
    return np.array(gaps), np.array(accuracies)


def _arrivals(
    model: Model, env: BlockMDP, level: int, targets: Indices, n: int, seed: int
) -> tuple[Indices, Indices]:
    """The true and the likeliest states at a level, of `n` episodes for each target in turn."""
    parts, kernels, tasks = model._parts, model._kernels(), np.arange(len(targets)).repeat(n)
    dynamics, decoders, numbers = parts.dynamics, parts.decoders, np.arange(parts.dynamics.width)
    if parts.shared and model.emissions is not None:
        # Planning over beliefs for every target would take minutes, so QMDP stands in.
        dynamics, shared = parts.shared.dynamics(model.start, model.horizon), parts.shared
        decoders, targets = (shared.decoder,) * (level + 1), shared.of_level[level][targets]
        numbers = np.zeros(dynamics.width, np.int64)
        numbers[shared.of_level[level]] = np.arange(model.n_states[level])
    advantages = dynamics.cover(kernels, level, targets).advantages
    assert advantages is not None
    idle = np.zeros((len(targets), 0, model.n_actions), np.float32)
    tracker = decoders[0].tracker(kernels, dynamics, tasks)
    observations = env.reset(len(tasks), seed)
    for now, table in enumerate([*advantages, idle]):
        seen = decoders[now].follow(kernels, parts.featurizer(observations, now), tracker)
        states, actions = tracker.step(seen, table)
        if now < level:
            observations = env.step(actions)[0]
    return env.latent_states, numbers[states]
