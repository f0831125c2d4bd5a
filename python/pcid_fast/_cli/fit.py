"""`pcid fit`: learn from a log."""

import argparse
import os
import re
import warnings
from collections.abc import Callable
from contextlib import ExitStack

from pcid_fast import _checks, _files
from pcid_fast._cli.run import save_or_rescue
from pcid_fast._learners.adaptive import AdaptivePCID
from pcid_fast._trajectories import Trajectories

SUMMARY = "learn from a log, and report the value of its plan"

_COLUMNS = "episode", "step", "action", "reward", "terminated"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a CSV or Parquet file, or a Minari id")
    parser.add_argument("--horizon", type=int, metavar="N", help="default: the longest episode's")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--save", metavar="PATH", help="write the model")
    columns = parser.add_argument_group("columns, if they have other names than these flags")
    columns.add_argument("--observation", nargs="+", action="extend", metavar="COLUMN")
    for name in _COLUMNS:
        columns.add_argument(f"--{name}", metavar="COLUMN")


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Callable[[], int]:
    learner, given = AdaptivePCID(seed=arguments.seed), vars(arguments)
    if arguments.save is not None:
        _files.require_writable(arguments.save)
        if os.path.realpath(arguments.save) == os.path.realpath(arguments.log):
            raise _checks.PCIDError("--save must not name the log itself.")
    columns = {name: given[name] for name in (*_COLUMNS, "observation") if given[name] is not None}
    if os.path.isfile(arguments.log) or not re.fullmatch(r"[\w/-]+-v\d+", arguments.log):
        log = Trajectories.from_table(arguments.log, arguments.horizon, **columns)
    elif columns:
        raise _checks.PCIDError("A Minari data set has no columns to name.")
    else:
        with _files.explaining("read", arguments.log):
            log = Trajectories.from_minari(arguments.log, arguments.horizon)

    def execute() -> int:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", _checks.PCIDWarning)  # The verdict has them.
            model = learner.fit_trajectories(log)
        failed = (
            arguments.save is not None and save_or_rescue(model, arguments.save) != arguments.save
        )
        print(
            f"{len(log):,} episodes, {log.lengths.sum():,} steps, horizon {log.horizon}: "
            f"up to {max(model.n_states):,} states a level\n{model.verdict}"
        )
        return int(failed)

    return execute
