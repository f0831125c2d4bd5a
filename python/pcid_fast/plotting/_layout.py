"""Places a graph's states so that those which are few steps apart lie close."""

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array
from scipy.spatial import KDTree
from sklearn.manifold import smacof

from pcid_fast._types import Array, Doubles, Indices

_LAYOUT_WORK = 2e8
"""Pairs of states times steps of the layout, which comes to a few seconds."""
_LONG_EDGES = 0.05, 2.0
"""In a tangle, over this share of the edges are longer than this. A flat world's are about 1."""
_PILED = 0.5, 0.2
"""Or over this share of the states have another within this distance."""
_MOST_NEIGHBOURS = 20
"""Or some state has more than this many, as where cards are drawn."""


def layout(edges: Indices, shown: Array) -> Doubles:
    """Parts that no transition joins are laid out one by one, and set side by side."""
    count = len(shown)
    graph = _graph(edges, count)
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


def is_tangled(points: Doubles, edges: Indices, shown: Array) -> bool:
    """Whether the graph has far more dimensions than a page."""
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    gaps = KDTree(points[shown]).query(points[shown], 2)[0][:, 1]
    long, piled = np.sum(lengths > _LONG_EDGES[1]), np.mean(gaps < _PILED[1])
    hub = np.bincount(edges.ravel(), minlength=1).max() > _MOST_NEIGHBOURS
    return bool(long > _LONG_EDGES[0] * len(edges) or piled > _PILED[0] or hub)


def steps_from(states: Indices, edges: Indices, count: int) -> Doubles:
    graph = _graph(edges, count)
    return csgraph.dijkstra(graph, False, states.astype(np.int32), min_only=True)


def _graph(edges: Indices, count: int) -> csr_array:
    ends = edges.T.astype(np.int32)
    return coo_array((np.ones(len(edges)), tuple(ends)), (count, count)).tocsr()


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
