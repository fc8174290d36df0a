"""`skipjack why`: which lanes run a test, or what keeps it from running."""

import argparse
import json
import sys
from typing import Any

from bot.cli.capped import capped
from bot.cli.reporting import CLEAN, INCOMPLETE
from bot.cli.revisions import add_repo_and_rev, options_at
from rules import api

FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("test", metavar="TEST", help="a node id, a file, or the name of a test or a class")
    add_repo_and_rev(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(arguments: argparse.Namespace) -> int:
    with api.Repository(arguments.repo) as repo, api.tree_of(repo, arguments.rev) as tree:
        options, _ = options_at(repo, tree)
        account = capped(repo, lambda: api.why(repo, tree, options, arguments.test), _cut_short)
    if arguments.format == "json":
        print(json.dumps({"version": FORMAT_VERSION, **account}, indent=2))
    else:
        from bot.formats.why import print_account

        print_account(account, sys.stdout)
    return CLEAN if account["tests"] or account["uncollected"] else INCOMPLETE


def _cut_short(left: api.Unread) -> dict[str, Any]:
    return {"tests": [], "uncollected": [], "unread": [{"path": left.path, "reason": left.reason}]}
