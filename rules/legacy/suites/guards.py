"""Everything that can skip a test before it has checked anything."""

import ast
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.python.module import Definition, Module, argument, last_name
from rules.legacy.python.skipping import in_harness
from rules.legacy.python.values import Frame, enter, evaluate
from rules.legacy.suites.conditions import ConditionReader, importable, succeeds
from rules.legacy.suites.formulas import ALWAYS, Atom, Formula, both, opposite
from rules.legacy.suites.frames import in_tests
from rules.legacy.suites.model import Mark, Test
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS

_MAX_DEPTH = 8
_MAX_HELPERS = 2
_MAY_SKIP = regex(r"skip|require(?!s_grad)|check(?!point)|ensure|need|support")
_CALL_THAT_MAY_SKIP = regex(rf"(?:{_MAY_SKIP.pattern})\w{{0,80}}\(")  # on lowered text: IGNORECASE is much slower
_SET_UP = ("setUp", "setUpClass", "setUpModule", "setup_method", "setup_class", "setup_module")


class Guard(Struct, frozen=True, eq=False, kw_only=True):
    place: Place
    """The mark or statement that applies it to the test."""
    formula: Formula
    """When it skips. `ALWAYS` for a plain skip, which says what it does."""
    text: str
    """The condition as it is written; empty for a plain skip."""
    reason: str = ""
    call: ast.Call | None = None
    """The call of the helper in which it stands."""

    @property
    def is_plain(self) -> bool:
        return self.formula is ALWAYS


def guards_of(test: Test) -> list[Guard]:
    return test.module.project.derived(_guards_of, test)


def _guards_of(project: Project, test: Test) -> list[Guard]:
    guards = [guard for mark in test.marks if (guard := project.derived(guard_of_mark, mark))]
    guards += project.derived(_shared_guards, test.scopes)
    blocks = [*test.fixtures.values(), Definition(test.module, test.function)]
    return guards + [guard for block in blocks for guard in project.derived(_guards_in, block)]


def _shared_guards(project: Project, scopes: tuple[Definition, ...]) -> list[Guard]:
    return [guard for block in (scopes[-1], *_set_ups(scopes)) for guard in project.derived(_guards_in, block)]


def _set_ups(scopes: tuple[Definition, ...]) -> Iterator[Definition]:
    for name in _SET_UP:
        for scope in scopes:
            if found := scope.module.scopes.final(scope.node, name):
                yield Definition(scope.module, found[-1].node)
                break


def guard_of_mark(project: Project, mark: Mark) -> Guard | None:
    if mark.name not in ("skip", "skipif", "skipunless"):
        return None
    module, call = mark.module, mark.call
    given = argument(call, 0, "condition") if call and mark.name != "skip" else None
    written = call and argument(call, int(mark.name != "skip"), "reason")
    reason = _literal(written) if isinstance(written, ast.JoinedStr) else _text(module, written, mark.frame)
    if call is None or (given is None and not (call.args and mark.name != "skip")):
        return Guard(place=mark.place, formula=ALWAYS, text="", reason=reason)
    given = given or call.args[0]
    formula: Formula
    if _is_code_as_text(module, given, mark.frame) and not module.qualified(call).startswith("unittest."):
        formula = Atom(module=module, node=given, subject=given)  # pytest evaluates a string as code
    else:
        formula = ConditionReader().read(module, given, mark.frame)
    text = module.source.segment(given)
    if mark.name == "skipunless":
        formula, text = opposite(formula), f"not ({text})"
    return Guard(place=mark.place, formula=formula, text=text, reason=reason)


def _is_code_as_text(module: Module, node: ast.expr, frame: Frame) -> bool:
    return isinstance(node, ast.Constant | ast.JoinedStr | ast.Name) and bool(_text(module, node, frame))


def _text(module: Module, node: ast.expr | None, frame: Frame) -> str:
    value = evaluate(module, node, in_tests(frame)) if node else None
    return value.data if value and isinstance(value.data, str) else ""


def _literal(node: ast.expr | None) -> str:
    """A reason's own words. What an f-string fills in is costly to work out, and adds none."""
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(str(part.value) if isinstance(part, ast.Constant) else "…" for part in parts if part)


def _guards_in(project: Project, scope: Definition) -> list[Guard]:
    return list(_Block(scope.module, Frame(), 0).guards(getattr(scope.node, "body", []), 0)) if _may_skip(scope) else []


def _may_skip(scope: Definition) -> bool:
    source, function = scope.module.source, scope.function
    lines = source.lines[function.body[0].lineno - 1 : function.end_lineno] if function else source.lines
    return bool(_CALL_THAT_MAY_SKIP.search("\n".join(lines).lower()))


def _test_helper(module: Module, call: ast.Call) -> Definition | None:
    """What is called, unless that is the code under test, which does not skip and is costly to read."""
    name = module.qualified(call).lower()
    return module.resolve(call) if "test" in name or "skip" in name else in_harness(module, call)


def _narrowed(guard: Guard, formula: Formula, text: str, place: Place | None = None) -> Guard:
    """The guard, where it is reached only under a condition."""
    return replace(
        guard,
        place=place if place and guard.is_plain else guard.place,
        formula=formula if guard.is_plain else both(formula, guard.formula),
        text=" and ".join(filter(None, (text, guard.text))),
    )


class _Block(Struct, frozen=True):
    module: Module
    frame: Frame
    helpers: int

    def guards(self, block: list[ast.stmt], depth: int) -> Iterator[Guard]:
        if depth > _MAX_DEPTH:
            return
        for index, statement in enumerate(block):
            if isinstance(statement, ast.Assert | ast.Return) or last_name(
                getattr(statement, "value", statement)
            ).startswith("assert"):
                return
            if isinstance(statement, ast.If) and isinstance(statement.body[-1], ast.Return) and not statement.orelse:
                yield from self._branches(statement, block[index + 1 :], depth)
                return
            if isinstance(statement, ast.If):
                yield from self._branches(statement, statement.orelse, depth)
            elif isinstance(statement, ast.Try):
                yield from self._attempt(statement, depth)
            elif isinstance(statement, ast.With):
                yield from self.guards(statement.body, depth + 1)
            elif not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                yield from self._simple(statement)

    def _branches(self, statement: ast.If, otherwise: list[ast.stmt], depth: int) -> Iterator[Guard]:
        taken, others = list(self.guards(statement.body, depth + 1)), list(self.guards(otherwise, depth + 1))
        if taken or others:
            source = self.module.source
            test, text = ConditionReader().read(self.module, statement.test, self.frame), source.segment(statement.test)
            yield from (_narrowed(guard, test, text, source.place(statement)) for guard in taken)
            yield from (_narrowed(guard, opposite(test), f"not ({text})", source.place(statement)) for guard in others)

    def _attempt(self, statement: ast.Try, depth: int) -> Iterator[Guard]:
        first = statement.body[0]
        if len(statement.handlers) == 1 and isinstance(first, ast.Import | ast.ImportFrom):
            failed, source = opposite(succeeds(self.module, statement)), self.module.source
            for guard in self.guards(statement.handlers[0].body, depth + 1):
                yield _narrowed(guard, failed, f"{source.segment(first)} fails", source.place(first))

    def _simple(self, statement: ast.stmt) -> Iterator[Guard]:
        module = self.module
        call = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
        if not isinstance(call, ast.Call) or not _MAY_SKIP.search((name := last_name(call)).lower()):
            return
        place = module.source.place(statement)
        if name == "skipTest" or module.qualified(call) in ("pytest.skip", "unittest.SkipTest"):
            yield Guard(place=place, formula=ALWAYS, text="", reason=_literal(argument(call, 0, "reason")))
        elif name == "importorskip" and (first := _text(module, argument(call, 0, "modname"), self.frame)):
            yield Guard(place=place, formula=opposite(importable(module, call, first)), text=f"import {first} fails")
        elif self.helpers < _MAX_HELPERS and (helper := _test_helper(module, call)) and helper.function:
            if "skip" not in helper.module.source.text.lower() or not _may_skip(helper):
                return
            inner = _Block(helper.module, enter(module, call, helper, in_tests(self.frame)), self.helpers + 1)
            yield from (replace(guard, place=place, call=call) for guard in inner.guards(helper.function.body, 0))
