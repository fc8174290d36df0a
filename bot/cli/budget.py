"""`skipjack budget`: draws each lane's time caps against its limit."""

import argparse
import json
import sys

from msgspec import to_builtins

from bot.cli import revisions
from rules.core.errors import InputError
from rules.legacy.budgets.overview import overview


def add_arguments(parser: argparse.ArgumentParser) -> None:
    revisions.add_repo_and_rev(parser)
    parser.add_argument("--format", choices=["text", "json"], default="text", help="(default: text)")
    parser.add_argument("--all", action="store_true", help="also show the lanes that have no cap")
    parser.add_argument("lanes", nargs="*", metavar="LANE", help="show only lanes whose name or file holds this text")


def run(arguments: argparse.Namespace) -> int:
    with revisions.open_project(arguments) as project:
        lanes = overview(project, arguments.lanes)
        if arguments.lanes and not lanes:
            raise InputError(f"no lane's name or file holds {' or '.join(map(repr, arguments.lanes))}")
        unread = [{"path": path, "reason": reason} for path, reason in sorted(project.unread.items())]
        if arguments.format == "json":
            print(json.dumps({"lanes": to_builtins(lanes), "unread": unread}, indent=2))
        else:
            from bot.formats.timeline import print_budgets

            print_budgets(lanes, project.unread, sys.stdout, everything=arguments.all or bool(arguments.lanes))
    return 3 if unread else 0
