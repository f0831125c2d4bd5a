"""A stationary model as one graph, in which states that are few steps apart lie close."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from scipy.sparse import coo_array, csgraph
from sklearn.manifold import smacof

from pcid_fast._model.model import Model
from pcid_fast._types import Array, Doubles, Indices
from pcid_fast.plotting import _images
from pcid_fast.plotting._graph import OTHER, PLAN, REWARD, add_legend
from pcid_fast.plotting._route import likeliest_route

_RARE = 0.05
"""A transition that is rarer may be a decoding error, and one such edge would fold the layout."""
_LAYOUT_WORK = 2e8
"""Pairs of states times steps of the layout, which comes to a few seconds."""
_MOST_PICTURES = 30
_PICTURE_SHARE = 0.085
"""Of the graph's side."""


def draw_shared_graph(axes: Axes, model: Model) -> None:
    shared = model._parts.shared
    assert shared is not None
    step = shared.dynamics(model._parts.dynamics.start, 1)
    (_, sources, _, targets), count = step.tally.fields, step.width
    moves = (sources != targets) & (step.probabilities >= _RARE)
    rewards, tried = shared.rewards.max(axis=(0, 2)), step.visits[0].any(axis=1)
    # An ended episode is one step from every way to end, and would pull them all together.
    ended = tried & ~np.isin(np.arange(count), sources[moves]) & (rewards == 0) & (step.start == 0)
    moves &= ~ended[targets]
    edges = np.unique(np.sort(np.c_[sources[moves], targets[moves]], axis=1), axis=0)
    points, shown = _layout(edges, ~ended), np.flatnonzero(~ended)

    x, y = points.T
    crowding = max(1, count / 60) ** 0.4
    axes.add_collection(
        LineCollection(list(points[edges]), colors=OTHER, linewidths=0.9 / crowding, alpha=0.6)
    )
    axes.scatter(x[shown], y[shown], s=22 / crowding**2, c="#22303c", linewidths=0, zorder=2)
    route = [shared.of_level[level][state] for level, state in enumerate(likeliest_route(model))]
    route = [state for state in route if not ended[state]]
    axes.plot(*points[route].T, color=PLAN, lw=2.2, zorder=3)
    axes.scatter(x[route[:1]], y[route[:1]], s=70, c=PLAN, zorder=6)
    paying = rewards > 0.25 * max(rewards.max(), 0)
    axes.scatter(
        x[paying], y[paying], s=190 / crowding, c=REWARD, marker="*", zorder=7, linewidths=0
    )
    side = max(np.ptp(points[shown], axis=0).max(), 1)
    if _images.has_images(model):
        order = np.concatenate([np.flatnonzero(paying)[:1], route, shown]).astype(np.int64)
        _add_pictures(axes, model, points, order, side * _PICTURE_SHARE)
    corners = points[shown].min(axis=0) - side / 12, points[shown].max(axis=0) + side / 12
    axes.set(
        xlim=(corners[0][0], corners[1][0]),
        ylim=(corners[1][1], corners[0][1]),
        xticks=[],
        yticks=[],
        aspect="equal",
    )
    axes.set_xlabel(
        f"{count} states at all levels" + "; ended episodes are not drawn" * bool(ended.any())
    )
    axes.set_frame_on(False)
    add_legend(axes, Line2D([], [], color=PLAN, marker="o", ls="", label="start"))


def _layout(edges: Indices, shown: Array) -> Doubles:
    """Parts that no transition joins are laid out one by one, and set side by side."""
    count = len(shown)
    ends = edges.T.astype(np.int32)
    graph = coo_array((np.ones(len(edges)), tuple(ends)), (count, count)).tocsr()
    parts = csgraph.connected_components(graph, directed=False)[1]
    members = [np.flatnonzero(parts == part) for part in np.unique(parts[shown])]
    points = np.zeros((count, 2))
    for own in members:
        own_points = _scaled(csgraph.shortest_path(graph[own][:, own], directed=False))
        points[own] = own_points - own_points.min(axis=0)
    sizes = np.array([points[own].max(axis=0) + 2 for own in members])
    width, corner, bottom = 1.2 * np.sqrt(sizes.prod(axis=1).sum()), np.zeros(2), 0.0
    for index in np.argsort(-sizes[:, 1], kind="stable"):
        if corner[0] + sizes[index, 0] / 2 > width:
            corner[:] = 0, bottom
        points[members[index]] += corner
        bottom, corner[0] = max(bottom, corner[1] + sizes[index, 1]), corner[0] + sizes[index, 0]
    return points


def _scaled(distances: Doubles) -> Doubles:
    """Multidimensional scaling, from a start that four outlying states span."""
    if len(distances) < 3:
        return np.c_[distances[0], 0 * distances[0]]
    far = [int(distances[0].argmax())]
    for _ in range(3):
        far.append(int(distances[far].min(axis=0).argmax()))
    start = np.c_[distances[far[0]] - distances[far[1]], distances[far[2]] - distances[far[3]]] / 2
    start += np.random.default_rng(0).normal(0, 0.1, start.shape)
    steps = int(np.clip(_LAYOUT_WORK / distances.size, 5, 300))
    return smacof(
        distances, init=start, n_init=1, max_iter=steps, eps=1e-7, normalized_stress=False
    )[0]


def _add_pictures(axes: Axes, model: Model, points: Doubles, order: Indices, side: float) -> None:
    """The mean of each state's examples, for as many as fit without covering one another."""
    assert model._parts.shared is not None
    kept, chosen = model._parts.shared.examples, list[int]()
    for state in order[np.isin(order, kept.states)].tolist():
        gaps = np.abs(points[chosen] - points[state]).max(axis=1)
        if len(chosen) < _MOST_PICTURES and gaps.min(initial=np.inf) > 1.6 * side:
            chosen.append(state)
    restore = model._parts.featurizer.restore
    means = [restore(kept.table[kept.rows[kept.states == state]]).mean(axis=0) for state in chosen]
    for state, image in zip(chosen, _images.shaded(means), strict=True):
        _images.place(axes, image, points[state, 0], points[state, 1], side)
