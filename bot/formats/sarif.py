"""A report as SARIF 2.1.0."""

import os
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from bot.formats.rule_pages import outside_the_manual
from rules.api import Finding, Place, Report, Rule, Severity, rule_named

_LEVELS = {Severity.HIGH: "error", Severity.MEDIUM: "warning", Severity.LOW: "note", Severity.NIT: "note"}
Json = dict[str, Any]


def as_sarif(report: Report) -> Json:
    errors = [f"{file.path} was not read: {file.reason}" for file in report.unread]
    errors += [f"{crash.rule} crashed: {crash.error}" for crash in report.errors]
    gaps = [
        {"level": "note", "message": _message(f"Not checked: {gap.reason}"), "locations": [_location(gap.place)]}
        for gap in report.gaps
    ]
    driver = {"name": "Skipjack", "version": version("skipjack"), "rules": [_rule(rule_named(r)) for r in report.rules]}
    invocation = {
        "executionSuccessful": report.complete,
        "toolExecutionNotifications": [{"level": "error", "message": _message(each)} for each in errors] + gaps,
        "toolConfigurationNotifications": [
            {"message": _message(str(each))} for each in (*report.added_config_problems, *report.config_problems)
        ],
    }
    results = [_result(finding, report.rules.index(finding.rule)) for finding in report.findings]
    as_note = {"level": "note", "properties": {"tier": "note"}}
    results += [_result(note, report.rules.index(note.rule)) | as_note for note in report.notes]
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
    }


def _rule(rule: Rule) -> Json:
    explanation = outside_the_manual(rule.explanation)
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "help": {"text": explanation, "markdown": explanation},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
    }


def _message(text: str) -> Json:
    """In SARIF, brackets make links and braces make placeholders."""
    return {"text": text.translate({ord("["): "\\[", ord("]"): "\\]", ord("{"): "{{", ord("}"): "}}"})}


def _artifact(path: str) -> Json:
    return {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}


def _location(place: Place) -> Json:
    region = {"startLine": place.line, "endLine": place.end_line}
    return {"physicalLocation": {"artifactLocation": _artifact(place.path), "region": region}}


def _result(finding: Finding, rule_index: int) -> Json:
    result = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[finding.severity],
        "message": _message("\n\n".join(filter(None, (finding.message, finding.evidence)))),
        "locations": [_location(finding.place)],
        "relatedLocations": [
            {"id": number, **_location(place), "message": _message(place.note or "related")}
            for number, place in enumerate(finding.related, 1)
        ],
        "partialFingerprints": {"skipjack/v1": finding.fingerprint},
    }
    if edit := finding.suggestion:
        whole_lines = {"startLine": edit.line, "startColumn": 1, "endLine": edit.end_line + 1, "endColumn": 1}
        replacement = {"deletedRegion": whole_lines, "insertedContent": {"text": edit.text}}
        change = {"artifactLocation": _artifact(edit.path), "replacements": [replacement]}
        result["fixes"] = [{"artifactChanges": [change]}]
    return result
