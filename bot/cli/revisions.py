"""The flags that say which repository and which revision a subcommand reads."""

import argparse
import sys

from rules.api import ConfigProblem, Options, Repository, load_options, printable


def add_repo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", default=".", metavar="DIR", help="the repository, which may be bare (default: .)")


def add_repo_and_rev(parser: argparse.ArgumentParser) -> None:
    add_repo(parser)
    parser.add_argument("--rev", metavar="REV", help="the commit to read (default: the working tree, or HEAD if bare)")


def options_at(repo: Repository, revision: str) -> tuple[Options, list[ConfigProblem]]:
    """The options of a commit or tree. Mistakes in them are also printed."""
    options, problems = load_options(repo, revision)
    for problem in problems:
        print(f"skipjack: {printable(str(problem))}", file=sys.stderr)
    return options, problems
