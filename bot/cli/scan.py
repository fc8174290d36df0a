"""`skipjack scan`: reviews everything in one tree."""

import argparse
from collections.abc import Sequence
from functools import partial

from bot.cli import reporting, revisions
from bot.cli.capped import WHOLE_TREE_SECONDS, capped, capped_each
from bot.cli.progress import progress_bar, shared_counts
from rules import api


def add_arguments(parser: argparse.ArgumentParser) -> None:
    revisions.add_repo_and_rev(parser)
    reporting.add_report_flags(parser)
    parser.add_argument("paths", nargs="*", metavar="PATH", help="report only in these files and folders")


def run(arguments: argparse.Namespace) -> int:
    with api.Repository(arguments.repo) as repo:
        if arguments.fix and (arguments.rev is not None or not repo.has_work_tree):
            raise api.InputError("--fix writes to the working tree, so it needs one, and goes without --rev")
        return reporting.fix_and_show(repo, lambda: _scan(repo, arguments), arguments)


def _scan(repo: api.Repository, arguments: argparse.Namespace) -> api.Report:
    rules = reporting.chosen_rules(arguments)
    with api.tree_of(repo, arguments.rev) as tree:
        options, problems = revisions.options_at(repo, tree)
        options = options.gated(reporting.gate(arguments))
        surveys = _surveys(repo, tree, options, arguments.paths, rules)
        conclude = partial(api.scan, repo, tree, options, paths=arguments.paths, rules=rules, surveys=surveys)
        report = capped(repo, conclude, reporting.cut_short, WHOLE_TREE_SECONDS)
    report.config_problems = problems
    return report


def _surveys(
    repo: api.Repository, tree: str, options: api.Options, paths: list[str], rules: Sequence[api.Rule] | None
) -> list[api.Survey] | None:
    """Each share of the rules has a process of its own, so the memory of its plays is free again when it ends."""
    shares = api.shares_of_scan(repo, tree, options, paths, rules)
    if not shares[1:]:
        return None
    done = shared_counts(len(shares))

    def survey(number: int) -> api.Survey:
        return api.survey(repo, tree, options, paths, shares[number], partial(done.__setitem__, number))

    surveys, total = [partial(survey, number) for number in range(len(shares))], sum(map(len, shares))
    with progress_bar("Rules") as show:
        return capped_each(repo, surveys, _cut_short, WHOLE_TREE_SECONDS, lambda _: show(sum(done), total))


def _cut_short(left: api.Unread) -> api.Survey:
    return api.Survey(unread={left.path: left.reason})
