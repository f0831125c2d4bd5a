import csv
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import pcid_fast as pf
from pcid_fast._experiments.curves import summarise
from pcid_fast._experiments.settings import complete
from pcid_fast._experiments.trial import make_record
from pcid_fast.sweeps import _figure1


def record(horizon, time, **settings):
    return {
        **make_record(complete({"horizon": horizon}), time_to_solve=time, optimal_value=1),
        **settings,
    }


def test_percentiles_are_numpys_and_unsolved_runs_count_as_longest():
    times = [100, 700, 200, 900, 300, 400]
    solved, half = summarise(
        [record(5, t) for t in times] + [record(9, t) for t in (100, None, 300)]
    )
    assert [solved.low, solved.median, solved.high] == pytest.approx(
        np.percentile(times, [10, 50, 90])
    )
    assert (half.solved, half.median, half.high) == (2, 300, math.inf)


def test_the_plot_has_medians_marks_the_unsolved_and_keeps_names_as_text(tmp_path):
    name = r"$\broken{$:make"
    records = [record(h, t, env=name) for h, t in [(5, 100), (5, 300), (9, None)]]
    figure = pf.plotting.plot_time_to_solve(records)
    figure.savefig(tmp_path / "plot.png")
    (axes,) = figure.axes
    medians, _, unsolved = axes.lines
    assert (axes.get_title(), axes.get_yscale()) == (name, "log")
    np.testing.assert_array_equal(medians.get_xydata(), [[5, 200], [9, np.nan]])
    assert list(unsolved.get_xdata()) == [9]


def test_settings_that_differ_are_never_pooled():
    records = [record(5, 100, switch_prob=p, threshold=t) for p in (0.1, 0.2) for t in (1, 2)]
    figure = pf.plotting.plot_time_to_solve(records)
    assert [axes.get_title() for axes in figure.axes] == [
        f"lock-bernoulli, switch_prob={n}" for n in (0.1, 0.2)
    ]
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[:2] == ["pcid, threshold=1", "pcid, threshold=2"]


def test_the_plot_command_draws_a_stored_sweep(cli, tmp_path):
    shutil.copy(Path(__file__).parent / "samples" / "v1-results.jsonl", tmp_path / "results.jsonl")
    assert cli("plot", tmp_path)[0] == 0
    assert imread(tmp_path / "time_to_solve.png").std() > 0


def test_figure_1_chooses_settings_on_some_seeds_and_reports_on_others():
    seeds = {}

    def pretend(stage, runs):
        seeds[stage] = {run["seed"] for run in runs}
        times = [abs((run["batch_size"] or 0) - 600) + 100 * (1 + run["seed"]) for run in runs]
        return [make_record(run, time_to_solve=time) for run, time in zip(runs, times, strict=True)]

    curves = _figure1.measure(_figure1.QUICK, pretend)
    assert not seeds["Tuning"] & seeds["Measuring"]
    pcid = next(curve for curve in curves if curve.method == "PCID")
    assert (pcid.chosen[5]["batch_size"], pcid.points[0].median) == (600, 10_200)


def test_figure_1_writes_the_picture_and_the_numbers(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(_figure1, "QUICK", _figure1.Effort([2], 1, 1, 1, 1, [300]))
    assert cli("figure1", "--quick", "--out", tmp_path)[0] == 0
    assert (tmp_path / "figure1.pdf").read_bytes().startswith(b"%PDF")
    assert imread(tmp_path / "figure1.png").std() > 0
    rows = list(csv.DictReader((tmp_path / "figure1.csv").read_text().splitlines()))
    assert len(rows) == 2 * (5 + 3 * 4)
    assert all(int(row["median"]) <= 1300 for row in rows if row["method"] == "PCID")
