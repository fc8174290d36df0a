"""`skipjack replay`: what Skipjack would have said on the last merged changes."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from bot.cli import reporting, revisions
from bot.formats.terminal import console_for, print_finding, print_unread
from rules import api
from rules.api import counted, printable


class Replayed(NamedTuple):
    change: api.MergedChange
    touches_tests: bool
    report: api.Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    revisions.add_repo(parser)
    parser.add_argument("--rev", metavar="REV", help="the branch to go back from (default: the default branch)")
    parser.add_argument("--last", type=_count, default=50, metavar="N", help="how many changes (default: 50)")
    parser.add_argument("--tests-only", action="store_true", help="take only changes to tests, benchmarks or CI")
    parser.add_argument("--format", type=str.lower, choices=["text", "json"], default="text")
    reporting.add_only(parser)


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    rules = reporting.chosen_rules(arguments)
    with api.Repository(arguments.repo) as repo:
        tip = repo.commit(repo.default_branch() if arguments.rev is None else arguments.rev)
        options, _ = revisions.options_at(repo, tip)
        wanted = (each for each in api.merged_changes_at(repo, tip, options) if each[1] or not arguments.tests_only)
        changes = list(islice(wanted, arguments.last))
        progress = Console(stderr=True)
        replayed = [
            Replayed(change, touches_tests, _review(repo, change, options, rules))
            for change, touches_tests in track(
                changes, "Replaying", console=progress, transient=True, disable=not progress.is_terminal
            )
        ]
        if arguments.format == "json":
            print(json.dumps(_as_json(replayed), indent=2))
        else:
            _print(replayed)
    return reporting.CLEAN if all(report.complete for *_, report in replayed) else reporting.INCOMPLETE


def _review(
    repo: api.Repository, change: api.MergedChange, options: api.Options, rules: Sequence[api.Rule] | None
) -> api.Report:
    """A merge's or a squashed commit's message mostly repeats the text of its pull request."""
    text = repo.message_of(change.commit)
    return api.review(repo, change.parent, change.commit, options, description=text, rules=rules)


def _by_rule(replayed: Sequence[Replayed]) -> dict[str, int]:
    return dict(Counter(finding.rule for *_, report in replayed for finding in report.findings).most_common())


def _as_json(replayed: Sequence[Replayed]) -> dict[str, object]:
    changes = [
        {"commit": change.commit, "base": change.parent, "date": change.date, "title": change.title}
        | {"touches_tests": touches_tests}
        | report.to_json()
        for change, touches_tests, report in replayed
    ]
    totals = {
        "changes": len(replayed),
        "touching_tests": sum(each.touches_tests for each in replayed),
        "with_findings": sum(bool(report.findings) for *_, report in replayed),
        "incomplete": sum(not report.complete for *_, report in replayed),
        "by_rule": _by_rule(replayed),
    }
    return {"changes": changes, "totals": totals}


def _print(replayed: Sequence[Replayed]) -> None:
    console = console_for(sys.stdout)
    for change, _, report in replayed:
        if report.findings or not report.complete:
            console.print(Text(printable(f"{change.commit[:10]} {change.date} {change.title}"), style="reverse"))
            for finding in report.findings:
                print_finding(console, finding)
            print_unread(console, report)
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right")
    for rule, count in _by_rule(replayed).items():
        table.add_row(str(count), rule)
    console.print(table)
    touching = sum(each.touches_tests for each in replayed)
    commented = sum(bool(report.findings) for *_, report in replayed)
    incomplete = sum(not report.complete for *_, report in replayed)
    console.print(
        f"Replayed {counted(len(replayed), 'change')}, {touching} of them to tests, benchmarks or CI. "
        f"Skipjack would have commented on {commented}."
        + (f" Incomplete reviews: {incomplete}." if incomplete else ""),
        style="bold",
    )
