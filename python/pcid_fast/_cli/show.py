"""`pcid show`: describe and draw a saved model."""

import argparse
import sys
from collections.abc import Callable
from contextlib import ExitStack

from pcid_fast import _checks
from pcid_fast._cli.report import model_report, states_report
from pcid_fast._files import explaining, require_writable
from pcid_fast._model.exporting import require_known_format
from pcid_fast._model.loading import load

SUMMARY = "describe, draw or export a saved model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.npz")
    parser.add_argument("--plot", metavar="PATH", help="the picture (default: MODEL.npz.png)")
    parser.add_argument("--states", action="store_true", help="print a row for each state")
    parser.add_argument("--export", metavar="PATH", help="write a .pomdp, .prism or .dot file")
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
    if arguments.export is not None:
        require_known_format(arguments.export)
        require_writable(arguments.export)
    with explaining("read", arguments.model):
        model = load(arguments.model, allow_pickle=arguments.allow_pickle)
    level = _checks.optional_integer("--level", arguments.level, 0, model.horizon)
    picture = arguments.plot or f"{arguments.model}.png"

    def execute() -> int:
        if arguments.states or arguments.export is None:
            print(states_report(model) if arguments.states else model_report(model), flush=True)
        if arguments.export is not None:
            model.export(arguments.export)
            print(f"Wrote {arguments.export}", file=sys.stderr)
        if arguments.plot is not None or not (arguments.states or arguments.export):
            _output.save_figure(plot_model(model, level), picture)
            print(f"Drew {picture}", file=sys.stderr)
        return 0

    return execute
