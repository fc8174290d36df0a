"""What a program prints when it has not passed."""

import re
from enum import StrEnum

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE


class Topic(StrEnum):
    SKIP = "skip"
    MISMATCH = "mismatch"
    NO_CASE = "no-case"


class Notice(Struct, frozen=True):
    topic: Topic
    text: str
    marker: str
    """The part of the text to look for in the program's output."""
    place: Place
    outright: bool = True
    """It says "skip" or "fail" in so many words, as "needs two GPUs" does not."""


class FalsePass(Struct, frozen=True):
    """A program exits 0 after this notice."""

    notice: Notice
    exit: Place | None = None
    known_as: str = ""
    """For a program that is known by its name and not by its source: what it does, as a clause."""


_SKIP = regex(r"(?<![\w/.-])(skip(ped|ping)?|waiv(ed|ing))(?![\w=/]|[.-]\w)", re.I)
_NO_CASE = regex(r"\b(no (tests?|cases?|test cases?)\b|nothing to (run|test|check))", re.I)
_LACK = regex(
    r"\b(not (supported|available)|unsupported|does(n't| not) support|no (\w+ ){0,2}(gpu|device)s?\b"
    r"|(requires?|needs?) (at least|>=|two|\d)|not enough (gpu|device)s)",
    re.I,
)
_MISMATCH = regex(
    r"(?<![\w-])(FAIL(ED|URE)?\b(?! (to|TO)\b)|(?i:(?<!version )(?<!abi )mismatch(es|ed)?\b"
    r"|incorrect (result|value|output)"
    r"|wrong (value|result|answer|output|element)|(test|case|verification|validation|comparison|check)s? failed"
    r"|(result|output|value)s? (differs?|do(es)?(n't| not) match)|had (\w+ )?errors"
    r"|%l*[du] errors\b|^\W*errors ?[:=] *%l*[du]))"
)
_NOT_A_NOTICE = regex(r"(^|[\s\[,])--?[a-z]|\busage\b|\bexpected(ly)? (to )?fail|\bas expected|\bretry", re.I)
_TALLY = regex(rf"(%\w+|{HOLE}|\{{\}}|\d) (\w+ )?skipped|skipped( \w+)? ?[:=] *(%\w*[dui]|{HOLE}$|\d)|\bpassed\b", re.I)
_ASIDE = regex(r"\((?:[^()\s]+ ){4}[^()]*\)")
_DENIAL = regex(r"\b(no|0|without|zero) (\w+ )?(mismatch|wrong|incorrect|fail|test|case)|: 0\b", re.I)


def notice_in(text: str, place: Place, skip_patterns: tuple[str, ...] = ()) -> Notice | None:
    """What this printed text tells, if it tells of a skip, a wrong result or an empty run."""
    text = " ".join(text[:400].split())
    for pattern in skip_patterns:
        if pattern.strip() and " ".join(pattern.split()) in text:
            return Notice(Topic.SKIP, text, pattern, place)
    if _NOT_A_NOTICE.search(text):
        return None
    if (match := _SKIP.search(text)) and not _TALLY.search(text):
        return Notice(Topic.SKIP, text, match[0], place)
    if (match := _MISMATCH.search(_ASIDE.sub("", text))) and not _DENIAL.search(text):
        return Notice(Topic.MISMATCH, text, match[0], place)
    for topic, wording in ((Topic.NO_CASE, _NO_CASE), (Topic.SKIP, _LACK)):
        if (match := wording.search(text)) and "fail" not in text.lower():
            return Notice(topic, text, match[0], place, outright=False)
    return None
