"""`pcid plot`: draw a sweep's results."""

import argparse
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from pcid_fast._checks import PCIDError
from pcid_fast.sweeps import read_results

SUMMARY = "draw a sweep's times to solve, or its returns where no optimum is known"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument(
        "--out", metavar="PATH", help="the picture (default: DIR/time_to_solve.png)"
    )


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Callable[[], int]:
    from pcid_fast.plotting import _output, plot_time_to_solve

    with warnings.catch_warnings(record=True) as skipped:
        warnings.simplefilter("always")
        records = read_results(arguments.folder)
    sys.stderr.writelines(f"warning: {each.message}\n" for each in skipped)
    picture = arguments.out or Path(arguments.folder, "time_to_solve.png")
    _output.require_picture_path(picture)

    def execute() -> int:
        if not records:
            cause = "no line of it is a whole record" if skipped else "it is empty"
            raise PCIDError(
                f"There is nothing to draw from the results in {arguments.folder!r}: {cause}."
            )
        _output.save_figure(plot_time_to_solve(records), picture)
        if failed := sum(each["status"] != "finished" for each in records):
            print(f"warning: {failed:,} failed runs are not drawn.", file=sys.stderr)
        print(f"Drew {picture}")
        return 0

    return execute
