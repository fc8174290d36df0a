"""A shell assignment whose value nothing reads."""

import re
from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule, at_each
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.dead_values import DeadValue, dead_values_in, may_be_read_elsewhere
from rules.facts.view import View

_HARMLESS_VALUE = regex(r"""["']?(|0|1|-1|false|true|none|unknown|\(\s*\)|\$\{?\d\}?|.*\\(033|e|x1b)\[.*)["']?""", re.I)
_LABEL = regex(r"(^|_)(name|dir|root|include)$", re.IGNORECASE)
_SAMPLES = regex(r"(^|/)(examples?|recipes?|tutorials?|docs?)/")


def sites(view: View) -> Iterator[list[DeadValue] | Gap]:
    """The dead values of each variable."""
    variables = defaultdict(list)
    for found in dead_values_in(view):
        if _SAMPLES.search(found.place.path):
            continue
        if isinstance(found, Gap):
            yield found
        elif _matters(found) or _lost_its_reader(found):
            variables[found.place.path, found.symbol, found.name].append(found)
    yield from (sorted(same, key=lambda dead: dead.place) for same in variables.values())


def judge(same: list[DeadValue] | Gap, view: View) -> Iterator[Defect | Undecided]:
    if isinstance(same, Gap):
        yield Undecided(path=same.place.path, reason=same.reason)
    elif (dead := same[-1]).gaps:
        # The line is no news by itself: a script that sources a site's settings may rightly set any variable for it.
        gap = dead.gaps[0]
        yield Undecided(
            path=dead.place.path,
            symbol=dead.symbol,
            subject=dead.name,
            reason=gap.reason,
            gaps=dead.gaps,
            places=(gap.place,),
        )
    elif not may_be_read_elsewhere(view, dead):
        yield _defect(dead, same[:-1])


def _matters(dead: DeadValue) -> bool:
    """Defensive initial values, colour tables, named arguments and output that is captured to hide it do no harm."""
    if dead.replaced_at:
        return dead.replaced_by != dead.text and not _HARMLESS_VALUE.fullmatch(dead.text)
    if _HARMLESS_VALUE.fullmatch(dead.text):
        return dead.name.isupper() and dead.text.strip("\"'") == "1" and not _LABEL.search(dead.name)
    is_kept_at_hand = _LABEL.search(dead.name) or dead.text.lstrip("\"'").startswith(("http://", "https://"))
    return not (is_kept_at_hand or dead.runs_a_command or re.search(rf"\$\{{?{dead.name}\b", dead.text))


def _lost_its_reader(dead: DeadValue) -> bool:
    """An argument or a setting that had an effect before the change: callers still pass it, and it now does nothing."""
    return dead.had_a_reader and bool(re.match(rf"\"?\$\{{?(\d|{dead.name}:?[-=])", dead.text))


def _defect(dead: DeadValue, earlier: list[DeadValue]) -> Defect:
    name, later = code(dead.name), dead.replaced_at
    if later:
        what = f"This value of {name} is never used: {code(later)} replaces it before anything reads it."
        advice = "Which of the two is meant?"
    else:
        what = f"Nothing reads {name} after this line" + ("." if dead.is_local else ", and it is not exported.")
        advice = "Was it meant to reach a command, or can it go?"
        if _lost_its_reader(dead):
            advice = "It had an effect before this change. Restore its use, or remove it?"
    return Defect(
        place=dead.place,
        symbol=dead.symbol,
        subject=dead.name,
        message=f"{what} {advice}",
        gist=f"the value given to {name} is never used",
        related=(*([later.noted("replaces it")] if later else []), *(one.place.noted("likewise") for one in earlier)),
        kind="" if later else "never read",
        habit_at=2,
    )


_SCRIPT = """
    #!/bin/bash
    set -e
    MAX_JOBS=8
    python setup.py build_ext
    pytest tests
"""

RULE = Rule(
    id="dead-assignment",
    severity=Severity.LOW,
    summary="A shell assignment is dead on every path",
    explanation="""
        The variable is assigned again before anything reads it, or nothing reads it and it is not exported. Whoever
        tunes that line later changes nothing: the cap, the job count or the device list never takes effect.
        Two tests of one variable are taken to agree. The finding is at the dead line,
        even where the change that killed it lies elsewhere.

        Export the variable, use it, or remove the line.
    """,
    stays_quiet="""
Where something may read the variable: it is exported, or another script, a trap, `eval` or the rest of a CI file can
see it. And where nobody would tune the line, as with an initial `""` or `0`, a table of colours, or a script among the
examples.
""",
    flagged=Example(files={"ci/build.sh": _SCRIPT}, at="ci/build.sh:3"),
    quiet=Example(files={"ci/build.sh": _SCRIPT.replace("MAX_JOBS", "export MAX_JOBS")}),
    hidden=Example(files={"ci/build.sh": _SCRIPT.replace("python setup.py build_ext", 'eval "$BUILD"')}),
    check=at_each(sites, judge),
    yields_to=("lost-exit-status",),
)
