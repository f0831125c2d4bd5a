"""Parses the command line, and turns errors into one message and an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NoReturn

from pcid_fast import _checks, _signals
from pcid_fast._cli import figure1, fit, plot, run, show, sweep
from pcid_fast._cli.streams import plain_notices
from pcid_fast._experiments.settings import flag
from pcid_fast._version import __version__

_FAILED, _WRONG_CALL, _INTERRUPTED, _TERMINATED = 1, 2, 130, 143

# A command's `prepare` refuses a wrong call, and returns the function that does the work.
_COMMANDS = {"run": run, "fit": fit, "show": show, "sweep": sweep, "plot": plot, "figure1": figure1}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_WRONG_CALL, f"pcid: error: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parse(argv)
    status = _WRONG_CALL
    try:
        with _signals.sigterm_as_ctrl_c(), plain_notices(), ExitStack() as resources:
            execute = _COMMANDS[arguments.command].prepare(arguments, resources)
            status = _FAILED
            status = execute()
        sys.stdout.flush()
    except _checks.ExplainedError as error:
        print(f"pcid: error: {error}", file=sys.stderr)
    except _signals.Terminated:
        print("pcid: terminated", file=sys.stderr)
        return _TERMINATED
    except KeyboardInterrupt:
        print("pcid: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader has gone. This stops Python from complaining again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="pcid", description="Exploration by latent state decoding.")
    parser.add_argument("--version", action="version", version=f"pcid_fast {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary = command.SUMMARY
        command.add_arguments(
            commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        )
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        flags = [flag(name) for name in vars(arguments)]
        hint = _checks.suggestion(unknown[0].partition("=")[0], flags)
        parser.error(f"Unknown argument {unknown[0]!r}.{hint}")
    return arguments
