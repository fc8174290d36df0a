"""`skipjack check`: reviews a change."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from bot.cli import reporting, revisions, run_evidence
from rules.core.errors import InputError
from rules.engine.analysis import open_change, review_change
from rules.engine.report import Report
from rules.repo.git import Repository
from rules.repo.project import Project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    revisions.add_repo(parser)
    parser.add_argument("--base", metavar="REV", help="the branch that it is to join (default: the default branch)")
    parser.add_argument("--head", metavar="REV", help="the change's last commit (default: the working tree)")
    run_evidence.add_arguments(parser)
    reporting.add_report_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    with Repository(arguments.repo) as repo:
        if arguments.fix:
            if arguments.head is not None or not repo.has_work_tree:
                raise InputError("--fix writes to the working tree, so it needs one, and goes without --head")
            from bot.cli.fixing import fix_all

            fix_all(lambda: _review(repo, arguments))
        with _review(repo, arguments) as (report, project):
            return reporting.show(report, project, arguments)


@contextmanager
def _review(repo: Repository, arguments: argparse.Namespace) -> Iterator[tuple[Report, Project]]:
    rules = reporting.chosen_rules(arguments)
    base = repo.commit(repo.default_branch() if arguments.base is None else arguments.base)
    merge_base = repo.merge_base(base, repo.commit("HEAD" if arguments.head is None else arguments.head))
    options, problems = revisions.options_at(repo, base)
    with revisions.tree_of(repo, arguments.head) as head:
        change = open_change(repo, merge_base, head, options, runs=run_evidence.read(arguments, options.skip_patterns))
        report = review_change(change, rules)
        report.config_problems = problems
        yield report, change.head
