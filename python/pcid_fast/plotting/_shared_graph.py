"""A stationary model as one graph, with the plan, the goals and pictures of the states."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from pcid_fast._model.model import Model
from pcid_fast._model.parts import SharedStates
from pcid_fast._types import Array, Doubles, Indices
from pcid_fast.plotting import _graph, _images, _layout, _route
from pcid_fast.plotting._graph import NODE, OTHER, PLAN, REWARD
from pcid_fast.plotting._stage import Stage

_RARE = 0.05
"""A transition that is rarer may be a decoding error, and one such edge would fold the layout."""
_SMALL = 24
"""States that have room for a picture each, and their steps for labels."""
_UNTANGLED = 70
"""The most states that are drawn of a tangle."""
_LABEL_PLACE = 0.37
"""Along an edge: clear of the picture, and of the label for the other direction."""
_MOST_PICTURES = 30
_PICTURE_SHARE = 0.085
"""Of the graph's side."""
_FAINT_FLOW = 0.02
"""Of the plan's commonest step. Rarer ones are not drawn as the plan's."""


def draw_shared_graph(axes: Axes, model: Model, stage: Stage | None) -> Doubles:
    """Returns where each shared state lies. One that is not drawn has NaN."""
    shared = model._parts.shared
    assert shared is not None
    step = shared.dynamics(model.start, 1)
    (_, sources, actions, targets), count = step.transitions.fields, step.width
    real = step.probabilities >= _RARE
    rewards, tried = shared.rewards.max(axis=(0, 2)), step.visits[0].any(axis=1)
    # An ended episode is one step from every way to end, and would pull them all together.
    leaves = np.isin(np.arange(count), sources[real & (sources != targets)])
    ended = tried & ~leaves & (rewards == 0) & (step.start == 0)
    paying = _route.goals(
        step.transitions, real, sources, np.where(ended[targets], sources, targets)
    )
    moves = real & (sources != targets) & ~ended[targets]
    planned, flows, usual = _plan_on(model, shared, count)
    route = np.array(
        stage.episode.states
        if stage
        else [shared.of_level[at][state] for at, state in enumerate(_route.likeliest_route(model))]
    )
    edges = np.unique(np.sort(np.c_[sources[moves], targets[moves]], axis=1), axis=0)
    points, shown = _layout.layout(edges, ~ended), ~ended
    note = f"{count:,} states at all levels" + "; ended episodes are not drawn" * bool(ended.any())
    if shown.sum() > _UNTANGLED and _layout.is_tangled(points, edges, shown):
        shown &= _near_the_plan(route[~ended[route]], planned, flows, edges, count)
        edges = edges[shown[edges].all(axis=1)]
        points = _layout.layout(edges, shown)
        note = f"The {shown.sum()} of {count:,} states that are nearest to the plan"
    points[~shown] = np.nan

    crowding = max(1, shown.sum() / 60) ** 0.4
    axes.add_collection(
        LineCollection(list(points[edges]), colors=OTHER, linewidths=0.9 / crowding, alpha=0.6)
    )
    axes.scatter(points[shown, 0], points[shown, 1], 22 / crowding**2, NODE, lw=0, zorder=2)
    drawn = shown[planned].all(axis=1) & (planned[:, 0] != planned[:, 1])
    shares = flows[drawn] / flows[drawn].max(initial=1e-9)
    segments, shares = points[planned[drawn]][shares > _FAINT_FLOW], shares[shares > _FAINT_FLOW]
    widths = (0.5 + 2.5 * np.sqrt(shares)) / crowding**0.5
    axes.add_collection(LineCollection(list(segments), colors=PLAN, linewidths=widths, zorder=3))

    small, span = shown.sum() <= _SMALL, max(np.ptp(points[shown], axis=0).max(), 1)
    side = min(span * _PICTURE_SHARE * (1 + small / 2), 0.46 if small else np.inf)
    order = np.concatenate([route[:1], paying[:1], route, np.flatnonzero(shown)])
    pictured = _add_pictures(axes, model, stage, points, order[shown[order]], side, small)
    if pictured and not (stage and stage.episode.frames):
        note += "\nEach picture is the mean of a state's observations"
    # A mark goes on the corner of a picture, where it hides nothing.
    marks = points - np.isin(np.arange(count), pictured)[:, None] * side / 2
    starts = np.flatnonzero(shown & (step.start > 0))
    starts = starts if len(starts) <= _SMALL else route[:1]
    (x, y), paying = marks.T, paying[shown[paying]]
    axes.scatter(x[starts], y[starts], 80 / max(len(starts), 1) ** 0.3, PLAN, zorder=7, lw=0)
    axes.scatter(x[paying], y[paying], 300 / crowding, REWARD, marker="*", zorder=8, lw=0)
    if small:
        own = moves & shown[sources] & shown[targets]
        labelled = points[sources[own]], points[targets[own]], actions[own]
        _graph.label_steps(axes, *labelled, actions[own] == usual[sources[own]], _LABEL_PLACE)
        note += _graph.key_to_actions(stage.action_names if stage else None)
    margin = max(span / 12, 0.7 * side)
    low, high = points[shown].min(axis=0) - margin, points[shown].max(axis=0) + margin
    axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), xticks=[], yticks=[], aspect="equal")
    axes.set_xlabel(
        "\n".join(textwrap.fill(each, 90) for each in note.splitlines()), parse_math=False
    )
    axes.set_frame_on(False)
    _graph.add_legend(axes, Line2D([], [], color=PLAN, marker="o", ls="", label="start"))
    return points


def _plan_on(model: Model, shared: SharedStates, count: int) -> tuple[Indices, Doubles, Indices]:
    """The plan's steps between shared states, how often it expects to take each, and its usual
    action in each state, or −1."""
    levels, states, actions, successors = model._parts.dynamics.transitions.fields
    flows = _route.planned_flows(model)
    firsts, numbers = np.cumsum([0, *model.n_states]), np.concatenate(shared.of_level)
    ends = numbers[firsts[levels] + states], numbers[firsts[levels + 1] + successors]
    steps, owners = np.unique((ends[0] * count + ends[1])[flows > 0], return_inverse=True)
    by_action = np.zeros((count, model.n_actions))
    np.add.at(by_action, (ends[0], actions), flows)
    usual = np.where(by_action.any(axis=1), by_action.argmax(axis=1), -1)
    return (
        np.c_[np.divmod(steps, count)],
        np.bincount(owners, flows[flows > 0]).astype(float),
        usual,
    )


def _near_the_plan(
    route: Indices, planned: Indices, flows: Doubles, edges: Indices, count: int
) -> Array:
    """Marks the route, then where else the plan goes most, and then what is a step from those."""
    visits = np.bincount(planned[:, 1], flows, count)
    steps = _layout.steps_from(route, edges, count)
    order = np.lexsort((np.arange(count), -visits, steps))
    return np.isin(np.arange(count), [*route, *order[steps[order] <= 1][:_UNTANGLED]])


def _add_pictures(
    axes: Axes,
    model: Model,
    stage: Stage | None,
    points: Doubles,
    order: Indices,
    side: float,
    small: bool,
) -> list[int]:
    """For as many states as fit without covering one another. Returns those."""
    chosen, room = list[int](), side * (0.95 if small else 1.5)
    for state in order.tolist():
        gaps = np.abs(points[chosen] - points[state]).max(axis=1)
        if len(chosen) < _MOST_PICTURES and gaps.min(initial=np.inf) > room:
            chosen.append(state)
    pictures = (stage and stage.frames_of(chosen)) or _mean_examples(model, chosen)
    for state, image in pictures.items():
        _images.place(axes, image, points[state, 0], points[state, 1], side)
    return list(pictures)


def _mean_examples(model: Model, states: list[int]) -> dict[int, Array]:
    assert model._parts.shared is not None
    kept, restore = model._parts.shared.examples, model._parts.featurizer.restore
    states = [each for each in states if each in kept.states and _images.has_images(model)]
    means = [restore(kept.table[kept.rows[kept.states == state]]).mean(axis=0) for state in states]
    return dict(zip(states, _images.shaded(means), strict=True))
