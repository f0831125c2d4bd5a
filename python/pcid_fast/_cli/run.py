"""`pcid run`: learn one environment and report."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable

from pcid_fast._cli.progress import ProgressLine
from pcid_fast._cli.report import run_report
from pcid_fast._experiments.environments import make_env
from pcid_fast._experiments.settings import OPTIONS, complete
from pcid_fast._experiments.trial import Trial

SUMMARY = "learn one environment and report the result"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    specific = parser.add_argument_group("settings of particular algorithms")
    for option in OPTIONS.values():
        text = option.help + ("" if option.default is None else f" (default: {option.default})")
        text += f" [{', '.join(option.algorithms)}]" if option.algorithms else ""
        (specific if option.algorithms else parser).add_argument(
            _flag(option.name),
            type=option.kind,
            metavar={int: "N", float: "X", str: "NAME"}[option.kind],
            help=text,
        )
    parser.add_argument("--json", action="store_true", help="print exactly one JSON object")


def prepare(arguments: argparse.Namespace) -> Callable[[], int]:
    given = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    settings = complete(given, _flag)
    # Standard output is for the result alone, whatever an environment prints.
    with contextlib.redirect_stdout(sys.stderr):
        trial = Trial.prepare(settings, make_env(settings))

    def execute() -> int:
        horizon = trial.env.horizon
        with contextlib.redirect_stdout(sys.stderr), ProgressLine() as line:
            model, seconds = trial.learn(
                lambda level, episodes: line.show(
                    f"Level {level} of {horizon}, {episodes:,} episodes", last=level == horizon
                )
            )
            record = trial.judge(model, seconds)
        for message in record["warnings"]:
            print(f"warning: {message}", file=sys.stderr)
        print(json.dumps(record, allow_nan=False) if arguments.json else run_report(record))
        return 0

    return execute


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
