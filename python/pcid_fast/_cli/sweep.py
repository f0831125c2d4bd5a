"""`pcid sweep`: run a grid of settings."""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack

from pcid_fast._cli.progress import ProgressLine
from pcid_fast._experiments.trial import Record
from pcid_fast.sweeps._executors import Workers
from pcid_fast.sweeps._results import Results, open_results
from pcid_fast.sweeps._sweep import complete_runs, runs_of

SUMMARY = "run every combination of a grid's settings; run it again to resume"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("grid", metavar="GRID.toml")
    add_running_arguments(parser)


def add_running_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder of the results")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, metavar="N", help="processes (default: one a core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    parser.add_argument("--retry-failed", action="store_true", help="run again what failed before")


def open_sweep(arguments: argparse.Namespace, resources: ExitStack) -> tuple[Workers, Results]:
    workers = Workers(None, arguments.jobs, arguments.scheduler)
    results = resources.enter_context(open_results(arguments.out))
    return resources.enter_context(workers), results


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Callable[[], int]:
    runs = runs_of(arguments.grid, local=arguments.scheduler is None)
    workers, results = open_sweep(arguments, resources)

    def execute() -> int:
        with ProgressLine() as line:
            records = complete_runs(
                runs, results, workers, arguments.retry_failed, line.counter("Sweep")
            )
        failed = report_failures(records)
        print(f"{len(records) - failed:,} of {len(records):,} runs finished, in {arguments.out}")
        return 1 if failed else 0

    return execute


def report_failures(records: list[Record]) -> int:
    errors = [record["error"] for record in records if record["status"] == "failed"]
    if errors:
        print(
            f"pcid: error: {len(errors):,} of the runs failed. Their records say why, and "
            f"--retry-failed runs them again. The first: {errors[0].strip().splitlines()[-1]}",
            file=sys.stderr,
        )
    return len(errors)
