"""`pcid figure1`: redraw the paper's experiment."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from pcid_fast import _files, _overwriting
from pcid_fast._cli import sweep
from pcid_fast._cli.progress import ProgressLine
from pcid_fast._experiments.settings import Settings
from pcid_fast._experiments.trial import Record
from pcid_fast.sweeps import _figure1
from pcid_fast.sweeps._sweep import complete_runs

SUMMARY = "redraw the paper's Figure 1 as PNG, PDF and CSV; run it again to resume"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sweep.add_running_arguments(parser)
    parser.add_argument("--quick", action="store_true", help="fewer horizons and seeds")


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Callable[[], int]:
    from pcid_fast.plotting._figure1 import plot_figure1
    from pcid_fast.plotting._output import save_figure

    effort = _figure1.QUICK if arguments.quick else _figure1.FULL
    workers, results = sweep.open_sweep(arguments, resources)
    png, pdf, csv = (Path(arguments.out, f"figure1.{kind}") for kind in ("png", "pdf", "csv"))
    for path in (png, pdf, csv):
        _files.require_writable(path)
    records: list[Record] = []

    def run_all(stage: str, runs: list[Settings]) -> list[Record]:
        with ProgressLine() as line:
            done = complete_runs(
                runs, results, workers, arguments.retry_failed, line.counter(stage)
            )
        records.extend(done)
        return done

    def execute() -> int:
        curves = _figure1.measure(effort, run_all)
        if sweep.report_failures(records):
            return 1
        table = _figure1.table(curves).encode()
        _overwriting.write_picture(csv, lambda stream: stream.write(table))
        figure = plot_figure1(curves, _figure1.caption(effort))
        for path in (png, pdf):
            save_figure(figure, path)
        print(f"Wrote {png}, {pdf} and {csv}")
        return 0

    return execute
