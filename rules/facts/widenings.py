"""The bounds that a change moves: each check of the head is set beside the same check of the base, case by case."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core import roles
from rules.core.finding import Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.affected import users_of
from rules.facts.bounds import Bound, expected_size
from rules.facts.named_bounds import rewritten_fraction, widened_by_name
from rules.facts.side_by_side import Check, SideBySide, Surroundings
from rules.facts.view import Change
from rules.model.python.dtypes import BYTES
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name

_SIGNS = regex(
    r"(?i)\d*\.\d+|\de-\d+|\w*tol(?!ist)[^,)\n]*|close\(|approx\(|[<>]=? .*|(?:assert(?:almost|less|greater)|decimal).*"
)
_STEPS_OF_REVIEW = 12_000
_MAX_USERS = 3
_REWRITTEN = 4
_EVEN = 1 + 1e-9


class Widening(Struct, frozen=True, kw_only=True):
    symbol: str = ""
    place: Place
    label: str
    """What its line calls it. Empty for a bare number in a comparison."""
    measure: str
    """The parameter that takes it, or what it is compared with."""
    sign: int
    old: float
    new: float
    condition: str = ""
    """The new branch in which it holds."""
    is_multiple: bool = False
    """Of an unknown value, which used to be the bound."""
    others: tuple[tuple[str, float, float], ...] = ()
    """The other tolerances of its check, before and after."""
    was_default: bool = False
    check: Place | None = None
    expected: float | None = None
    """The size of the value that the tolerance lies around."""
    has_new_subject: bool = False
    """The test now runs in a narrower type than any that it had, or several of its other statements are replaced."""


def widenings_in(change: Change, paths: Iterable[str]) -> Iterator[Widening | Undecided]:
    """A setting that reaches no check of a play, as when only a base class or a plugin reads it, goes by its name."""
    steps = 0
    for edited in paths:
        followed: set[Place] = set()
        users = edited.endswith(".py") and not roles.is_test_module(edited)
        lines = _telling_lines(change, edited) if edited.endswith(".py") else ((), ())
        played = [edited, *change.head.derived(users_of, edited)[: _MAX_USERS if users else 0]] if any(lines) else []
        for path in (path for path in played if path not in change.diff.added):
            if steps > _STEPS_OF_REVIEW:
                gap = Gap(Place.at(edited, 1), "too much to follow: its tolerances are read by name only")
                yield Undecided(path=path, reason=gap.reason, gaps=(gap,), places=lines[1])
            elif change.head.parsed(path, Source, needed=path == edited):
                sides = SideBySide(change, path, *lines)
                steps += sides.steps
                followed.update(origin for check in sides.checks for bound in check.bounds for origin in bound.origins)
                yield from (found for then, now in sides.pairs for found in _compared(change, then, now))
                if sides.gaps:
                    yield Undecided(path=path, reason="a check cannot be followed", gaps=sides.gaps)
        for place, name, sign, old, new in widened_by_name(change, edited):
            # In Python, a bare `tol` is mostly a solver's.
            if not any(map(place.overlaps, followed)) and not (name == "tol" and edited.endswith(".py")):
                yield Widening(place=place, label=name, measure=name, sign=sign, old=old, new=new)


def _telling_lines(change: Change, path: str) -> tuple[tuple[Place, ...], tuple[Place, ...]]:
    """The edits that may move a bound, in the base and in the head. Most change no figure and name no tolerance."""
    old_path = change.diff.base_path(path)
    before, after = change.base.lines(old_path), change.head.lines(path)
    found: tuple[list[Place], list[Place]] = [], []
    for edit in change.diff.replacements(path):
        old, new = (
            "\n".join(lines[at.start - 1 : at.stop - 1]) for lines, at in ((before, edit.old), (after, edit.new))
        )
        if _SIGNS.findall(old) != _SIGNS.findall(new) and ((old and new) or "tol" in f"{old}{new}".lower()):
            found[0].extend([Place(old_path, edit.old.start, edit.old.stop - 1)] if old else [])
            found[1].extend([Place(path, edit.new.start, edit.new.stop - 1)] if new else [])
    return tuple(found[0]), tuple(found[1])


def _compared(change: Change, then: Check, now: Check) -> Iterator[Widening | Undecided]:
    before, after = _by_role(then), _by_role(now)
    for (name, sign, unit), bounds in after.items():
        old_numbers = {bound.number for bound in before.get((name, sign, unit), ())}
        is_veiled = unit and not old_numbers and (name, sign, "") in before.keys() - after.keys()
        if is_veiled and (gaps := tuple(gap for gap in bounds[0].gaps if _is_new(change, gap))):
            yield Undecided(path=gaps[0].place.path, reason="the bound is not known", gaps=gaps)
        gone = sorted(old_numbers - {bound.number for bound in bounds})
        came = {bound.number: bound for bound in bounds if bound.number not in old_numbers} if old_numbers else {}
        for index, (number, bound) in enumerate(sorted(came.items())):
            # A number that comes while none goes is a special case, carved out of the loosest.
            was = gone[index] if len(gone) == len(came) else max(old_numbers) if sign > 0 else min(old_numbers)
            if (number - was) * sign > 1e-9 * abs(was) and not _is_window(bound, was, then, now):
                yield from _widening(change, then, now, bound, was)


def _widening(change: Change, then: Check, now: Check, bound: Bound, was: float) -> Iterator[Widening]:
    chain = [place for place, _ in reversed(now.operation.calls)]
    place = change.diff.first_changed((*bound.origins, *chain))
    if place is None or (source := change.head.parsed(chain[0].path, Source, needed=False)) is None:
        return
    # A margin is told as it is written, and not as what it makes of a baseline.
    figures = rewritten_fraction(change, place) or (was, bound.number)
    symbol, label, condition = _spelling(change.head, place, replace(bound, number=figures[1]))
    old_text = change.base.text(change.diff.base_path(place.path), needed=False) or ""
    condition = "" if condition in old_text else condition
    if any(word in BYTES and word not in old_text for word in re.findall(r"\w+", condition)):
        return  # a new dtype's own
    old, new = _loosest(then), _loosest(now)
    yield Widening(
        symbol=symbol,
        place=place,
        label=label,
        measure=bound.name or (source.segment(bound.measure) if bound.measure else label),
        sign=1 if figures[1] > figures[0] else -1,
        old=figures[0],
        new=figures[1],
        condition=condition,
        is_multiple=bool(bound.unit and bound.name) and figures[0] == 1,
        others=tuple(
            (name, old[name].number, new[name].number) for name in sorted(old.keys() & new.keys() - {bound.name})
        ),
        check=chain[-1],
        expected=expected_size(bound),
        was_default=bound.name in old and old[bound.name].is_default,
        has_new_subject=_has_new_subject(then.around, now.around),
    )


def _is_new(change: Change, gap: Gap) -> bool:
    return change.head.is_harness(gap.place.path) and change.diff.changed_lines(gap.place) is not None


def _loosest(check: Check) -> dict[str, Bound]:
    return {one.name: one for one in sorted(check.bounds, key=lambda one: one.number * one.sign) if not one.unit}


def _by_role(check: Check) -> dict[tuple[str, int, str], list[Bound]]:
    found = defaultdict(list)
    for bound in check.bounds:
        found[bound.name, bound.sign, bound.unit].append(bound)
    return found


def _is_window(bound: Bound, was: float, then: Check, now: Check) -> bool:
    """Held from both sides, and no more loosely than before, it is an expected value that has moved."""
    if bound.name:
        return False
    if (-bound.sign, bound.number, bound.origins) in now.around.bare_bounds:
        return True
    old, new = (check.around.bounds_against(bound) for check in (then, now))
    return bool(bound.measure) and len(old) == len(new) == 1 and abs(bound.number - new[0]) <= abs(was - old[0]) * _EVEN


def _has_new_subject(then: Surroundings, now: Surroundings) -> bool:
    return bool(now.narrow_types - then.narrow_types) or len(then.steps - now.steps) >= _REWRITTEN


def _spelling(project: Project, place: Place, bound: Bound) -> tuple[str, str, str]:
    """The function that the number is written in, what it is called there, and the condition under which it holds."""
    source = project.parsed(place.path, Source, needed=False) if place.path.endswith(".py") else None
    written = project.derived(_atoms_by_line, source).get(place.line, []) if source else []
    if not source or not written:
        return "", bound.name, ""
    node = next((one for one in written if getattr(one, "value", None) == bound.number), written[-1])
    target = getattr(source.statement_of(node), "targets", [None])[0]
    guard = next((one for one in source.ancestors(node) if isinstance(one, ast.IfExp | ast.If)), None)
    is_guarded = guard and any(source.contains(part, node) for part in _listed(guard.body))
    condition = " ".join(source.segment(guard.test).split()) if guard and is_guarded else ""
    name = "" if _is_only_a_factor(source, source.statement_of(node), bound.number) else last_name(target)
    return source.symbol(node), name or bound.name, condition


def _atoms_by_line(project: Project, source: Source) -> dict[int, list[ast.expr]]:
    found = defaultdict(list)
    for node in source.nodes(ast.Constant, ast.Name):
        found[node.lineno].append(node)
    return found


def _is_only_a_factor(source: Source, statement: ast.AST, product: float) -> bool:
    """Whether it sets a plain number other than the bound, whose name must not go with the bound's figures."""
    numbers = [one.value for one in source.within(statement, ast.Constant) if type(one.value) in (int, float)]
    return bool(numbers) and abs(product) not in numbers and not source.within(statement, ast.BinOp, ast.Call)


def _listed(body: ast.expr | list[ast.stmt]) -> list[ast.expr] | list[ast.stmt]:
    return body if isinstance(body, list) else [body]
