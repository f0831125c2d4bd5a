"""The latent graph: a column of states for each level."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pcid_fast._model.model import Model
from pcid_fast._types import Doubles, Indices
from pcid_fast.plotting._route import planned_flows

PLAN, OTHER, REWARD = "#c8401e", "#54708c", "#e8a800"
_MOST_EDGES = 60_000


def draw_levels_graph(axes: Axes, model: Model) -> None:
    dynamics = model._parts.dynamics
    levels, states, _, successors = dynamics.tally.fields
    flows = planned_flows(model)
    # One edge stands for every action between two states, as strong as the likeliest.
    keys = (levels * dynamics.width + states) * dynamics.width + successors
    _, first, edge_of = np.unique(keys, return_index=True, return_inverse=True)
    strength, flow = np.zeros(len(first)), np.bincount(edge_of, flows, len(first)).astype(float)
    np.maximum.at(strength, edge_of, dynamics.probabilities)
    edges = levels[first], states[first], successors[first]
    heights = _heights(model, *edges, strength, flow)
    ends = [
        (edges[0], heights[edges[0], edges[1]]),
        (edges[0] + 1, heights[edges[0] + 1, edges[2]]),
    ]
    segments = np.transpose(ends, (2, 0, 1))

    crowding = max(1, dynamics.width / 6, model.horizon / 100)
    strongest = np.argsort(-strength, kind="stable")[:_MOST_EDGES]
    for chosen, colour, widths, alpha in (
        (strongest, OTHER, 0.15 + 0.8 * strength / np.sqrt(crowding), 0.6 / crowding**0.3),
        (np.flatnonzero(flow > 0.005), PLAN, 0.3 + 2.2 * flow, 0.9),
    ):
        lines = LineCollection(list(segments[chosen]), colors=colour, linewidths=widths[chosen])
        lines.set(alpha=alpha, rasterized=len(chosen) > 5000)
        axes.add_collection(lines)
    exists = np.arange(dynamics.width) < np.array(model.n_states)[:, None]
    size = np.clip(900 / max(model.horizon, 2 * dynamics.width), 0.5, 45)
    axes.scatter(np.nonzero(exists)[0], heights[exists], size, "#22303c", zorder=3, linewidths=0)
    rewards = dynamics.mean_rewards().max(axis=2)
    paying = rewards > 0.25 * max(rewards.max(), 0)
    axes.scatter(
        np.nonzero(paying)[0], heights[:-1][paying], 25 + 2 * size, REWARD, marker="*", zorder=4
    )

    add_legend(axes)
    axes.set_title("Latent graph", loc="left")
    axes.set(xlabel="level", ylabel="states", yticks=[])
    axes.margins(0.015, 0.12)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def add_legend(axes: Axes, *more: Line2D) -> None:
    handles = [
        Line2D([], [], color=OTHER, lw=1, label="transition"),
        Line2D([], [], color=PLAN, lw=2, label="planned policy"),
        Line2D([], [], color=REWARD, marker="*", ms=9, ls="", label="reward"),
        *more,
    ]
    axes.legend(
        handles=handles,
        ncols=4,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        frameon=False,
        columnspacing=1,
    )


def _heights(
    model: Model,
    levels: Indices,
    sources: Indices,
    targets: Indices,
    strength: Doubles,
    flow: Doubles,
) -> Doubles:
    """Puts each state near the states that lead to it, so that few edges cross."""
    heights = np.zeros((model.horizon + 1, max(model.n_states)))
    bounds = np.searchsorted(levels, np.arange(-1, model.horizon + 1))
    for level, count in enumerate(model.n_states):
        own = slice(bounds[level], bounds[level + 1])
        pull = np.bincount(targets[own], strength[own] * heights[level - 1, sources[own]], count)
        weight = np.bincount(targets[own], strength[own], count)
        favoured = np.bincount(targets[own], flow[own], count) > 0
        order = np.argsort(pull / np.maximum(weight, 1e-9) + 1e-3 * favoured, kind="stable")
        heights[level, order] = np.arange(count) - (count - 1) / 2
    return heights
