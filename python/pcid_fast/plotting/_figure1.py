"""The six panels of the paper's Figure 1."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pcid_fast.plotting._curves import draw_curve, prepare_axes
from pcid_fast.sweeps._figure1 import BUDGET, NOISES, SWITCH_PROBS, Curve

_COLUMNS = {
    "Lock-Bernoulli": ("lock-bernoulli", None),
    "Lock-Gaussian, linear": ("lock-gaussian", None),
    "Lock-Gaussian, network": ("lock-gaussian", "mlp"),
}
_BASELINES: dict[str, dict[str, Any]] = {
    "QLearning": {"color": "#3a9a4a"},
    "OracleQ, authors' grid": {"color": "#222222"},
    "OracleQ, finer grid": {"color": "#999999"},
}
_COLOURS = {"PCID": "#d1481f", "AdaptivePCID": "#1f6fd1"}
_LINES: dict[float, Any] = dict(zip(NOISES, ("-", "--", ":"), strict=True))


def plot_figure1(curves: list[Curve], caption: str) -> Figure:
    figure = Figure(figsize=(14, 8.6), layout="constrained")
    grid = figure.subplots(2, 3, sharex=True, sharey=True)
    for row, switch_prob in zip(grid, SWITCH_PROBS, strict=True):
        for axes, (title, column) in zip(row, _COLUMNS.items(), strict=True):
            prepare_axes(axes, 80, BUDGET)
            axes.set_title(f"{title}, α = {switch_prob:g}")
            axes.label_outer()
            for curve in curves:
                problem = curve.problem
                style = _BASELINES.get(curve.method)
                if style is None and (problem["env"], problem.get("regressor")) == column:
                    line = _LINES[problem.get("noise", NOISES[0])]
                    style = {"color": _COLOURS[curve.method], "linestyle": line}
                if style and problem["switch_prob"] == switch_prob:
                    draw_curve(axes, curve.points, BUDGET, **style)
    handles = [Line2D([], [], label=name, color=colour) for name, colour in _COLOURS.items()]
    handles += [Line2D([], [], label=name, **style) for name, style in _BASELINES.items()]
    handles += [
        Line2D([], [], label=f"σ = {noise}", color="#8a6f8f", linestyle=line)
        for noise, line in _LINES.items()
    ]
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles), frameon=False)
    figure.supxlabel(caption, fontsize=9.5)
    return figure
