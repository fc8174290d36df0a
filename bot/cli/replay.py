"""`skipjack replay`: what Skipjack would have said on the last merged changes, and what the project did about it."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bot.caps import DEFAULT_SECONDS
from bot.cli import reporting, revisions
from bot.cli.capped import WHOLE_TREE_SECONDS, capped_each
from bot.cli.progress import progress_bar
from bot.formats.terminal import console_for, print_finding, print_notes, print_unread
from bot.review.effect_comment import is_called_for
from rules import api
from rules.api import counted, printable


class Replayed(NamedTuple):
    change: api.MergedChange
    touches_tests: bool
    report: api.Report
    later: Sequence[api.Hindsight] = ()
    """For each finding."""

    def to_json(self) -> dict[str, Any]:
        change, report = self.change, self.report.to_json()
        for finding, later in zip(report["findings"], self.later, strict=False):
            finding["later"] = later.to_json()
        about = {"commit": change.commit, "base": change.parent, "date": change.date, "title": change.title}
        return about | {"touches_tests": self.touches_tests, "summary_comment": is_called_for(self.report)} | report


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
        history: list[api.MergedChange] = []
        wanted: dict[int, bool] = {}
        for change, touches_tests in api.merged_changes_at(repo, tip, options):
            if touches_tests or not arguments.tests_only:
                wanted[len(history)] = touches_tests
            history.append(change)
            if len(wanted) == arguments.last:
                break
        reviews = _reviews(repo, [history[age] for age in wanted], options, rules)
        reports = dict(zip(wanted, reviews, strict=True))
        fates = iter(_fates(repo, history, reports, options))
        replayed = [
            Replayed(history[age], wanted[age], report, list(islice(fates, len(report.findings))))
            for age, report in reports.items()
        ]
        if arguments.format == "json":
            print(json.dumps({"changes": [each.to_json() for each in replayed], "totals": _totals(replayed)}, indent=2))
        else:
            _print(replayed)
    return reporting.CLEAN if all(each.report.complete for each in replayed) else reporting.INCOMPLETE


def _reviews(
    repo: api.Repository, changes: list[api.MergedChange], options: api.Options, rules: Sequence[api.Rule] | None
) -> list[api.Report]:
    api.load_engine()
    reviews = [partial(api.review, repo, each.parent, each.commit, options, rules=rules) for each in changes]
    with progress_bar("Changes") as show:
        return capped_each(repo, reviews, reporting.cut_short, DEFAULT_SECONDS, lambda done: show(done, len(reviews)))


def _fates(
    repo: api.Repository, history: list[api.MergedChange], reports: dict[int, api.Report], options: api.Options
) -> list[api.Hindsight]:
    """Of every finding, in order. The reports go by their changes' places in the history, which is newest first."""
    inquiries = [
        partial(api.hindsight, repo, history[age], api.remember(finding, report), history[:age][::-1], options)
        for age, report in reports.items()
        for finding in report.findings
    ]
    unknown = api.Hindsight(api.Fate.UNKNOWN)
    with progress_bar("What became of the findings") as show:
        return capped_each(repo, inquiries, lambda _: unknown, WHOLE_TREE_SECONDS, lambda n: show(n, len(inquiries)))


def _totals(replayed: Sequence[Replayed]) -> dict[str, Any]:
    reports = [each.report for each in replayed]
    return {
        "changes": len(replayed),
        "touching_tests": sum(each.touches_tests for each in replayed),
        "with_findings": sum(bool(report.findings) for report in reports),
        "with_notes": sum(bool(report.notes) for report in reports),
        "commented": sum(bool(report.findings) or is_called_for(report) for report in reports),
        "incomplete": sum(not report.complete for report in reports),
        "by_rule": _tally(finding.rule for report in reports for finding in report.findings),
        "notes_by_rule": _tally(note.rule for report in reports for note in report.notes),
        "fixed_by_rule": _tally(
            finding.rule
            for each in replayed
            for finding, later in zip(each.report.findings, each.later, strict=True)
            if later.fate is api.Fate.RESOLVED and not later.deleted
        ),
    }


def _tally(rules: Iterable[str]) -> dict[str, int]:
    return dict(Counter(rules).most_common())


def _print(replayed: Sequence[Replayed]) -> None:
    console = console_for(sys.stdout)
    for change, _, report, fates in replayed:
        if report.findings or not report.complete:
            console.print(Text(_named(change), style="reverse"))
            for finding, later in zip(report.findings, fates, strict=True):
                print_finding(console, finding)
                is_fixed = later.fate is api.Fate.RESOLVED
                console.print(Text(f"  {_in_hindsight(later)}\n", style="green" if is_fixed else "dim"), soft_wrap=True)
            print_unread(console, report)
    _print_notes(console, replayed)
    _print_totals(console, _totals(replayed))


def _named(change: api.MergedChange) -> str:
    return printable(f"{change.commit[:10]} {change.date} {change.title}")


def _in_hindsight(later: api.Hindsight) -> str:
    if later.since is None:
        return "Not fixed since." if later.fate is api.Fate.PRESENT else "It could not be followed."
    verbs = {api.Fate.RESOLVED: "Its file was deleted" if later.deleted else "Fixed", api.Fate.SILENCED: "Silenced"}
    when = f"{counted(later.days, 'day')} later" if later.days else "the same day"
    return f"{verbs.get(later.fate, 'Lost from sight')} {when}, by {_named(later.since)}"


def _print_notes(console: Console, replayed: Sequence[Replayed]) -> None:
    noted = [each for each in replayed if each.report.notes]
    if noted:
        console.print("Notes, which get no thread", style="bold")
        for change, _, report, _ in noted:
            console.print(Text(_named(change), style="reverse"))
            print_notes(console, report)
        console.print()


def _print_totals(console: Console, totals: dict[str, Any]) -> None:
    columns = {"Findings": totals["by_rule"], "Fixed": totals["fixed_by_rule"], "Notes": totals["notes_by_rule"]}
    table = Table(*(Column(title, justify="right") for title in columns), "Rule", box=None, pad_edge=False)
    for rule in totals["by_rule"] | totals["notes_by_rule"]:
        table.add_row(*(str(counts.get(rule, "")) for counts in columns.values()), rule)
    if table.rows:
        console.print(table)
    findings, fixed, _ = (sum(counts.values()) for counts in columns.values())
    console.print(
        f"Replayed {counted(totals['changes'], 'change')}, {totals['touching_tests']} of them to tests, benchmarks or "
        f"CI. Skipjack would have commented on {totals['commented']}."
        + (f" The project later fixed {fixed} of {counted(findings, 'finding')}." if findings else "")
        + (f" Incomplete reviews: {totals['incomplete']}." if totals["incomplete"] else ""),
        style="bold",
    )
