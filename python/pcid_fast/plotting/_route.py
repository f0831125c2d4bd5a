"""Where a model expects its planned policy to go."""

import numpy as np

from pcid_fast._model.model import Model
from pcid_fast._types import Doubles


def planned_flows(model: Model) -> Doubles:
    """The chance that the planned policy makes each transition of the tally."""
    dynamics = model._parts.dynamics
    sooner = model._parts.prefers_sooner
    table = dynamics.plan_to_follow(model._kernels(), dynamics.mean_rewards(), sooner).actions[:, 0]
    levels, states, actions, successors = dynamics.tally.fields
    flows = dynamics.probabilities * (table[levels, states] == actions)
    bounds = np.searchsorted(levels, np.arange(model.horizon + 1))
    occupancy = dynamics.start
    for level in range(model.horizon):
        own = slice(bounds[level], bounds[level + 1])
        flows[own] *= occupancy[states[own]]
        occupancy = np.bincount(successors[own], flows[own], dynamics.width).astype(float)
    return flows


def likeliest_route(model: Model) -> list[int]:
    """The likeliest start and each likeliest step after it, as far as the counts go."""
    dynamics, flows = model._parts.dynamics, planned_flows(model)
    levels, states, _, successors = dynamics.tally.fields
    route = [int(dynamics.start.argmax())]
    for level in range(model.horizon):
        own = np.flatnonzero((levels == level) & (states == route[-1]) & (flows > 0))
        if not len(own):
            break
        route.append(int(successors[own[flows[own].argmax()]]))
    return route
