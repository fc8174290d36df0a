"""Comments that list a case which the parameters do not hold."""

import re
from collections.abc import Iterator

from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.cases import Collected
from rules.facts.claims import DURATION
from rules.facts.remarks import Remark, remarks_in
from rules.facts.sheets import Sheet, read
from rules.facts.tallies import Tally

_AMOUNT = r"\d{1,12}(?: ?[KMG](?:i?B)?\b)?"
_ROW = regex(rf"\s*(?:[-*] +)?(?:\w+ ?= ?)?({_AMOUNT}|[A-Za-z][\w.]*)(?:[ /]\w+)?\s*(?:->|→|=>|:|- |–|—|\(| {{2}})")
_ENTRY = rf"(?:[a-z]{{1,7}}\d{{1,3}}\b|{_AMOUNT})"
_RUN = regex(rf"(?<![\w.(\[=-])(?<!, )({_ENTRY}(?:(?:, ?| ?/ ?|,? and ){_ENTRY}){{2,}})(?![\w.]\w|[)\]])")
LEFT_OUT = regex(
    r"\b(skip\w*|too|omit\w*|todo|later|drop\w*|exclud\w*|remov\w*|was|were|would|e\.g|unsupported|only|disabled)\b"
    r"|(\b(not|no|never|without)|n't)\b( \w+)? "
    r"(run|test|cover|includ|probe|support|need|yet|longer|here|in\b|fit|work)",
    re.IGNORECASE,
)
_LOOKS_LISTED = regex(r"#.*(\d|->|→)")
_HEAD = regex(r"\s*(@|(async )?def |[A-Za-z_]\w*(: .*)? = [\[(])")
_WORD_RUN = regex(r"(?:\bfor|\bof|:) ((?:\w+, ){1,12}\w+,? and \w+|(?:\w+, ){2,12}\w+)(?:[.;]? *$|[.;] )")
_ANY_MORE = ("others", "more", "etc", "rest", "both", "all", "friends", "on")
Entry = tuple[Remark, str]


def stale_listings(sheet: Sheet) -> Iterator[Defect | Undecided]:
    if not sheet.path.endswith(".py"):
        yield from _above_arrays(sheet)
    elif "param" in sheet.text and _may_list(sheet):
        for test in (test for test in sheet.inventory.tests if test.place.path == sheet.path):
            for entries in _listings(_remarks_of(sheet, test)):
                if test.cases is None:
                    yield Undecided(path=sheet.path, symbol=test.symbol, reason="its parameters are unknown")
                else:
                    yield from _absent(entries, [column for column in test.columns if column.items], test.symbol)


def _may_list(sheet: Sheet) -> bool:
    """Only what stands outside the bodies of functions, or in their docstrings, can list their cases."""
    if not (_LOOKS_LISTED.search(sheet.text) or sheet.passages):
        return False
    blocks: list[list[Remark]] = []
    for remark in (each for each in remarks_in(sheet.view.project, sheet.path) if not each.trailing):
        if blocks and remark.place.line - blocks[-1][-1].place.line <= 1:
            blocks[-1].append(remark)
        else:
            blocks.append([remark])
    heads = (b for b in blocks if not b[0].is_comment or _HEAD.match(sheet.line(b[-1].place.line + 1)))
    return any(any(_listings(read(block))) for block in heads)


def _above_arrays(sheet: Sheet) -> Iterator[Defect]:
    for passage in sheet.passages:
        for entries in _listings(passage):
            for array in sheet.inventory.lists:
                is_below = array.places[0].path == sheet.path and array.places[0].line == passage[-1].place.line + 1
                if is_below and array.number and HOLE not in "".join(array.items):
                    yield from _absent(entries, [array], array.symbol)


def _remarks_of(sheet: Sheet, test: Collected) -> list[Remark]:
    """The comments above and among its decorators, its docstring, and those above the lists that they name."""
    extent = sheet.inventory.extents.get(test.symbol, test.place)
    found = sheet.comments_at(extent.line, test.place.line)
    lists = {column.places[0] for column in test.columns if not column.places[0].overlaps(extent)}
    for place in sorted(place for place in lists if place.path == sheet.path):
        found += sheet.comments_at(place.line, place.line)
    texts = (each for each in remarks_in(sheet.view.project, sheet.path) if not each.is_comment)
    return [each for each in (*found, *(each for each in texts if each.place.overlaps(extent))) if not each.trailing]


def _listings(remarks: list[Remark]) -> Iterator[list[Entry]]:
    rows = [
        (each, match[1])
        for each in remarks
        if (match := _ROW.match(each.text[:200])) and not LEFT_OUT.search(each.text)
    ]
    numbers = [row for row in rows if row[1][0].isdigit()]
    is_budget = any(DURATION.search(each.text) for each in remarks)
    bullet = r"->|→|=>|^\s*[-*] |^ {2,4}\w" if is_budget else "->|→|=>"
    words = [row for row in rows if row not in numbers and re.search(bullet, row[0].text)]
    yield from (entries for entries in (numbers, words) if len(entries) > 1)
    if is_budget:
        for remark in remarks:
            if (
                (run := _RUN.search(remark.text[:200]))
                and not LEFT_OUT.search(remark.text)
                and not re.search(r"[\[\]@]", remark.text)
            ):
                yield [(remark, amount) for amount in re.findall(_ENTRY, run[1])]
            elif (run := _WORD_RUN.search(remark.text[:200])) and not LEFT_OUT.search(remark.text):
                yield [(remark, word) for word in re.findall(r"\w+", run[1]) if word not in ("and", *_ANY_MORE)]


def _spellings(entry: str) -> set[str]:
    if not (match := re.fullmatch(r"(\d+) ?([KMG])?\w*", entry)):
        word = entry.lower().rpartition(".")[2]
        return {word, re.sub(r"^(b?)fp?(?=\d)", r"\1float", word), *(["half"] if word == "fp16" else ())}
    powers = range("KMG".index(match[2]) + 2) if match[2] else range(3)
    return {str(int(match[1]) * base**power) for base in (1024, 1000) for power in powers}


def _absent(entries: list[Entry], columns: list[Tally], symbol: str) -> Iterator[Defect]:
    held = {value.lower() for column in columns for value in column.items}
    missing = [(remark, entry) for remark, entry in entries if held.isdisjoint(_spellings(entry))]
    is_numbering = [entry for _, entry in entries] == [str(n) for n in range(1, len(entries) + 1)]
    for column in columns if missing and not is_numbering else ():
        places, name, values = column.places, next(iter(column.names), "cases"), [v.lower() for v in column.items]
        matched = sum(not _spellings(entry).isdisjoint(values) for _, entry in entries)
        if matched + len(missing) == len(entries) and matched >= max(len(missing), min(2, len(values))):
            absent = listed([code(entry) for _, entry in missing])
            yield Defect(
                place=missing[0][0].place,
                symbol=symbol,
                subject=f"listed {name}",
                severity=Severity.LOW,
                message=f"The comment lists {absent}, but {code(name)} holds only "
                f"{listed([code(each) for each in values], most=6)}, so that case never runs. "
                "Add it, or drop it from the comment?",
                gist=f"the comment lists a case that {code(name)} does not hold",
                related=(places[0].noted("the cases"),),
                blame=(*(remark.place for remark, _ in missing), *places[1:], places[0]),
                magnitude=len(missing),
            )
            return
