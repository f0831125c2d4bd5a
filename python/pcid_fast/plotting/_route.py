"""Where a model expects its planned policy to go, and where it is paid."""

import numpy as np

from pcid_fast._model.dynamics import TransitionCounts
from pcid_fast._model.model import Model
from pcid_fast._types import Array, Doubles, Indices

_NOTABLE_PAY = 0.25
"""Of the best reward. Less earns no star."""


def planned_actions(model: Model) -> list[Indices]:
    """For each level, the action in each of its own states."""
    table, shared = model.plan()._plan.actions[:, 0], model._parts.shared
    return [
        row[shared.of_level[level]] if shared else row[: model.n_states[level]]
        for level, row in enumerate(table)
    ]


def planned_flows(model: Model) -> Doubles:
    """The chance that the planned policy makes each transition that was counted."""
    dynamics, occupancy = model._parts.dynamics, model.start
    levels, states, actions, successors = dynamics.transitions.fields
    flows, bounds = np.zeros(len(levels)), np.searchsorted(levels, np.arange(model.horizon + 1))
    for level, chosen in enumerate(planned_actions(model)):
        own = slice(bounds[level], bounds[level + 1])
        taken = chosen[states[own]] == actions[own]
        flows[own] = dynamics.probabilities[own] * taken * occupancy[states[own]]
        occupancy = np.bincount(successors[own], flows[own], dynamics.width).astype(float)
    return flows


def likeliest_route(model: Model) -> list[int]:
    """The likeliest start and each likeliest step after it, as far as the counts go."""
    dynamics, flows = model._parts.dynamics, planned_flows(model)
    levels, states, _, successors = dynamics.transitions.fields
    route = [int(dynamics.start.argmax())]
    for level in range(model.horizon):
        own = np.flatnonzero((levels == level) & (states == route[-1]) & (flows > 0))
        if not len(own):
            break
        route.append(int(successors[own[flows[own].argmax()]]))
    return route


def goals(
    transitions: TransitionCounts, real: Array, sources: Indices, targets: Indices
) -> Indices:
    """The nodes that paying steps arrive at, or that pay whatever is done in them.

    Args:
        real: Marks the entries that are drawn. The next two give each entry's nodes.
    """
    means = transitions.reward_sums / transitions.counts
    pays = real & (means > _NOTABLE_PAY * means[real].max(initial=0))
    always = ~np.isin(sources, sources[real & ~pays])
    # A state in which only one action was ever tried says nothing of the others.
    always &= np.isin(
        sources, sources[real & (transitions.fields[2] != _first_action(transitions, sources))]
    )
    found = np.unique(np.where(always, sources, targets)[pays])
    # Where most pay, as for staying upright, none is a goal.
    return found[: 0 if 2 * len(found) > len(np.union1d(sources, targets)) else None]


def _first_action(transitions: TransitionCounts, sources: Indices) -> Indices:
    _, firsts, owners = np.unique(sources, return_index=True, return_inverse=True)
    return transitions.fields[2][firsts][owners]
