"""A count that someone keeps by hand, held against the things that it counts."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.legacy.budgets.figures.claims import DURATION, ELSEWHERE, is_time_name, words_of
from rules.legacy.budgets.figures.remarks import timed_passages
from rules.legacy.budgets.figures.timed_lines import timed_lines
from rules.legacy.programs.pytest_run import file_launches
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

CASE_NOUNS = frozenset({"case", "test", "launch", "run", "param", "parametrization", "combo", "combination", "variant"})
_COUNTING = frozenset({"num", "n", "nb", "count", "cnt", "total", "number", "of", "expected"})
_COLLECTING = frozenset({"all", "list", "name", "to", "run", "table", "array", "set"})
_NO_CASES = frozenset(
    {"retry", "try", "attempt", "gpu", "rank", "node", "worker", "job", "iter", "iteration", "step", "epoch", "proc"}
    | {"process", "thread", "core", "device", "card", "repeat", "max", "min", "limit", "per"}
)
_IN_PROSE = regex(r"(?<![\w.,-])(\d{1,5})(?: (?:[a-z-]+ )??([a-z]{3,}s)\b|(?= ?[x×*] ?~?\d))", re.IGNORECASE)
_BUDGETED = regex(
    r"(?<![\w.])(\d{1,5}) (?:[a-z-]+ )?([a-z]{3,}s)\b(?= ?[x×*] ?~?\d| (?:at|of) ~?\d|,? .{0,20}\beach\b)", re.I
)


class Count(Struct, frozen=True):
    name: str
    number: int
    place: Place
    """Its literal."""
    symbol: str = ""
    use: Place | None = None
    """The arithmetic that makes a timeout of it."""
    in_comment: bool = False


class Tally(Struct, frozen=True):
    """How many there really are. None where that is unknown."""

    number: int | None
    statement: str
    places: tuple[Place, ...]
    evidence: str | None = None
    is_cases: bool = False


Fallback = Callable[[Count], list[Tally]]
"""What a count stands for where its name does not tell."""


def singular(word: str) -> str:
    return re.sub(r"(?<=ch|sh|ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", word))


def counted_nouns(name: str) -> list[str]:
    """What a variable of this name counts, such as ["model"] for `NUM_MODELS`; nothing if it is no count of work."""
    words = words_of(name)
    nouns = [singular(word) for word in words if word not in _COUNTING]
    if words in (["n"], ["num"], ["count"]):
        return ["share"]  # it names nothing, so only its use can tell
    is_count = len(nouns) < len(words) or (bool(words) and nouns[-1] != words[-1])
    return nouns if is_count and not is_time_name(name) and _NO_CASES.isdisjoint(nouns) else []


def counts_in_prose(text: str) -> Iterator[tuple[int, str]]:
    """Each count of work with its noun, which a bare factor lacks."""
    for match in _IN_PROSE.finditer(text[:400]) if not ELSEWHERE.search(text) else ():
        noun = (match[2] or "").lower()
        is_work = singular(noun) not in _NO_CASES or noun in ("attempts", "tries")
        if is_work and int(match[1]) > 1 and not DURATION.match(text, match.start()):
            yield int(match[1]), noun


def stated_counts(project: Project, path: str) -> Iterator[Count]:
    """The counts that prose multiplies by a time, or that it gives for a bare factor of a limit."""
    uses = {remark: timed for timed in timed_lines(project, path) for remark in timed.remarks}
    remarks = {each.place: each for passage in (*timed_passages(project, path), uses) for each in passage}
    for remark in (each for each in remarks.values() if not ELSEWHERE.search(each.text)):
        use = uses[remark].place if remark in uses else None
        found = [(int(match[1]), match[2]) for match in _BUDGETED.finditer(remark.text)]
        if use:
            line = project.lines(path)[use.line - 1].partition(" #")[0]
            factors = [int(a or b) for a, b in re.findall(r"[*/] ?(\d{1,5})\b|\b(\d{1,5}) ?\*", line)]
            found += [(number, noun) for number, noun in counts_in_prose(remark.text) if noun and number in factors]
        if use or DURATION.search(remark.text):
            yield from (Count(noun, n, remark.place, use=use, in_comment=True) for n, noun in dict.fromkeys(found))


def listed_tally(holder: str, items: Sequence[Value[str]] | None, place: Place) -> Tally:
    if items is None or any(item.data == HOLE for item in items):
        return Tally(None, "", ())
    places = merged((place,), *(item.origins[:1] for item in items))
    return Tally(len(items), f"{holder} has {counted(len(items), 'entry', 'entries')}", places)


def is_collection_of(name: str, nouns: Sequence[str]) -> bool:
    own = [word for word in map(singular, words_of(name)) if word not in _COLLECTING]
    return bool(own) and own[-1] == nouns[-1] and (set(own) <= set(nouns) or set(nouns) <= set(own))


def case_tallies(project: Project, path: str, nouns: Sequence[str], test: Test | None = None) -> list[Tally]:
    """Each thing that "cases" or "launches" may mean in a test file, likeliest first."""
    tests = tests_in(project, path)
    if not tests:
        return []
    tallies = [_cases([test], code(test.name))] if test and test.axes else []
    tallies.append(_cases(tests, code(path)))
    if nouns[-1] in ("launch", "run") and (launches := _launches(project, path)):
        tallies.insert(0, launches)
    if nouns[-1] == "test":
        tallies.append(
            Tally(len(tests), f"{code(path)} has {counted(len(tests), 'test')}", (tests[0].place,), is_cases=True)
        )
    return tallies


def _case_places(tests: Sequence[Test]) -> tuple[Place, ...]:
    axes = [axis for test in tests for axis in test.axes]
    return merged((axis.place for axis in axes), (test.place for test in tests), *(axis.origins for axis in axes))


def _cases(tests: Sequence[Test], holder: str) -> Tally:
    counts = [test.case_count.data for test in tests if test.case_count]
    if len(counts) < len(tests):
        return Tally(None, "", ())
    products = [" × ".join(str(len(axis.rows or ())) for axis in test.axes) for test in tests]
    rows = [
        f"{test.name}: {f'{product} = ' if len(test.axes) > 1 else ''}{count}"
        for test, product, count in zip(tests, products, counts, strict=True)
    ]
    evidence = "\n".join(rows) if 1 < len(rows) <= 10 or ("×" in products[0] and len(rows) == 1) else None
    return Tally(
        sum(counts), f"{holder} has {counted(sum(counts), 'case')}", _case_places(tests), evidence, is_cases=True
    )


def _launches(project: Project, path: str) -> Tally | None:
    tests = [node for node in file_launches(project, path).node.children if node.kind is Kind.TEST]
    # Where some commands start ranks, the others are probes and set-up.
    only_ranks = any(node.multi_rank for test in tests for node, _ in test.walk())
    counts = [_commands(node, only_ranks=only_ranks) for node in tests]
    if not any(counts) or None in counts:
        return None
    total = sum(filter(None, counts))
    cases = _cases(tests_in(project, path), "")
    statement = f"{code(path)} makes {counted(total, 'launch', 'launches')}"
    return Tally(total, statement, cases.places, cases.evidence if cases.number == total else None, is_cases=True)


def _commands(node: Node, *, only_ranks: bool) -> int | None:
    if node.kind is Kind.COMMAND:
        inner: list[int | None] = [not only_ranks or any(each.multi_rank for each, _ in node.walk())]
    else:
        inner = [_commands(child, only_ranks=only_ranks) for child in node.children]
    return None if node.times is None or None in inner else node.times.data * sum(filter(None, inner))


def judge(project: Project, count: Count, tallies: Sequence[Tally], harm: str = "") -> Iterator[Defect | Undecided]:
    if not tallies:
        return
    right = next((tally for tally in tallies if tally.number == count.number), None)
    if right is None and any(tally.number is None for tally in tallies):
        yield Undecided(path=count.place.path, symbol=count.symbol, reason="what it counts is unknown")
    elif right is None:
        yield _wrong(project, count, tallies[0], harm)
    elif right.is_cases and not count.in_comment and right.places[0].path != count.place.path:
        yield _far_away(count, right)


def _related(count: Count, tally: Tally) -> tuple[Place, ...]:
    use = (count.use.noted("the timeout that depends on it"),) if count.use else ()
    return (*(place.noted("what it counts") for place in sorted(tally.places[:3])), *use)


def _wrong(project: Project, count: Count, tally: Tally, harm: str) -> Defect:
    line = project.lines(count.place.path)[count.place.line - 1]
    figures = list(re.finditer(rf"(?<![\w.]){count.number}(?![\w.])", line))
    fix: tuple[Edit, ...] = ()
    if figures and not count.in_comment and len(figures) == 1:
        text = f"{line[: figures[0].start()]}{tally.number}{line[figures[0].end() :]}\n"
        fix = (Edit(count.place.path, count.place.line, count.place.line, text),)
    if count.in_comment:
        message = f"This budgets for {count.number} {count.name}, but {tally.statement}. Is the limit still right?"
    else:
        harm = harm or f"The timeout{f' at {code(count.use)}' if count.use else ''} is worked out from the wrong figure"
        message = (
            f"{code(count.name)} is {count.number}, but {tally.statement}. {harm}. Correct it, or better, derive it?"
        )
    return Defect(
        place=count.place,
        symbol=count.symbol,
        subject=count.name,
        severity=Severity.LOW if count.in_comment else Severity.MEDIUM,
        message=message,
        gist=f"{code(count.name)} is {count.number} where there are {tally.number}",
        evidence=tally.evidence,
        related=_related(count, tally),
        blame=tally.places,
        magnitude=abs((tally.number or 0) - count.number),
        fix=fix,
    )


def _far_away(count: Count, tally: Tally) -> Defect:
    return Defect(
        place=count.place,
        symbol=count.symbol,
        subject=count.name,
        severity=Severity.LOW,
        message=f"{code(count.name)} is a hand-kept {count.number}, and {tally.statement} today. "
        "Whoever adds one there will not see this line, and the timeout that it feeds goes stale. "
        "Derive it, or keep it beside the cases?",
        gist=f"{code(count.name)} is kept by hand, away from the cases that it counts",
        evidence=tally.evidence,
        related=_related(count, tally),
    )
