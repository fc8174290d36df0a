"""Parsed text that goes into timeout arithmetic unchecked."""

import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.budgets.python_inputs import unchecked_counts
from rules.legacy.launch.shell_sources import blocks_in, scripts_affected
from rules.legacy.launch.survey import Survey, survey, what_if
from rules.legacy.python.module import load
from rules.model.shell.files import is_bash
from rules.model.shell.record import Assignment, Branch, Calculation, Output, Run
from rules.model.shell.run import Inline
from rules.repo.project import Project
from rules.syntax.shell import tree as sh

_PARSERS = ("sed", "grep", "egrep", "awk", "cut", "jq", "yq")
_ARITHMETIC = regex(r"\$\(\(|\blet |\(\( *\w+ *[-+*/]?=")
_COUNTERS = ("wc", "tr", "tail", "head")
_SCRAPES = regex(r"stdout|getoutput|popen|\bre\.")
_ONLY_TESTS = ("", "[", "test", ":", "true", "local", "export", "declare", "readonly")


def check(view: View) -> Iterator[Defect | Undecided]:
    project = view.project
    scripts = [path for path in scripts_affected(view) if _ARITHMETIC.search(project.text(path) or "")]
    sources: list[str | Inline] = [*scripts, *(block for block, _ in blocks_in(view, _ARITHMETIC))]
    for source in sources:
        if seen := survey(project, source):
            yield from _examine(project, source, seen)
    for path in view.harness_files(".py"):
        text = project.text(path, needed=False) or ""
        if "timeout" in text.lower() and _SCRAPES.search(text) and (module := load(project, path)):
            yield from unchecked_counts(module)


def _examine(project: Project, source: str | Inline, seen: Survey) -> Iterator[Defect | Undecided]:
    if seen.unsure:
        yield Undecided(path=seen.node.place.path, reason=seen.unsure)
    tried = set()
    for calculation in (each for each in seen.calculations if each.feeds_timeout):
        runs = [run for run in seen.record.runs if run.output in calculation.marks]
        is_counted = any(run.name in _COUNTERS for run in runs)
        for parser in [*filter(_is_parser, runs)] or [run for run in runs[:1] if is_counted]:
            assignment = next((each for each in seen.assignments if parser.output in each.marks), None)
            place = assignment.place if assignment else calculation.place
            if place in tried:
                continue
            tried.add(place)
            if not _is_checked(seen, parser.output) and (empty := _when_empty(project, source, parser, calculation)):
                yield _defect(project, parser, assignment, empty)


def _is_parser(run: Run) -> bool:
    return run.name in _PARSERS or run.name == "python"


def _is_checked(seen: Survey, output: Output) -> bool:
    """Whether anything tests the value and then does more than pick another in silence."""
    tests = (branch for branch in seen.record.branches if {output, output.run} & branch.status.marks)
    return any(map(_acts, tests))


def _acts(branch: Branch) -> bool:
    if isinstance(branch.syntax, sh.If):
        arms = [branch.syntax.then, branch.syntax.otherwise]
    elif isinstance(branch.syntax, sh.AndOr):
        arms = [branch.syntax.right]
    else:
        return True
    commands = (node for arm in arms if arm for node in sh.walk(arm) if isinstance(node, sh.Simple))
    return any(command.program not in _ONLY_TESTS and not _prints_fallback(command) for command in commands)


def _prints_fallback(command: sh.Simple) -> bool:
    last = command.words[-1]
    return command.program == "echo" and isinstance(last, sh.Phrase) and last.text.strip("\"'").isdigit()


def _when_empty(project: Project, source: str | Inline, parser: Run, calculation: Calculation) -> Calculation | None:
    """The calculation when the parser finds nothing; None if the script stops before the limit is used."""
    is_query = parser.name in ("jq", "yq")
    fails = re.search(r" -\w*e|\blength\b", parser.line) if is_query else parser.name not in ("sed", "awk", "cut")

    def finds_nothing(run: Run) -> int | None:
        return int(bool(fails)) if (run.place, run.name) == (parser.place, parser.name) else None

    seen = what_if(project, source, finds_nothing)
    again = (each for each in seen.calculations if each.place == calculation.place) if seen else ()
    return next((each for each in again if each.feeds_timeout and seen and each.marks & seen.broken), None)


def _defect(project: Project, parser: Run, assignment: Assignment | None, empty: Calculation) -> Defect:
    place = assignment.place if assignment else empty.place
    name = code(assignment.name) if assignment else "the value"
    if empty.is_error:
        outcome = "fails, and bash drops the rest of that command and carries on"
    elif empty.result:
        outcome = f"quietly comes to {empty.result.data}"
    else:
        outcome = "quietly goes on without it"
    return Defect(
        place=place,
        symbol=parser.symbol,
        subject=assignment.name if assignment else parser.name,
        message=f"Nothing checks {name}, which is parsed from the output of {code(parser.name)}. If that is empty, "
        f"the timeout arithmetic at {code(empty.place)} {outcome}. Stop unless it is a positive number?",
        gist=f"{name} feeds a timeout unchecked",
        related=(empty.place.noted("the timeout is worked out here"),),
        blame=(empty.place,),
        fix=_validation(project, assignment) if assignment else (),
    )


def _validation(project: Project, assignment: Assignment) -> tuple[Edit, ...]:
    place, name = assignment.place, assignment.name
    lines = project.lines(place.path)[place.line - 1 : place.end_line]
    start = re.match(rf"(\s*)(local |export |readonly )?{name}=\"?(\$\((?!\()|`)", lines[0])
    if not start or not re.search(r"[)`]\"?\s*$", lines[-1]) or not is_bash(project.text(place.path) or ""):
        return ()
    guard = f'[[ "${{{name}}}" =~ ^[1-9][0-9]*$ ]] || {{ echo "{name} is not a positive number" >&2; exit 1; }}'
    return (Edit(place.path, place.line, place.end_line, "\n".join([*lines, start[1] + guard, ""])),)


_SCRIPT = """
    #!/bin/bash
    set -euo pipefail
    cases=$(sed -n 's/^CASES = //p' tests/test_ring.py){check}
    timeout $((cases * 120 + 60)) pytest tests/test_ring.py
"""

RULE = Rule(
    id="unchecked-budget-input",
    severity=Severity.LOW,
    summary="Parsed output that may be empty flows into timeout arithmetic with no check",
    explanation="""
        A script scrapes a number with `sed`, `grep`, `awk`, `cut`, `jq`, `yq` or a line of Python, and works out a
        timeout from it. On the day that the text changes shape the number is empty, bash reads it as 0, and the limit
        is wrong without a word. A silent fallback, such as `n > 0 ? n : 1` or `${n:-1}`, hides the same mistake.

        Stop the script unless the value is a number.
    """,
    stays_quiet="""
        - The value is tested, and a bad one stops the script or is reported.
        - Finding nothing already stops the script, as `n=$(grep ...)` does under `set -e`, or as `${n:?}` does.
        - Arithmetic that feeds no time limit.
        - Python that raises on empty text, as `int("")` does. It is reported where it counts the output of a command
          whose status nobody reads, or falls back when a pattern does not match.
    """,
    flagged=Example(files={"ci/ring.sh": _SCRIPT.replace("{check}", "")}, at="ci/ring.sh:3"),
    quiet=Example(files={"ci/ring.sh": _SCRIPT.replace("{check}", '\n    [[ "$cases" =~ ^[0-9]+$ ]] || exit 1')}),
    check=check,
)
