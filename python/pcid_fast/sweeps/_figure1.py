"""The experiment behind Figure 1 of Du et al. (2019), with the adaptive learner added."""

import csv
import io
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pcid_fast._experiments.curves import Point, summarise
from pcid_fast._experiments.settings import Settings, complete
from pcid_fast._experiments.trial import Record

BUDGET = 100_000
SWITCH_PROBS = (0.0, 0.1)
NOISES = (0.1, 0.2, 0.3)

_FIRST_REPORT_SEED = 100
_POWERS = (1e-4, 1e-3, 1e-2, 0.1, 1.0)

RunAll = Callable[[str, list[Settings]], list[Record]]
"""Carries out a named stage's runs, and returns their records in order."""


@dataclass(frozen=True)
class Effort:
    horizons: Sequence[int]
    tuning_seeds: int
    seeds: int
    kmeans_network_seeds: int
    adaptive_seeds: int
    batch_sizes: Sequence[int]


FULL = Effort((5, 10, 15, 20, 30, 40, 50), 3, 25, 10, 3, (100, 200, 300, 400, 600, 800, 1000))
QUICK = Effort((5, 10), 1, 3, 2, 1, (200, 300, 600))


@dataclass
class Curve:
    method: str
    problem: Settings
    candidates: list[Settings]
    seeds: int
    chosen: dict[int, Settings] = field(default_factory=dict)
    points: list[Point] = field(default_factory=list)


def measure(effort: Effort, run_all: RunAll) -> list[Curve]:
    """Chooses each curve's best setting at each horizon on some seeds, and reports on others."""
    curves = _curves(effort)
    cells = list(itertools.product(curves, effort.horizons))
    tuning: list[list[list[Settings]]] = [
        [_runs(curve, horizon, each, range(effort.tuning_seeds)) for each in curve.candidates]
        if len(curve.candidates) > 1
        else [[]]
        for curve, horizon in cells
    ]
    records = iter(run_all("Tuning", [run for cell in tuning for runs in cell for run in runs]))
    for (curve, horizon), cell in zip(cells, tuning, strict=True):
        scores = [_score([next(records) for _ in runs]) for runs in cell]
        curve.chosen[horizon] = curve.candidates[scores.index(min(scores))]

    final = [
        _runs(
            curve,
            horizon,
            curve.chosen[horizon],
            range(_FIRST_REPORT_SEED, _FIRST_REPORT_SEED + curve.seeds),
        )
        for curve, horizon in cells
    ]
    records = iter(run_all("Measuring", [run for runs in final for run in runs]))
    for (curve, _), runs in zip(cells, final, strict=True):
        curve.points += summarise([next(records) for _ in runs])
    return curves


def _runs(curve: Curve, horizon: int, candidate: Settings, seeds: range) -> list[Settings]:
    fixed = {**curve.problem, **candidate, "horizon": horizon, "max_episodes": BUDGET}
    return [complete({**fixed, "seed": seed}) for seed in seeds]


def _score(records: list[Record]) -> tuple[float, float]:
    """A mean, because the median of a few seeds would forgive a setting that often fails."""
    if not records:
        return 0, 0
    times = [record["time_to_solve"] or 2 * BUDGET for record in records]
    return statistics.mean(times), -statistics.mean(record["value"] or 0 for record in records)


def _grid(algorithm: str, **axes: Sequence[Any]) -> list[Settings]:
    combinations = itertools.product(*axes.values())
    return [{"algorithm": algorithm, **dict(zip(axes, each, strict=True))} for each in combinations]


def _curves(effort: Effort) -> list[Curve]:
    authors = _grid("oracle-q", learning_rate=_POWERS, bonus=_POWERS)
    finer = _grid("oracle-q", learning_rate=(0.2, 0.3, 0.5, 0.7), bonus=(1e-4, 1e-3))
    finer += _grid("oracle-q", schedule=["harmonic"], bonus=_POWERS[:3])
    fractions = (*_POWERS[:4], 0.5)
    greedy = _grid("q-learning", learning_rate=_POWERS, exploration_fraction=fractions)
    kmeans, adaptive = _grid("pcid-kmeans", batch_size=effort.batch_sizes), _grid("adaptive")
    curves = []
    for switch_prob in SWITCH_PROBS:
        bernoulli = {"env": "lock-bernoulli", "switch_prob": switch_prob}
        curves += [
            Curve("QLearning", bernoulli, greedy, effort.seeds),
            Curve("OracleQ, authors' grid", bernoulli, authors, effort.seeds),
            Curve("OracleQ, finer grid", bernoulli, authors + finer, effort.seeds),
            Curve("PCID", bernoulli, kmeans, effort.seeds),
            Curve("AdaptivePCID", bernoulli, adaptive, effort.adaptive_seeds),
        ]
        for noise in NOISES:
            linear = {**bernoulli, "env": "lock-gaussian", "noise": noise}
            network = {**linear, "regressor": "mlp"}
            curves += [
                Curve("PCID", linear, kmeans, effort.seeds),
                Curve("AdaptivePCID", linear, adaptive, effort.adaptive_seeds),
                Curve("PCID", network, kmeans, effort.kmeans_network_seeds),
                Curve("AdaptivePCID", network, adaptive, effort.adaptive_seeds),
            ]
    return curves


def caption(effort: Effort) -> str:
    return (
        f"Median time to solve, with the 10th to 90th percentiles, over {effort.seeds} seeds; "
        f"{effort.kmeans_network_seeds} for PCID in the network panels, and "
        f"{effort.adaptive_seeds} for AdaptivePCID. A triangle marks a median that is "
        f"unsolved within {BUDGET:,} episodes.\nPCID is the authors' k-means variant. It and the "
        f"baselines use the best setting for each horizon, chosen on other seeds. "
        "AdaptivePCID has no settings. OracleQ and QLearning read the latent state."
    )


def table(curves: list[Curve]) -> str:
    """The numbers as CSV. An empty percentile means unsolved."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    problem = ["env", "switch_prob", "noise", "regressor"]
    writer.writerow(
        ["method", *problem, "horizon", "runs", "solved", "p10", "median", "p90", "setting"]
    )
    for curve in curves:
        described = [curve.problem.get(name) for name in problem]
        for point in curve.points:
            times = [
                round(t) if math.isfinite(t) else None
                for t in (point.low, point.median, point.high)
            ]
            setting = " ".join(
                f"{name}={value}" for name, value in curve.chosen[point.horizon].items()
            )
            writer.writerow(
                [curve.method, *described, point.horizon, point.runs, point.solved, *times, setting]
            )
    return text.getvalue()
