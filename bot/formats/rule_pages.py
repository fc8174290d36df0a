"""The pages of `docs/rules/`, which `skipjack rules` and `skipjack explain` print too."""

import re
from collections.abc import Mapping
from textwrap import dedent

from rules.api import FAMILIES, Example, Rule, all_rules, fence_for

TITLES = {
    "skips": "Skips",
    "verdicts": "Verdicts",
    "budgets": "Time budgets",
    "devices": "Devices and benchmarks",
    "upkeep": "Upkeep",
    "runs": "From finished CI runs",
}
_LANGUAGES = {
    "py": "python",
    "sh": "bash",
    "sbatch": "bash",
    "yml": "yaml",
    "cu": "cpp",
    "hip": "cpp",
    "md": "markdown",
}
_LINK_TO_MANUAL = re.compile(r"\[([^\[\]]+)\]\(\.\./[^()]+\)")
_HIDDEN = "If the flagged change goes on like this, nothing proves it mended, and its finding stays open."
_SEVERITIES = """\
| Severity | Meaning |
|---|---|
| high | CI is green and proves nothing, for certain. |
| medium | That happens on a plausible machine or run. |
| low | It holds today and will rot. |
| nit | Tidiness. |"""


def default_of(rule: Rule) -> str:
    return rule.severity.value if rule.earns_threads else f"{rule.severity.value}, as a note"


def index_page() -> str:
    parts = [
        "# Rules",
        "The rules look at tests, benchmarks and what CI runs, not at library code. A review reports only what the "
        "change brings in or makes worse, and one cause makes one finding.",
        _SEVERITIES,
    ]
    for family, title in TITLES.items():
        rules = [rule for rule in all_rules() if rule.id in FAMILIES[family]]
        rows = [f"| [`{r.id}`]({r.id}.md) | {default_of(r)} | {_cell(r.summary)} |" for r in rules]
        parts += [f"## {title}", "\n".join(["| Rule | Severity | Reports |", "|---|---|---|", *rows])]
    return "\n\n".join(parts) + "\n"


def _cell(summary: str) -> str:
    return f"{summary.rstrip('.')}.".replace("|", "&#124;")


def rule_page(rule: Rule) -> str:
    parts = [
        f"# {rule.id}",
        f"{rule.summary.rstrip('.')}. Severity: {default_of(rule)}.",
        _tidy(rule.explanation),
        "## When it stays quiet",
        _tidy(rule.stays_quiet),
        "## Flagged",
        *_example(rule.flagged, {}),
        "## Not flagged",
        *_example(rule.quiet, rule.flagged.base),
    ]
    if rule.hidden:
        parts += ["## Not taken for a fix", _HIDDEN, *_files("The next push writes", _written_next(rule, rule.hidden))]
    return "\n\n".join(parts) + "\n"


def outside_the_manual(markdown: str) -> str:
    """A rule's text for a place where its links to other pages would lead nowhere."""
    return _LINK_TO_MANUAL.sub(r"\1", _tidy(markdown))


def _written_next(rule: Rule, hidden: Example) -> dict[str, str]:
    before = {**rule.flagged.base, **rule.flagged.files}
    return {path: text for path, text in hidden.files.items() if text != before.get(path)}


def _tidy(text: str) -> str:
    return dedent(text).strip("\n").rstrip()


def _example(example: Example, shown: Mapping[str, str]) -> list[str]:
    parts = (
        ["In the same repository:"] if shown and example.base == shown else _files("The repository holds", example.base)
    )
    parts += _files("The base's green CI job left", {f"{job}.log": log for job, log in example.base_logs.items()})
    parts += _files("The change writes", example.files)
    parts += _files("A green CI job leaves", {f"{job}.log": log for job, log in example.logs.items()})
    return [*parts, f"The finding is at `{example.at}`."] if example.at else parts


def _files(lead: str, files: Mapping[str, str]) -> list[str]:
    parts = []
    for path, text in files.items():
        ending, fence = path.rpartition(".")[2], fence_for(text)
        language = (
            "cmake" if path.endswith("CMakeLists.txt") else _LANGUAGES.get(ending, ending if ending.isalpha() else "")
        )
        parts += [f"{lead} `{path}`:", f"{fence}{language}\n{_tidy(text)}\n{fence}"]
    return parts
