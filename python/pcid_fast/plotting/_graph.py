"""The latent graph: a column of states for each level."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pcid_fast._model.model import Model
from pcid_fast._types import Array, Doubles, Indices
from pcid_fast.plotting._route import goals, planned_flows

PLAN, OTHER, REWARD, NODE = "#c8401e", "#54708c", "#e8a800", "#22303c"
_MOST_EDGES = 60_000
_LABELLED_EDGES = 60
_LABEL_PLACE = 0.22
"""How far along its edge a label sits: before the edges of neighbouring states cross."""
_FAINT_FLOW = 0.005
_ACTIONS_NAMED = 4


def draw_levels_graph(axes: Axes, model: Model, names: list[str] | None) -> Doubles:
    """Returns the height of each level's states."""
    dynamics = model._parts.dynamics
    levels, states, actions, successors = dynamics.transitions.fields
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
        (np.flatnonzero(flow > _FAINT_FLOW), PLAN, 0.3 + 2.2 * flow, 0.9),
    ):
        lines = LineCollection(list(segments[chosen]), colors=colour, linewidths=widths[chosen])
        lines.set(alpha=alpha, rasterized=len(chosen) > 5000)
        axes.add_collection(lines)
    exists = np.arange(dynamics.width) < np.array(model.n_states)[:, None]
    size = np.clip(900 / max(model.horizon, 2 * dynamics.width), 0.5, 45)
    axes.scatter(np.nonzero(exists)[0], heights[exists], size, NODE, zorder=3, linewidths=0)
    nodes = levels * dynamics.width + states, (levels + 1) * dynamics.width + successors
    paying = np.divmod(goals(dynamics.transitions, levels >= 0, *nodes), dynamics.width)
    axes.scatter(paying[0], heights[paying], 25 + 4 * size, REWARD, marker="*", zorder=4)
    note = "level"
    if len(first) <= _LABELLED_EDGES:
        # Rare outcomes would make every action seem to lead everywhere.
        usual = dynamics.probabilities >= 1 / 3
        steps, planned = segments[edge_of[usual]], flows[usual] > _FAINT_FLOW
        label_steps(axes, steps[:, 0], steps[:, 1], actions[usual], planned, _LABEL_PLACE)
        note += key_to_actions(names)

    add_legend(axes)
    axes.set_title("Latent graph", loc="left")
    axes.set(ylabel="states", yticks=[])
    axes.set_xlabel(note, parse_math=False)
    axes.margins(0.015, 0.12)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return heights


def label_steps(
    axes: Axes, sources: Doubles, targets: Doubles, actions: Indices, planned: Array, along: float
) -> None:
    """Writes on each edge, that share of the way along it, the actions that take it."""
    ends, edge_of = np.unique(np.c_[sources, targets], axis=0, return_inverse=True)
    for edge, (x, y) in enumerate(ends[:, :2] + along * (ends[:, 2:] - ends[:, :2])):
        own = edge_of.ravel() == edge
        chosen = np.unique(actions[own & planned])
        taken = chosen if len(chosen) else np.unique(actions[own])
        text = ",".join(map(str, taken[:_ACTIONS_NAMED])) + "…" * (len(taken) > _ACTIONS_NAMED)
        style = {"color": PLAN, "weight": "bold"} if len(chosen) else {"color": OTHER}
        box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0}
        axes.text(x, y, text, style, size=8, ha="center", va="center", bbox=box, zorder=9)


def key_to_actions(names: list[str] | None) -> str:
    """A line to go under a labelled graph."""
    key = ", ".join(f"{number} {name}" for number, name in enumerate(names or ()))
    return "\nNumbers are actions, the plan's in red" + (f": {key}" if key else "")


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
