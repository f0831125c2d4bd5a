"""`pcid show`: describe and draw a saved model."""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack

from pcid_fast import _checks
from pcid_fast._cli.report import model_report
from pcid_fast._files import explaining
from pcid_fast._model.loading import load

SUMMARY = "print a saved model's diagnostics, and draw it"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.npz")
    parser.add_argument("--plot", metavar="PATH", help="the picture (default: MODEL.npz.png)")
    parser.add_argument("--level", type=int, metavar="N", help="the level to show close up")
    parser.add_argument(
        "--allow-pickle",
        action="store_true",
        help="open a model with a user's own regressor; only for a file that you trust",
    )


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Callable[[], int]:
    from pcid_fast.plotting import _output, plot_model

    if arguments.plot is not None:
        _output.require_picture_path(arguments.plot)
    with explaining("read", arguments.model):
        model = load(arguments.model, allow_pickle=arguments.allow_pickle)
    level = _checks.optional_integer("--level", arguments.level, 0, model.horizon)
    picture = arguments.plot or f"{arguments.model}.png"

    def execute() -> int:
        print(model_report(model), flush=True)
        _output.save_figure(plot_model(model, level), picture)
        print(f"Drew {picture}", file=sys.stderr)
        return 0

    return execute
