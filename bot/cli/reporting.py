"""What `check` and `scan` share: their flags for rules and output, and their exit status."""

import argparse
import json
import sys
from collections.abc import Sequence

from rules.checks.rule import Rule
from rules.core.errors import InputError
from rules.core.finding import Severity
from rules.engine.catalog import RULE_IDS, rule_named
from rules.engine.report import Report
from rules.repo.project import Project

CLEAN, FINDINGS, FAILED, INCOMPLETE = range(4)


def add_only(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", metavar="RULE,...", help="run just these rules, even if they are off")


def add_report_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", type=str.lower, choices=["text", "json", "sarif", "markdown"], default="text")
    parser.add_argument(
        "--fail-on",
        type=str.lower,
        choices=[severity.value for severity in Severity],
        default=Severity.MEDIUM.value,
        help="exit 1 on a finding of this severity or worse (default: medium)",
    )
    parser.add_argument("--fix", action="store_true", help="apply the suggested fixes to the working tree")
    add_only(parser)


def known_rule(name: str) -> Rule:
    rule_id = name.strip().lower().replace("_", "-")
    if rule_id not in RULE_IDS:
        from rules.engine.config_reader import nearest

        raise InputError(f"there is no rule {name!r}; {nearest(rule_id, RULE_IDS)}")
    return rule_named(rule_id)


def chosen_rules(arguments: argparse.Namespace) -> Sequence[Rule] | None:
    return [known_rule(name) for name in arguments.only.split(",")] if arguments.only else None


def show(report: Report, project: Project, arguments: argparse.Namespace) -> int:
    """Prints the report, and gives the exit status."""
    if arguments.format == "json":
        print(json.dumps(report.to_json(), indent=2))
    elif arguments.format == "sarif":
        from bot.formats.sarif import as_sarif

        print(json.dumps(as_sarif(report), indent=2))
    elif arguments.format == "markdown":
        from bot.formats.markdown import as_markdown

        print(as_markdown(report))
    elif report.complete and not (report.findings or report.suppressions or report.touched_tests):
        print("No findings.")  # the usual case, for which loading rich would take a twentieth of the run
    else:
        from bot.formats.terminal import print_report

        print_report(report, project, sys.stdout)
    if any(finding.severity.reaches(Severity(arguments.fail_on)) for finding in report.findings):
        return FINDINGS
    return CLEAN if report.complete else INCOMPLETE
