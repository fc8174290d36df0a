"""Parses the command line and hands over to a subcommand."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from typing import NoReturn

from bot.cli.runner_log import Defused

# Each is a module of this package, with `add_arguments(parser)` and `run(arguments) -> int`.
COMMANDS = {
    "map": "list every test against every lane, starting with those that run nowhere",
    "check": "review a change",
    "scan": "review everything in one tree",
    "replay": "show what Skipjack would have said on the last merged changes",
    "budget": "draw each lane's time caps against its limit",
    "why": "say which lanes run a test, or what keeps it from running",
    "rules": "list the rules",
    "explain": "explain one rule",
    "serve": "run the GitHub App",
    "doctor": "check the App's set-up",
    "action": "review a pull request from inside GitHub Actions",
}
_FAILED = 2
_INTERRUPTED = 130


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message} (see '{self.prog} --help')")


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="skipjack", description="Reviews changes to GPU test suites for green that was not earned.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        if name in words[:1]:
            module = import_module(f"bot.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def collect_seldom() -> None:
    """Young objects are looked at while the processor's cache still has them. Those that survive are seldom garbage."""
    gc.set_threshold(10_000, 160, 20)


def _run(words: Sequence[str]) -> int:
    if "serve" not in words[:1]:
        collect_seldom()
    parser = _parser(words)
    arguments = parser.parse_args(words)
    if arguments.version:
        from importlib.metadata import version

        print(f"skipjack {version('skipjack')}")
        return 0
    if arguments.command is None:
        parser.print_help()
        return _FAILED
    status: int = arguments.run(arguments)
    gc.freeze()  # or the interpreter walks them all once more as it exits
    return status


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with redirect_stdout(Defused(sys.stdout)), redirect_stderr(Defused(sys.stderr)):
        return _exit_status(sys.argv[1:] if argv is None else argv)


def _exit_status(words: Sequence[str]) -> int:
    try:
        status = _run(words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return _FAILED
    except Exception as error:
        # Left alone, Python would exit with 1, which means findings.
        if os.environ.get("SKIPJACK_DEBUG"):
            raise
        from rules.api import InputError, printable

        reason = str(error) if isinstance(error, InputError | _UsageError | OSError) else f"internal error: {error!r}"
        print(f"skipjack: {' '.join(printable(reason).split())}", file=sys.stderr)
        return _FAILED
    return status
