"""Time to solve against horizon, for a user's sweep."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from pcid_fast._checks import PCIDError
from pcid_fast._experiments.curves import Point, summarise
from pcid_fast._experiments.settings import OPTIONS, applies
from pcid_fast._experiments.trial import Record

_PROBLEM = ("env", "switch_prob", "noise", "env_option", "layout_seed")
_NOT_A_METHOD = (*_PROBLEM, "horizon", "seed", "threads", "workers")
_MOST_PANELS = 24
_MOST_CURVES = 40


def plot_time_to_solve(records: Iterable[Record]) -> Figure:
    """A panel for each problem and a curve for each method, from `sweeps.read_results`.

    A curve is the median over seeds, in a band from the 10th to the 90th percentile. A triangle at
    the top marks an unsolved median. A problem with no known optimum shows the return against
    the episodes instead. Failed runs are counted in the title.
    """
    records = list(records)
    if not (usable := [each for each in records if each["status"] == "finished"]):
        raise PCIDError("No run has finished, so there is nothing to draw.")
    panels = _grouped([each for each in usable if each["optimal_value"] is not None], _PROBLEM)
    unknown = [each for each in usable if each["optimal_value"] is None]
    panels |= _grouped(unknown, (*_PROBLEM, "horizon"))
    names = [name for name in OPTIONS if name not in (*_NOT_A_METHOD, "algorithm", "stationary")]
    methods = _grouped(usable, ["algorithm", *names, "stationary_setting"])
    if len(panels) > _MOST_PANELS or len(methods) > _MOST_CURVES:
        raise PCIDError(
            f"{len(panels)} problems and {len(methods)} methods are too many for one picture, "
            f"which takes {_MOST_PANELS} and {_MOST_CURVES}. Filter the records in Python, and "
            "call pcid_fast.plotting.plot_time_to_solve."
        )
    columns = min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(2 + 5 * columns, 4 * rows + 0.25 * len(methods)), layout="constrained")
    times = [record["time_to_solve"] for record in usable if record["time_to_solve"]] or [1000]
    styles: dict[str, dict[str, Any]] = {
        label: {"color": f"C{index % 10}", "linestyle": ["-", "--", ":", "-."][index // 10]}
        for index, label in enumerate(methods)
    }
    for index, (title, members) in enumerate(panels.items(), 1):
        axes, inside = figure.add_subplot(rows, columns, index), set(map(id, members))
        axes.set_title(textwrap.fill(title, 50), parse_math=False)
        runs = {
            label: [each for each in own if id(each) in inside] for label, own in methods.items()
        }
        if members[0]["optimal_value"] is None:
            axes.set(xscale="log", xlabel="episodes", ylabel="mean return")
            for label, own in runs.items():
                _draw_returns(axes, own, styles[label])
        else:
            prepare_axes(axes, min(times) / 1.5, 2 * max(times))
            for label, own in runs.items():
                draw_curve(axes, summarise(own), 2 * max(times), **styles[label])
    if failed := len(records) - len(usable):
        figure.suptitle(f"{failed:,} of {len(records):,} runs failed, and are not drawn")
    handles = [Line2D([], [], marker=".", **style) for style in styles.values()]
    marks = {"median unsolved": "^"} if len(unknown) < len(usable) else {}
    marks |= {"the final plan's value": "*"} if unknown else {}
    handles += [Line2D([], [], color="grey", marker=each, linestyle="") for each in marks.values()]
    legend = figure.legend(handles, [*methods, *marks], loc="outside lower center")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _draw_returns(axes: Axes, records: list[Record], style: dict[str, Any]) -> None:
    """A line for each run's returns while it learned, and a star for what its plan then earned."""
    for record in records:
        if curve := record.get("learning_curve"):
            axes.plot(*np.transpose(curve), alpha=0.5, **style)
        axes.plot(record["episodes"], record["value"], "*", color=style["color"], markersize=12)


def prepare_axes(axes: Axes, bottom: float, top: float) -> None:
    axes.set(yscale="log", ylim=(bottom, 1.3 * top), xlabel="horizon")
    axes.set_ylabel("time to solve (episodes)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(alpha=0.25)


def draw_curve(axes: Axes, points: Sequence[Point], top: float, **style: Any) -> None:
    """Whatever is unsolved is drawn at `top`."""
    if not points:
        return
    horizons, low, median, high = np.array([(p.horizon, p.low, p.median, p.high) for p in points]).T
    solved, colour = np.isfinite(median), style["color"]
    band = np.minimum(low, top), np.minimum(high, top)
    axes.fill_between(horizons, *band, color=colour, alpha=0.13, linewidth=0)
    axes.plot(horizons, np.where(solved, median, np.nan), marker=".", **style)
    axes.plot(horizons, np.minimum(median, top), **{**style, "alpha": 0.3, "linewidth": 1})
    axes.plot(horizons[~solved], np.minimum(median, top)[~solved], "^", color=colour, markersize=8)


def _grouped(records: list[Record], names: Sequence[str]) -> dict[str, list[Record]]:
    """Labels each record by the first name's value, and by the others that vary along with it."""
    first, values = names[0], defaultdict(set)
    for record in records:
        for name in names[1:]:
            values[record[first], name].add(str(_setting(record, name)))
    groups = defaultdict(list)
    for record in records:
        varying = [name for name in names[1:] if len(values[record[first], name]) > 1]
        label = [record[first], *(f"{name}={_setting(record, name)}" for name in varying)]
        groups[", ".join(label)].append(record)
    return dict(sorted(groups.items()))


def _setting(record: Record, name: str) -> Any:
    """Older records also hold the settings that did nothing."""
    used = name not in OPTIONS or applies(name, record["algorithm"], record["env"])
    return record.get(name) if used else None
