"""`pcid run`: learn one environment and report."""

import argparse
import ast
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from pcid_fast import _files, _signals
from pcid_fast._checks import PCIDError
from pcid_fast._cli.progress import ProgressLine
from pcid_fast._cli.report import run_report
from pcid_fast._cli.streams import prints_to_stderr, showing_decisions
from pcid_fast._experiments.settings import DECODING_ALGORITHMS, OPTIONS, complete, flag
from pcid_fast._experiments.trial import Trial
from pcid_fast._model import saving
from pcid_fast._model.model import Model
from pcid_fast._protocol import BatchEnv

SUMMARY = "learn one environment and report the result"

_USUAL = "env", "horizon", "seed", "max_episodes", "max_seconds"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    usual = parser.add_argument_group("the usual ones")
    others = parser.add_argument_group("other settings")
    specific = parser.add_argument_group("settings of particular algorithms")
    for option in OPTIONS.values():
        text = option.help + ("" if option.default is None else f" (default: {option.default})")
        text += f" [{', '.join(option.algorithms)}]" if option.algorithms else ""
        group = usual if option.name in _USUAL else specific if option.algorithms else others
        if option.name == "env_option":
            group.add_argument(flag(option.name), action="append", metavar="KEY=VALUE", help=text)
        else:
            metavar = {int: "N", float: "X", str: "NAME"}[option.kind]
            group.add_argument(flag(option.name), type=option.kind, metavar=metavar, help=text)
    usual.add_argument("--save", metavar="PATH", help="write the model")
    usual.add_argument(
        "--plot", metavar="PATH", help="draw the model; a .gif plays one episode beside it"
    )
    specific.add_argument(
        "--checkpoint",
        metavar="PATH",
        help="save here now and then, and go on from here [adaptive]",
    )
    others.add_argument(
        "--verbose", action="store_true", help="show each decision, with its evidence"
    )
    others.add_argument("--json", action="store_true", help="print exactly one JSON object")
    parser.usage = "pcid run --env NAME [--horizon N] [--save PATH] [--plot PATH] [SETTING ...]"


def prepare(arguments: argparse.Namespace, resources: ExitStack) -> Callable[[], int]:
    given = {name: value for name in OPTIONS if (value := getattr(arguments, name)) is not None}
    if "env_option" in given:
        given["env_option"] = _keywords(given["env_option"])
    settings = complete(given, flag)
    _check_outputs(arguments, settings["algorithm"])
    if arguments.verbose:
        resources.enter_context(showing_decisions())
    with prints_to_stderr():
        trial = Trial(settings, checkpoint=arguments.checkpoint)

    @resources.callback
    def close() -> None:
        with prints_to_stderr():
            trial.close()

    def execute() -> int:
        horizon = trial.env.horizon
        with prints_to_stderr(), ProgressLine(redraws=not arguments.verbose) as line:
            try:
                model, seconds = trial.learn(
                    lambda level, episodes: line.show(
                        trial.status(level, episodes),
                        always=level == horizon,
                    )
                )
            except (KeyboardInterrupt, Exception):
                line.clear()
                with _signals.undisturbed():
                    _keep_what_there_is(trial, arguments)
                raise
            line.clear()
            failed = False
            if isinstance(model, Model) and arguments.save is not None:
                failed = save_or_rescue(model, arguments.save) != arguments.save
            record = trial.judge(model, seconds)
        if arguments.json:
            sys.stderr.writelines(f"warning: {message}\n" for message in record["warnings"])
            print(json.dumps(record, allow_nan=False))
        else:
            print(run_report(record, model.verdict if isinstance(model, Model) else None))
        if isinstance(model, Model) and arguments.plot is not None:
            with prints_to_stderr():
                _draw(model, trial.env, arguments.plot)
        return int(failed)

    return execute


def _draw(model: Model, env: BatchEnv, path: str) -> None:
    from pcid_fast.plotting import _output, plot_model, save_episode

    # Tasks that draw with pygame would otherwise look for a screen, and complain without one.
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    if _output.is_film(path):
        save_episode(model, env, path)
    else:
        _output.save_figure(plot_model(model, env=env), path)


def _keywords(pairs: list[str]) -> dict[str, Any]:
    """A value is read as Python would read it, except that true and false need no capital."""
    keywords = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals or key in keywords:
            cause = "is given twice" if equals else "must be KEY=VALUE"
            raise PCIDError(f"--env-option {pair!r} {cause}.")
        try:
            word = text.capitalize()
            keywords[key] = ast.literal_eval(word if word in ("True", "False", "None") else text)
        except (ValueError, SyntaxError, TypeError):
            keywords[key] = text
    return keywords


def save_or_rescue(model: Model, path: str, rescued: bool = False) -> str | None:
    """Returns where it went. If `path` fails, the folder for temporary files may have room."""
    with _signals.undisturbed():
        try:
            with _files.explaining("write", path):
                if rescued:
                    return saving.save_beside(model._parts, model._backend, path)
                model.save(path)
                return path
        except PCIDError as error:
            print(f"pcid: error: {error}", file=sys.stderr)
        with suppress(OSError):
            spare = os.path.join(tempfile.gettempdir(), f"pcid-{os.getpid()}.npz")
            spare = saving.save_beside(model._parts, model._backend, spare)
            print(f"Saved the model to {spare} instead.", file=sys.stderr)
            return spare
        return None


def _keep_what_there_is(trial: Trial, arguments: argparse.Namespace) -> None:
    if arguments.save is not None and (model := trial.model_so_far()):
        if path := save_or_rescue(model, arguments.save, rescued=True):
            print(f"Saved the model so far, of {model.episodes:,} episodes, to {path}.")
    elif arguments.save is not None:
        print("There is no model yet, so nothing was saved.")
    if arguments.checkpoint is not None and os.path.exists(arguments.checkpoint):
        print(f"Run the same command to go on from {arguments.checkpoint}.")


def _check_outputs(arguments: argparse.Namespace, algorithm: str) -> None:
    if algorithm not in DECODING_ALGORITHMS and (arguments.save or arguments.plot):
        raise PCIDError(
            f"{algorithm} learns no model of ours, so there is nothing to --save or --plot."
        )
    if algorithm != "adaptive" and arguments.checkpoint is not None:
        raise PCIDError(f"--checkpoint is a setting of adaptive, not of {algorithm}.")
    flags: dict[str, str] = {}
    for name in ("save", "checkpoint", "plot"):
        if (path := getattr(arguments, name)) is not None:
            _files.require_writable(path)
            if (other := flags.setdefault(os.path.realpath(path), name)) != name:
                raise PCIDError(f"--{other} and --{name} must name different files.")
    if arguments.plot is not None:
        from pcid_fast.plotting import _output

        _output.require_picture_path(arguments.plot, may_be_film=True)
