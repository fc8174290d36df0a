"""A shell script as an outline. The status of its last command is the variable `?`."""

import re
from collections.abc import Iterator

from rules.core.values import HOLE
from rules.model.native.outcomes.notices import notice_in
from rules.model.native.outcomes.outline import (
    UNKNOWN,
    Assign,
    Block,
    Call,
    Expression,
    Function,
    If,
    Leave,
    Loop,
    Name,
    Say,
    Statement,
    Way,
)
from rules.syntax.shell import tree as sh

_STATUS = Name("?")
_NO_WORK = ("[", "test", "rm", "kill", "cd", "popd", "set", "trap", "shift", "cat", "sleep", "export", "local")


def _value(word: str) -> Expression:
    word = word.strip("\"'")
    variable = re.fullmatch(r"\$\{?(\w+|\?)\}?", word)
    return int(word) if re.fullmatch(r"\d{1,3}", word) else Name(variable[1]) if variable else UNKNOWN


class ShellScript:
    """An `Outline`."""

    def __init__(self, script: sh.Script, skip_patterns: tuple[str, ...]) -> None:
        self._skips = skip_patterns
        self._functions = {found.name: found for found in sh.walk(script.body) if isinstance(found, sh.Function)}
        inside = (found for function in self._functions.values() for found in sh.walk(function))
        self._shared = {found.name for found in inside if isinstance(found, sh.Assign)}
        self._body = script.body

    @property
    def entry(self) -> Block:
        return (*self._block(self._body), Leave(Way.EXIT, _STATUS))

    def function(self, name: str) -> Function | None:
        found = self._functions.get(name)
        return Function((), (*self._block(found.body), Leave(Way.RETURN, _STATUS))) if found else None

    def constant(self, name: str) -> int | None:
        return None

    def _block(self, statement: sh.Statement | None) -> Block:
        return tuple(self._steps(statement)) if statement else (Assign("?", 0),)

    def _steps(self, statement: sh.Statement) -> Iterator[Statement]:
        match statement:
            case sh.Block(_, items):
                yield from (step for item in items for step in self._steps(item))
            case sh.Redirected(_, body):
                yield from self._steps(body)
            case sh.If(_, condition, then, otherwise):
                yield from (*self._steps(condition), If(_STATUS, self._block(otherwise), self._block(then)))
            case sh.AndOr(_, left, operator, right):
                branches = ((), self._block(right)) if operator == "&&" else (self._block(right), ())
                yield from (*self._steps(left), If(_STATUS, *branches))
            case sh.For() | sh.While():
                yield Loop(self._block(statement.body))
            case sh.Case(_, _, arms):
                yield from (If(UNKNOWN, self._block(arm.body)) for arm in arms)
            case sh.Simple():
                yield from self._command(statement)
            case sh.Calculate(_, expression):
                yield from (Assign(name, UNKNOWN) for name in ("?", *re.findall(r"\w+", expression.text)))
            case sh.Function():
                pass
            case _:
                yield Assign("?", UNKNOWN if isinstance(statement, sh.Conditional) else Call("command"))

    def _command(self, command: sh.Simple) -> Iterator[Statement]:
        name, words = command.program, [word.text for word in command.words[1:] if isinstance(word, sh.Phrase)]
        for given in (*command.assignments, *command.words):
            if isinstance(given, sh.Assign):
                yield Assign(given.name, UNKNOWN if given.appends else _value(given.value.text))
        if name in ("exit", "return"):
            yield Leave(Way[name.upper()], _value(words[0]) if words else _STATUS, command.place)
        elif name in ("break", "continue"):
            yield Leave(Way.NEXT_ROUND)
        elif name in ("echo", "printf", "true", ":"):
            text = " ".join(word.strip("\"'") for word in words if not re.fullmatch("-[en]", word))
            if notice := notice_in(re.sub(r"\$\{?[\w*@]+\}?", HOLE, text), command.place, self._skips):
                yield Say(notice)
            yield Assign("?", 0)
        elif name:
            yield Assign("?", UNKNOWN if name in _NO_WORK else Call(name))
            yield from (Assign(variable, UNKNOWN) for variable in self._shared if name in self._functions)
