"""What a comment, a message or a document says about time."""

import math
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.prose import figure
from rules.core.regex import regex
from rules.facts.remarks import Remark
from rules.facts.time_names import UNIT, unit_seconds, words_of

_NUMBER = r"\d{1,3}(?:,\d{3})+|\d{1,9}(?:\.\d{1,4})?"
_ONE = rf"({_NUMBER})[ -]?({UNIT})(?![a-z_/])"
DURATION = regex(rf"(?<![\w.:#]){_ONE}(?: ?{_ONE})?", re.IGNORECASE)
_TERM = rf"(?:{_NUMBER})%?(?: ?[a-z][a-z_/-]{{0,20}}){{0,5}}?"
_SUM = regex(
    rf"(?<![\w.(])({_TERM}(?: ?[x×*+] ?{_TERM}){{1,9}})"
    rf"(?: ?[=≈] ?~?({_NUMBER}) ?({UNIT})?(?![\w/%]| ?[x×*+] ?\d)|\s*(?=$|[,;.(]))",
    re.IGNORECASE,
)
_CLAUSE_END = regex(r"[;()\[\]]|[,.:](?:\s|$)|\s[-–—]+\s|\s[=-]>\s")
_PAST_OR_MEASURED = regex(
    r"\b(was|were|previous\w*|former\w*|old|original\w*|used to|from|instead|took|takes?|taking|measured|observed|seen"
    r"|typical\w*|usual\w*|normal\w*|average|every|e\.g)\b",
    re.IGNORECASE,
)
ELSEWHERE = regex(rf"{_PAST_OR_MEASURED.pattern}|\b(not|than|least|needs?)\b", re.IGNORECASE)
_ONE_TO_TWELVE = "one two three four five six seven eight nine ten eleven twelve"
_SPELLED = {
    **dict(zip(_ONE_TO_TWELVE.split(), range(1, 13), strict=True)),
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "forty": 40,
    "forty-five": 45,
    "sixty": 60,
    "ninety": 90,
}
_IN_WORDS = regex(
    rf"(?<![\w-])({'|'.join(_SPELLED)})(?=[ -](?:second|minute|min|hour)s?\b(?! and)| [a-z]{{3,}}s\b)", re.IGNORECASE
)
_MARGIN = regex(r"\+|\b(plus|margin|headroom|slack|buffer|extra|overhead|spare|grace)\b", re.IGNORECASE)
_LIMITING = """
    timeout timeouts time limit cap capped allow allows allowed wait sleep give gives gets kill killed abort budget
    deadline max maximum most ceiling watchdog
"""
_FILLING = """
    a an the to up at of in is it its out after about around roughly approx let s us let's we will set each total
    overall hard wall clock default defaults for seconds minutes test tests job run step i.e now suite launch case
    whole entire full this one hung stuck generous plenty enough should be may has every
"""
LIMIT_WORDS = frozenset(_LIMITING.split())
_FILLER = LIMIT_WORDS | frozenset(_FILLING.split())
_TAIL = regex(r"\b(per|for|each|to|before|so|because|since|on|until|when|if|in|as)\b.*", re.IGNORECASE)
_ROUGHLY = regex(r"(~ ?|≈ ?|\b(about|around|roughly|under|approx\w*\.?) )?(\d{1,4} ?[-–] ?)?$")
_NO_RUN_TIME = regex(r"(?i)time[sd]?.?out|limit|\bcap|\bwas\b|used to|\bper\b|\beach\b|every|(longer|slower) than")


class Claim(Struct, frozen=True):
    """A duration that a remark gives for the code beside it."""

    remark: Remark
    text: str
    seconds: float
    per_item: bool = False
    """It may be one share of the value."""
    lower_bound: bool = False
    """The remark speaks of a margin on top."""


class Sum(Struct, frozen=True):
    remark: Remark
    text: str
    total: float
    has_unit: bool
    """`total` is in seconds; otherwise in whatever the code counts in."""
    stated: str | None
    stated_totals: tuple[float, ...]
    """Each way to read what stands after its equals sign."""

    def adds_up(self, tolerance: float) -> bool:
        return not self.stated or any(agrees(stated, self.total, tolerance) for stated in self.stated_totals)

    @property
    def shown(self) -> str:
        minutes = f" ({figure(self.total / 60)} min)" if self.total % 60 == 0 else ""
        return f"{figure(self.total)} s{minutes}" if self.has_unit else figure(self.total)


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def seconds_of(match: re.Match[str]) -> float:
    return sum(_number(match[n]) * unit_seconds(match[n + 1]) for n in (1, 3) if match[n])


def agrees(stated: float, actual: float, tolerance: float) -> bool:
    return abs(stated - actual) <= tolerance * max(stated, actual)


def in_digits(text: str) -> str:
    """The text, with figures for the durations and counts that it spells out."""
    text = re.sub(r"(?i)\bhalf an hour\b", "30 minutes", text)
    text = re.sub(r"(?i)\ban hour\b(?! and)", "1 hour", text)
    return _IN_WORDS.sub(lambda match: str(_SPELLED[match[1].lower()]), text)


def present_durations(text: str, *, loosely: bool = False) -> Iterator[tuple[re.Match[str], str]]:
    """The durations that are neither history nor measurements, each with its clause."""
    for clause in _CLAUSE_END.split(text[:400]):
        if not (_PAST_OR_MEASURED if loosely else ELSEWHERE).search(clause):
            yield from ((match, clause) for match in DURATION.finditer(clause))


def run_times_in(text: str) -> list[str]:
    """Each duration as it is written; empty where it is a limit, a share or history, and not how long a run takes."""
    text = in_digits(text[:400])
    matches = (match for match in DURATION.finditer(text) if seconds_of(match) >= 1 and match[2] != "M")
    said = (f"{lead[0] if (lead := _ROUGHLY.search(text[: each.start()])) else ''}{each[0]}" for each in matches)
    return ["" if _NO_RUN_TIME.search(text) else each for each in said]


def claims_in(remark: Remark, name: str) -> Iterator[Claim]:
    """The durations that can only be meant for the value called `name`: their clause says nothing else."""
    own_words = set(words_of(name))
    for match, clause in present_durations(remark.text):
        before, after = clause[: match.start()], clause[match.end() :]
        if re.search(r"[\d<>]", before + after) or re.search(
            r"defaults? (is|are|of)|the default", before, re.IGNORECASE
        ):
            continue
        aside = re.search(rf"([^.;()]*)\([ ~]*{re.escape(match[0])} *\)", remark.text[:400])
        subject = set(re.findall(r"[a-z]+", aside[1].lower())) - _FILLER if aside else set()
        if len(subject) > 1 and not subject & (LIMIT_WORDS | own_words):
            continue  # in brackets, it is about the words before it
        words = set(re.findall(r"[a-z][a-z'.]*", f"{before} {_TAIL.sub('', after)}".lower()))
        bare = remark.text.strip(" ~").startswith(match[0])
        if len(words - _FILLER - own_words) > (1 if words & LIMIT_WORDS and words & own_words else 0):
            continue
        if remark.trailing or bare or words & LIMIT_WORDS:
            share = re.search(r"\b(?:per|each)\b ?(\w*)", clause, re.IGNORECASE)
            per_item = share is not None and not {"per", share[1].lower()} & own_words
            per_item = per_item and not (name == "--timeout" and "per test" in clause)
            yield Claim(remark, match[0], seconds_of(match), per_item, bool(_MARGIN.search(remark.text)))


def sums_in(remark: Remark) -> Iterator[Sum]:
    for match in _SUM.finditer(remark.text[:200]):
        rest = remark.text[: match.start()]
        if ELSEWHERE.search(rest + match[0]) or re.search(r"[-+*/x×)] ?~?$|\bper\b.*\bper\b", rest):
            continue
        total, units = _total(match[1])
        if total is None:
            continue
        stated: tuple[float, ...] = ()
        if match[2] and match[3]:
            stated = tuple(
                _number(match[2]) * unit_seconds(match[3]) / unit
                for unit in ((1,) if units else (0.001, 1.0, 60.0, 3600.0, 86400.0))
            )
        elif match[2]:
            stated = tuple(_number(match[2]) * unit for unit in (1, *units))
        result = remark.text[match.start(2) : match.end()] if match[2] else None
        yield Sum(remark, match[1].strip(), total, bool(units), result, stated)


def _total(expression: str) -> tuple[float | None, list[float]]:
    """The value of a sum of products, and the units in it. A term with no unit takes that of the term before."""
    total, units = 0.0, list[float]()
    for term in expression.split("+"):
        factors = re.findall(rf"({_NUMBER})(%?) ?(?:({UNIT})(?![a-z_]))?", term, re.IGNORECASE)
        given = [unit_seconds(unit) for _, _, unit in factors if unit]
        product = math.prod(_number(amount) for amount, _, _ in factors)
        if len(given) > 1 or (given and total and not units):
            return None, []
        units += given
        total += total * product / 100 if factors[0][1] else product * (units[-1] if units else 1)
    return total, units
