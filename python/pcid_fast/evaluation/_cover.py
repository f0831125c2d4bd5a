"""Judges a model's decoders and policy cover by the true states."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast._model.model import Model
from pcid_fast._types import Array, Doubles, Singles
from pcid_fast.envs import BlockMDP
from pcid_fast.evaluation._exact import reach_probabilities, reachable

_OBSERVATIONS_PER_STATE = 2000
_FEWEST_PER_STATE = 100
_TOTAL_VALUES = 1 << 28
_TABLE_VALUES = 1 << 22


@dataclass(frozen=True)
class _Perception:
    """How one level's true states look to the model."""

    beliefs: Singles
    """(distinct beliefs, decoded states)."""
    chances: Doubles
    """(true states, distinct beliefs)."""
    accuracy: float


def judge(model: Model, env: BlockMDP, rng: np.random.Generator) -> tuple[Doubles, Doubles]:
    """The cover's ε and the decoder's accuracy at each level."""
    masks = reachable(env)
    affordable = _TOTAL_VALUES // (sum(env.n_states) * model._parts.featurizer.width)
    n = int(np.clip(affordable, _FEWEST_PER_STATE, _OBSERVATIONS_PER_STATE))
    seen = [_perceive(model, env, level, mask, n, rng) for level, mask in enumerate(masks)]
    achieved = [best for group in _groups(model) for best in _best_reach(model, env, seen, group)]
    gaps = [
        (ideal - best).max() for ideal, best in zip(reach_probabilities(env), achieved, strict=True)
    ]
    return np.maximum(gaps, 0), np.array([level.accuracy for level in seen])


def _perceive(
    model: Model, env: BlockMDP, level: int, mask: Array, n: int, rng: np.random.Generator
) -> _Perception:
    parts, kernels = model._parts, model._kernels()
    decoder = parts.decoders[level]
    confusion = np.zeros((len(mask), decoder.n_states))
    beliefs, counts, owners = [], [], []
    for state in np.flatnonzero(mask):
        observations = env.observe(level, np.full(n, state), int(rng.integers(2**63)))
        confusion[state] = np.bincount(
            model.decode(level, observations), minlength=decoder.n_states
        )
        rows = decoder.beliefs(kernels, parts.featurizer(observations, level))
        certain = rows.max(axis=1) == 1
        tally = np.bincount(rows[certain].argmax(axis=1), minlength=decoder.n_states)
        found = np.flatnonzero(tally)
        beliefs += [found[:, None] == np.arange(decoder.n_states), rows[~certain]]
        counts += [tally[found], np.ones(n - certain.sum())]
        owners.append(np.full(len(found) + n - certain.sum(), state))
    chances = (np.concatenate(owners) == np.arange(len(mask))[:, None]) * np.concatenate(counts) / n
    # Each decoded state stands for the true state that it holds most of.
    accuracy = confusion.max(axis=0).sum() / confusion.sum()
    return _Perception(np.concatenate(beliefs, dtype=np.float32), chances, float(accuracy))


def _groups(model: Model) -> list[range]:
    """Runs of levels whose covers fit in memory together."""
    per_level = model.horizon * max(model.n_states) ** 2 * model.n_actions
    size, end = max(1, _TABLE_VALUES // per_level), model.horizon + 1
    return [range(first, min(first + size, end)) for first in range(0, end, size)]


def _best_reach(
    model: Model, env: BlockMDP, seen: list[_Perception], targets: range
) -> list[Doubles]:
    """For each target level, the true chance of each state under the best policy of its cover."""
    dynamics, kernels = model._parts.dynamics, model._kernels()
    ends = np.cumsum([0, *(dynamics.n_states[level] for level in targets)])
    advantages = np.zeros((targets[-1], ends[-1], *dynamics.shape[1:]), np.float32)
    for index, level in enumerate(targets):
        advantages[:level, ends[index] : ends[index + 1]] = dynamics.cover(
            kernels, level
        ).advantages

    occupancy: Any = np.tile(env.start, (ends[-1], 1))
    best = []
    for level in range(targets.stop):
        if level in targets:
            best.append(occupancy[: dynamics.n_states[level]].max(axis=0))
            occupancy = occupancy[dynamics.n_states[level] :]
        if len(occupancy):
            tables = advantages[level, -len(occupancy) :, : dynamics.n_states[level]]
            actions = (seen[level].beliefs @ tables).argmax(axis=2)
            occupancy = sum(
                (occupancy * ((actions == action) @ seen[level].chances.T)) @ table
                for action, table in enumerate(env.transitions[level].swapaxes(0, 1))
            )
    return best
