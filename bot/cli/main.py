"""Parses the command line and hands over to a subcommand."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from rules.errors import InputError

# Each is a module of this package, with `add_arguments(parser)` and `run(arguments) -> int`.
COMMANDS = {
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


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="skipjack")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name] and find_spec(f"bot.cli.{name}"):
            module = import_module(f"bot.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        status: int = arguments.run(arguments)
    except InputError as error:
        print(f"skipjack: {error}", file=sys.stderr)
        return 2
    return status
