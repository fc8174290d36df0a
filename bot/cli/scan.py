"""`skipjack scan`: reviews everything in one tree."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from bot.cli import reporting, revisions
from rules.core.errors import InputError
from rules.engine import reviewing as engine
from rules.engine.report import Report
from rules.repo.git import Repository
from rules.repo.project import Project
from rules.repo.snapshot import Snapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    revisions.add_repo_and_rev(parser)
    reporting.add_report_flags(parser)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="report only in these files and folders")


def run(arguments: argparse.Namespace) -> int:
    with Repository(arguments.repo) as repo:
        if arguments.fix:
            if arguments.rev is not None or not repo.has_work_tree:
                raise InputError("--fix writes to the working tree, so it needs one, and goes without --rev")
            from bot.cli.fixing import fix_all

            fix_all(lambda: _scan(repo, arguments))
        with _scan(repo, arguments) as (report, project):
            return reporting.show(report, project, arguments)


@contextmanager
def _scan(repo: Repository, arguments: argparse.Namespace) -> Iterator[tuple[Report, Project]]:
    rules = reporting.chosen_rules(arguments)
    with revisions.tree_of(repo, arguments.rev) as tree:
        options, problems = revisions.options_at(repo, tree)
        project = Project(Snapshot(repo, tree), options)
        focus = frozenset(path for name in arguments.paths for path in revisions.files_under(project, name))
        report = engine.scan(project, focus or None, rules)
        report.config_problems = problems
        yield report, project
