"""Follows each notice in an outline to the program's end. It counts only where every way on from it exits 0."""

import operator
import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.model.native.outcomes.outline import (
    Assign,
    Block,
    Call,
    Expression,
    If,
    Label,
    Leave,
    Loop,
    Name,
    Operation,
    Outline,
    Say,
    Statement,
    Way,
)

_FUEL = 60_000
_MAX_CALL_DEPTH = 8
_COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt}
_COMPARISONS |= {"<=": operator.le, ">=": operator.ge}
_ARGUMENTS = frozenset({"argc", "argv", "args"})
_PROBE = regex(r"support|available|capab|device|gpu", re.I)
_TIDYING = regex(
    r"free|destroy|finali[sz]e|clean|close|tear_?down|release|reset|shutdown|barrier|flush|delete|unmap|unlink|fini\b",
    re.I,
)


class _OutOfFuelError(Exception):
    pass


class _Path(Struct, frozen=True):
    notice: Notice | None = None
    values: Mapping[str, int] = field(default_factory=dict)
    tested: bool = False
    """A test has run already, so that a skip now is of a part only."""
    leaving: bool = False
    """It is between a notice and the `return` that closes the same block."""


class _Frame(Struct):
    """One function's run, and afterwards its summary."""

    returns: list[tuple[Notice | None, int | None, Place | None]] = field(default_factory=list)
    exits: list[tuple[Notice | None, int | None, Place | None]] = field(default_factory=list)
    jumps: dict[str, list[_Path]] = field(default_factory=dict)
    rounds: list[_Path] = field(default_factory=list)
    works: bool = False
    conditional: int = 0
    judged: set[str] = field(default_factory=set)


def false_passes(outline: Outline, *, proven: bool = True) -> list[FalsePass] | None:
    """None where the program is too large to follow. Without `proven`, a status that is unknown may be 0 too."""
    flow = _Flow(outline)
    try:
        frame = flow.run(outline.entry, {})
    except (_OutOfFuelError, RecursionError):
        return None
    endings = [*frame.returns, *frame.exits]
    dismissed = flow.dismissed | {notice for notice, status, _ in endings if status or (proven and status is None)}
    found = {notice: place for notice, _, place in endings if notice and notice not in dismissed}
    return sorted(
        (FalsePass(*item) for item in found.items()), key=lambda one: (not one.notice.outright, one.notice.place)
    )


def _skips_case(path: _Path) -> bool:
    """A line that starts with `SKIP` is a case's verdict, as a remark about skipping some size is not."""
    return path.notice is not None and bool(re.match(r"\W*SKIP", path.notice.text))


def _merged(paths: Iterable[_Path]) -> list[_Path]:
    by_notice: dict[Notice | None, _Path] = {}
    for path in paths:
        known = by_notice.setdefault(path.notice, path)
        if known is not path:
            values = {name: value for name, value in known.values.items() if path.values.get(name) == value}
            by_notice[path.notice] = _Path(path.notice, values, known.tested and path.tested, path.leaving)
    return list(by_notice.values())


def _forgetting(path: _Path, names: set[str]) -> _Path:
    return replace(path, values={name: value for name, value in path.values.items() if name not in names})


def _names(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Name):
        yield expression.name
    elif not isinstance(expression, int):
        for operand in expression.arguments if isinstance(expression, Call) else expression.operands:
            yield from _names(operand)


def _is_request(test: Expression) -> bool:
    """It looks at the command line and not at the machine, so that a skip is the launcher's own choice."""
    names = set(_names(test))
    return "argc" in names or (not _ARGUMENTS.isdisjoint(names) and not _probes(test))


def _probes(test: Expression) -> bool:
    match test:
        case Call(name):
            return bool(_PROBE.search(name))
        case Operation("<" | ">" | "<=" | ">=", operands):
            return not any(isinstance(operand, int) for operand in operands)
        case Operation(_, operands):
            return any(map(_probes, operands))
    return False


def _assigned(block: Block) -> Iterator[str]:
    for statement in block:
        match statement:
            case Assign(name, value):
                yield from (name or "", *(() if isinstance(value, Name) else _names(value)))
            case If(_, then, otherwise):
                yield from _assigned(then + otherwise)
            case Loop(body):
                yield from _assigned(body)


def _computed(symbol: str, values: list[int | None]) -> int | None:
    match symbol, values:
        case "!", [int(value)]:
            return int(not value)
        case "&&", _:
            return 0 if 0 in values else None if None in values else 1
        case "||", _:
            return 1 if any(values) else None if None in values else 0
        case "?:", [test, then, otherwise]:
            return then if test or then == otherwise else None if test is None else otherwise
        case _, [int(left), int(right)] if symbol in _COMPARISONS:
            return int(_COMPARISONS[symbol](left, right))
    return None


class _Flow:
    def __init__(self, outline: Outline) -> None:
        self.dismissed: set[Notice | None] = set()
        self._outline = outline
        self._summaries: dict[tuple[str, tuple[int | None, ...]], _Frame | None] = {}
        self._frame = _Frame()
        self._depth = 0
        self._fuel = _FUEL

    def run(self, body: Block, values: Mapping[str, int]) -> _Frame:
        caller, self._frame = self._frame, _Frame()
        self._depth += 1
        fallen = self._block(body, [_Path(values=values)])
        frame, self._frame = self._frame, caller
        self._depth -= 1
        frame.returns += [(path.notice, 0, None) for path in fallen]
        self.dismissed.update(path.notice for paths in frame.jumps.values() for path in paths)
        return frame

    def _block(self, block: Block, paths: list[_Path]) -> list[_Path]:
        leaves = bool(block) and isinstance(block[-1], Leave) and block[-1].way is not Way.NEXT_ROUND
        for statement in block:
            if isinstance(statement, Label):
                paths = paths + self._frame.jumps.pop(statement.name, [])
            elif isinstance(statement, Say):
                paths = [*paths, *self._noticed(statement, paths, leaves)]
            elif paths:
                paths = self._step(statement, paths)
            paths = [path for path in _merged(paths) if path.notice is None or path.notice not in self.dismissed]
            self._fuel -= len(paths)
            if self._fuel < 0:
                raise _OutOfFuelError
        return paths

    def _noticed(self, say: Say, paths: list[_Path], leaves: bool) -> Iterator[_Path]:
        notice, conditional = say.notice, self._frame.conditional > 0
        for path in paths:
            if path.notice is not None:
                continue
            if notice.topic is Topic.MISMATCH:
                shown = {name for value in say.values for name in _names(value)}
                counts = conditional or (bool(shown) and shown.isdisjoint(self._frame.judged))
            else:
                counts = (leaves and conditional) or (notice.outright and not path.tested)
            if counts:
                yield replace(path, notice=notice, leaving=leaves)

    def _step(self, statement: Statement, paths: list[_Path]) -> list[_Path]:
        match statement:
            case Assign(name, value):
                results = [result for path in paths for result in self._evaluate(value, path, used=name is not None)]
                return [self._bound(path, name, result) for path, result in results]
            case If():
                return self._branch(statement, paths)
            case Loop(body):
                return self._loop(body, paths)
            case Leave(Way.NEXT_ROUND):
                self._frame.rounds += paths
            case Leave(Way.GOTO, Name(label)):
                self._frame.jumps.setdefault(label, []).extend(paths)
            case Leave(way, value, place):
                results = [result for path in paths for result in self._evaluate(value, path)]
                endings = self._frame.returns if way is Way.RETURN else self._frame.exits
                endings += [(path.notice, result, place) for path, result in results]
        return []

    @staticmethod
    def _bound(path: _Path, name: str | None, value: int | None) -> _Path:
        if name is None:
            return path
        return _forgetting(path, {name}) if value is None else replace(path, values={**path.values, name: value})

    def _branch(self, statement: If, paths: list[_Path]) -> list[_Path]:
        results = [result for path in paths for result in self._evaluate(statement.test, path)]
        self._frame.judged.update(_names(statement.test))
        if _is_request(statement.test):
            said = (step.notice for step in (*statement.then, *statement.otherwise) if isinstance(step, Say))
            self.dismissed.update(notice for notice in said if notice.topic is not Topic.MISMATCH)
        self._frame.conditional += 1
        after = self._block(statement.then, [path for path, value in results if value != 0])
        after += self._block(statement.otherwise, [path for path, value in results if not value])
        self._frame.conditional -= 1
        return after

    def _loop(self, body: Block, paths: list[_Path]) -> list[_Path]:
        changing = set(_assigned(body))
        self._frame.works = True
        entering = [_forgetting(path, changing) for path in paths if self._survives_work(path)]
        ends = self._round(body, entering)
        skipping = []
        if any(map(_skips_case, ends)):  # every round may go this way, so that nothing else in the loop runs
            first = self._round(body, [path for path in paths if path.notice is None])
            skipping = list(filter(_skips_case, first))
        ends = [path for path in ends if not _skips_case(path) and self._survives_work(path)]
        if noticed := [path for path in ends if path.notice and all(path.notice != old.notice for old in entering)]:
            ends += self._round(body, noticed)  # the next round may be the one that fails
        return entering + ends + skipping

    def _round(self, body: Block, paths: list[_Path]) -> list[_Path]:
        outer, self._frame.rounds = self._frame.rounds, []
        ends = self._block(body, paths) + self._frame.rounds
        self._frame.rounds = outer
        return _merged(ends)

    def _survives_work(self, path: _Path) -> bool:
        """A skip after which the program goes on was of one part, not of the program."""
        if path.notice is None or path.notice.topic is Topic.MISMATCH or path.leaving:
            return True
        self.dismissed.add(path.notice)
        return False

    def _evaluate(self, expression: Expression, path: _Path, used: bool = True) -> list[tuple[_Path, int | None]]:
        if isinstance(expression, int):
            return [(path, expression)]
        if isinstance(expression, Name):
            known = path.values.get(expression.name)
            return [(path, self._outline.constant(expression.name) if known is None else known)]
        rows: list[tuple[_Path, list[int | None]]] = [(path, [])]
        for operand in expression.arguments if isinstance(expression, Call) else expression.operands:
            rows = [(after, [*row, value]) for before, row in rows for after, value in self._evaluate(operand, before)]
            self._fuel -= len(rows)
            if self._fuel < 0:
                raise _OutOfFuelError
        if isinstance(expression, Operation):
            return [(after, _computed(expression.operator, row)) for after, row in rows]
        passed = set(_names(expression))  # by reference, for all we know
        return [found for after, row in rows for found in self._call(expression, _forgetting(after, passed), row, used)]

    def _call(self, call: Call, path: _Path, row: list[int | None], used: bool) -> list[tuple[_Path, int | None]]:
        if _TIDYING.search(call.name) and self._outline.function(call.name) is None:
            return [(path, None)]
        callee = self._summary(call.name, tuple(row))
        if callee is None or (callee.works and not _TIDYING.search(call.name)):
            self._frame.works = True
            if not self._survives_work(path):
                return []
        after = replace(path, tested=path.tested or "test" in call.name.lower())
        if callee is None:
            return [(after, None)]
        self._frame.exits += dict.fromkeys((path.notice or notice, status, at) for notice, status, at in callee.exits)
        values: dict[Notice | None, int | None] = {}
        for notice, value, _ in callee.returns:
            is_partial = notice is not None and notice.topic is not Topic.MISMATCH and path.tested and not used
            if not is_partial and not (notice and path.notice):
                key = path.notice or notice
                values[key] = value if values.get(key, value) == value else None
        return [(replace(after, notice=notice), value) for notice, value in values.items()]

    def _summary(self, name: str, row: tuple[int | None, ...]) -> _Frame | None:
        key = (name, row)
        if key not in self._summaries:
            self._summaries[key] = None  # a function that calls itself sees an unknown one
            function = self._outline.function(name)
            if function is not None and self._depth < _MAX_CALL_DEPTH:
                pairs = zip(function.parameters, row, strict=False)
                self._summaries[key] = self.run(function.body, {n: value for n, value in pairs if value is not None})
        return self._summaries[key]
