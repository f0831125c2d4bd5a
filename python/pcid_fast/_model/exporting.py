"""Writes a model for other tools: Cassandra's format, PRISM's language, and Graphviz's DOT."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pcid_fast import _checks, _files, _overwriting
from pcid_fast._model.description import Description
from pcid_fast._types import Array

_MARK = "Written by pcid_fast."
_FULL_GRAPH = 30
"""States, up to which a graph has every action, and not only the best."""


def require_known_format(path: _files.PathLike) -> None:
    if Path(path).suffix.lower() not in _FORMATS:
        raise _checks.PCIDError(f"{os.fspath(path)!r} must end in one of {', '.join(_FORMATS)}.")


def export(model: Description, path: _files.PathLike) -> None:
    """An earlier export is replaced. Any other file is renamed, with a warning."""
    require_known_format(path)
    lines = _FORMATS[Path(path).suffix.lower()](model)
    with _files.explaining("write", path):
        _overwriting.write(
            path, lambda stream: stream.writelines(f"{each}\n".encode() for each in lines), _is_ours
        )


def _is_ours(path: Path) -> bool:
    with open(path, "rb") as stream:
        return _MARK.encode() in stream.readline(100)


def _pomdp(model: Description) -> Iterator[str]:
    """The format has no time. If that matters, each level gets its own copy of the states."""
    horizon, rewards, tried = len(model.rewards), model.rewards, model.dynamics.visits > 0
    flat = model.parts.shared and np.allclose(
        rewards[tried], np.broadcast_to(rewards[0], rewards.shape)[tried]
    )
    sizes = model.dynamics.n_states[: 1 if flat else horizon]
    places = [(level, state) for level, count in enumerate(sizes) for state in range(count)]
    names = {place: f"s{place[1]}" if flat else "h{}_s{}".format(*place) for place in places}
    shown = names if model.shown is None else {each: f"o{model.shown[each[1]]}" for each in places}
    actions = _action_names(model)
    yield f"# {_MARK} Its plan is for {horizon} steps, and has also seen the first observation."
    yield from _legend("#", model, actions, names)
    yield "discount: 1.0\nvalues: reward"
    yield f"states: {' '.join(names.values())} end\nactions: {' '.join(actions)}"
    yield f"observations: {' '.join(dict.fromkeys(shown.values()))} end"
    start = np.pad(model.dynamics.start, (0, len(places) + 1 - len(model.dynamics.start)))
    yield f"start: {' '.join(map(_number, start))}\nT: * : end : end 1.0\nO: * : end : end 1.0"
    for (level, state), name in names.items():
        yield f"O: * : {name} : {shown[level, state]} 1.0"
        for action, label in enumerate(actions):
            ends = not flat and level + 1 == horizon
            outcomes = [] if ends else model.outcomes(level, state, action)
            for after, chance in outcomes:
                target = names[0 if flat else level + 1, after]
                yield f"T: {label} : {name} : {target} {_number(chance)}"
            if not outcomes:
                yield f"T: {label} : {name} : end 1.0"
            if reward := rewards[level, state, action]:
                yield f"R: {label} : {name} : * : * {_number(reward)}"


def _prism(model: Description) -> Iterator[str]:
    """`h` counts the steps. An action that was never tried goes straight to the end."""
    horizon, shown, actions = len(model.rewards), model.shown, _action_names(model)
    start = [(s, chance) for s, chance in enumerate(model.dynamics.start.tolist()) if chance > 1e-7]
    random, total = len(start) > 1, sum(chance for _, chance in start)
    first = 0 if random else start[0][0]

    def update(outcomes: list[tuple[int, float]], time: str) -> str:
        parts = (
            f"{_number(chance)}:(s'={s})&(h'={time})"
            + ("" if shown is None else f"&(o'={shown[s]})")
            for s, chance in outcomes
        )
        return " + ".join(parts) or f"(h'={horizon})"

    yield f'// {_MARK} The value of its plan is Rmax=? [ F "end" ].'
    if random:
        yield "// One more step, before the first, draws the start."
    names = {
        (level, s): f"s={s}" + f", h={level}" * (not model.parts.shared)
        for level, s in model.places
    }
    yield from _legend("//", model, actions, names)
    yield "mdp" if shown is None else "pomdp\nobservables h, o endobservables"
    yield f"module model\n  h : [{-random}..{horizon}] init {-random};"
    yield f"  s : [0..{max(model.dynamics.width - 1, 1)}] init {first};"
    if shown is not None:
        yield f"  o : [0..{max(shown.max(), 1)}] init {shown[first]};"
    if random:
        yield f"  [] h=-1 -> {update([(s, chance / total) for s, chance in start], '0')};"
    spans = [(0, horizon - 1)] if model.parts.shared else [(at, at) for at in range(horizon)]
    for low, high in spans:
        for state, action in np.ndindex(model.dynamics.n_states[low], len(actions)):
            outcomes = update(model.outcomes(low, state, action), "h+1")
            yield f"  [{actions[action]}] s={state} & {_during(low, high)} -> {outcomes};"
    yield f'  [] h={horizon} -> true;\nendmodule\nlabel "end" = h={horizon};\nrewards "reward"'
    yield f"  h={horizon} : 0;"
    for state, action in np.argwhere(model.rewards.any(axis=0)).tolist():
        for low, high, reward in _runs(model.rewards[:, state, action]):
            if reward:
                yield f"  [{actions[action]}] s={state} & {_during(low, high)} : {_number(reward)};"
    yield "endrewards"


def _dot(model: Description) -> Iterator[str]:
    def node(level: int, state: int) -> str:
        return f"s{state}" if model.parts.shared else f"h{level}_s{state}"

    yield f"// {_MARK} The best action is red.\ndigraph model {{\n  rankdir=LR; node [shape=box];"
    starts = set(np.flatnonzero(model.dynamics.start > 1e-6).tolist())
    for level, state in model.places:
        label = _quoted(f"{node(level, state)}\n{model.observation(level, state)!s:.200}")
        border = 2 if level == 0 and state in starts else 1
        yield f"  {node(level, state)} [label={label}, peripheries={border}];"
        best = model.best_action(level, state)
        every = len(model.places) <= _FULL_GRAPH and best is not None
        for action in model.actions if every else [] if best is None else [best]:
            paid = f", pays {reward:.3g}" if (reward := model.rewards[level, state, action]) else ""
            for after, chance in model.outcomes(level, state, action):
                label = _quoted(f"{model.terms.action(action)!s:.200}: {chance:.2g}{paid}")
                colour = "red" if action == best else "grey"
                edge = f"{node(level, state)} -> {node(level + 1, after)}"
                yield f"  {edge} [label={label}, color={colour}];"
    yield "}"


def _action_names(model: Description) -> list[str]:
    """With a prefix, so that none is a keyword."""
    texts = (str(model.terms.action(each)) for each in model.actions)
    plain = (re.sub(r"[^A-Za-z0-9]+", "_", each)[:30].strip("_") for each in texts)
    return [f"a{at}" + f"_{text}" * (text not in ("", str(at))) for at, text in enumerate(plain)]


def _legend(
    comment: str, model: Description, actions: list[str], names: dict[tuple[int, int], str]
) -> Iterator[str]:
    """The user's own words, on one line each, where no reader takes them for code."""
    for action, name in enumerate(actions):
        yield f"{comment} {name} is {json.dumps(model.terms.action(action))}"
    for place, name in names.items():
        yield f"{comment} {name} shows {json.dumps(model.observation(*place))}"


def _runs(values: Array) -> Iterator[tuple[int, int, float]]:
    first = 0
    for value, run in itertools.groupby(values.tolist()):
        yield first, (first := first + len(list(run))) - 1, value


def _during(low: int, high: int) -> str:
    return f"h={low}" if low == high else f"h>={low} & h<={high}"


def _number(value: Any) -> str:
    """Not every reader takes an exponent."""
    return np.format_float_positional(float(value), trim="0")


def _quoted(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n")
    return '"' + "".join(each if each.isprintable() else "\ufffd" for each in text) + '"'


_FORMATS = {".pomdp": _pomdp, ".prism": _prism, ".dot": _dot}
