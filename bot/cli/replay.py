"""`skipjack replay`: what Skipjack would have said on the last merged changes."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from rich.console import Console
from rich.progress import track
from rich.table import Table
from rich.text import Text

from bot.cli import reporting, revisions
from bot.formats.terminal import console_for, print_finding, print_gaps
from rules.core.options import Options
from rules.core.prose import counted, printable
from rules.engine import reviewing as engine
from rules.engine.analysis import open_change
from rules.engine.report import Report
from rules.facts.view import Change
from rules.repo.git import Repository
from rules.repo.history import MergedChange, merged_changes, message_of
from rules.repo.project import Project, is_harness
from rules.repo.snapshot import Snapshot

Replayed = Sequence[tuple[MergedChange, Report]]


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
    with Repository(arguments.repo) as repo:
        tip = repo.commit(repo.default_branch() if arguments.rev is None else arguments.rev)
        options, _ = revisions.options_at(repo, tip)
        wanted = (
            each for each in merged_changes(repo, tip) if not arguments.tests_only or _touches_tests(each, options)
        )
        changes = list(islice(wanted, arguments.last))
        progress = Console(stderr=True)
        replayed = [
            (change, engine.check(_opened(repo, change, options), rules))
            for change in track(
                changes, "Replaying", console=progress, transient=True, disable=not progress.is_terminal
            )
        ]
        if arguments.format == "json":
            print(json.dumps(_as_json(replayed, options), indent=2))
        else:
            _print(replayed, repo, options)
    return reporting.CLEAN if all(report.complete for _, report in replayed) else reporting.INCOMPLETE


def _opened(repo: Repository, change: MergedChange, options: Options) -> Change:
    return open_change(repo, change.parent, change.commit, options, message_of(repo, change.commit))


def _touches_tests(change: MergedChange, options: Options) -> bool:
    return any(is_harness(path, options) for path in change.paths)


def _by_rule(replayed: Replayed) -> dict[str, int]:
    return dict(Counter(finding.rule for _, report in replayed for finding in report.findings).most_common())


def _as_json(replayed: Replayed, options: Options) -> dict[str, object]:
    changes = [
        {"commit": change.commit, "base": change.parent, "date": change.date, "title": change.title}
        | {"touches_tests": _touches_tests(change, options)}
        | report.to_json()
        for change, report in replayed
    ]
    totals = {
        "changes": len(replayed),
        "touching_tests": sum(_touches_tests(change, options) for change, _ in replayed),
        "with_findings": sum(bool(report.findings) for _, report in replayed),
        "incomplete": sum(not report.complete for _, report in replayed),
        "by_rule": _by_rule(replayed),
    }
    return {"changes": changes, "totals": totals}


def _print(replayed: Replayed, repo: Repository, options: Options) -> None:
    console = console_for(sys.stdout)
    for change, report in replayed:
        if report.findings or not report.complete:
            console.print(Text(printable(f"{change.commit[:10]} {change.date} {change.title}"), style="reverse"))
            project = Project(Snapshot(repo, change.commit), options)
            for finding in report.findings:
                print_finding(console, finding, project)
            print_gaps(console, report)
    table = Table.grid(padding=(0, 2))
    table.add_column(justify="right")
    for rule, count in _by_rule(replayed).items():
        table.add_row(str(count), rule)
    console.print(table)
    touching = sum(_touches_tests(change, options) for change, _ in replayed)
    commented = sum(bool(report.findings) for _, report in replayed)
    incomplete = sum(not report.complete for _, report in replayed)
    console.print(
        f"Replayed {counted(len(replayed), 'change')}, {touching} of them to tests, benchmarks or CI. "
        f"Skipjack would have commented on {commented}."
        + (f" Incomplete reviews: {incomplete}." if incomplete else ""),
        style="bold",
    )
