"""Loops that poll until a deadline. With the clock held at 0, their condition shows how far off that is."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value, merged
from rules.model.shell import arithmetic
from rules.model.world.tree import Limit, Node
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_CLOCK = regex(r"""\$\(date "?\+%s"?\)|\$?\{?\b(?:EPOCH)?SECONDS\b\}?""")
_PARAMETER = regex(r"\$(?:(\w+)|\{(\w+)\})")
_ORDER = regex(r"(.+?)(?: -[lg][te] |[<>]=?)(.+)")
_MAX_DEPTH = 6


def wait_of(shell: "Shell", loop: sh.While) -> Node | None:
    """A node with the loop's deadline as its limit."""
    for condition in _deciding(loop):
        text = condition.expression.text if isinstance(condition, sh.Calculate) else _test_text(condition)
        if sides := _ORDER.fullmatch(text.replace('"', "")):
            sums = _Sums(shell)
            seconds = sums.of(f"({sides[1]}) - ({sides[2]})", {}, 0)
            if seconds and sums.reads_clock:
                node = shell.group("poll", loop.place)
                node.limit = Limit(Value(float(abs(seconds)), merged(sums.origins)), loop.place, "deadline")
                node.reasons = shell.reasons
                return node
    return None


def _test_text(condition: sh.Statement) -> str:
    if isinstance(condition, sh.Conditional):
        return " ".join(word.text for word in condition.words)
    is_test = isinstance(condition, sh.Simple) and condition.program == "["
    words = condition.words[1:-1] if isinstance(condition, sh.Simple) and is_test else ()
    return " ".join(word.text for word in words if isinstance(word, sh.Phrase))


def _deciding(loop: sh.While) -> Iterator[sh.Statement]:
    """The tests that can end it."""
    for each in (loop, *sh.walk(loop.body)):
        inner = sh.walk(each.then) if isinstance(each, sh.If) else ()
        leaves = any(isinstance(one, sh.Simple) and one.program in ("exit", "return", "break") for one in inner)
        if isinstance(each, sh.While | sh.If) and (each is loop or leaves):
            yield from (
                one for one in sh.walk(each.condition) if isinstance(one, sh.Simple | sh.Conditional | sh.Calculate)
            )


class _Sums:
    def __init__(self, shell: "Shell") -> None:
        self.reads_clock = False
        self.origins: list[Place] = []
        self._shell = shell
        self._fuel = 50

    def of(self, expression: str, operands: Mapping[str, Value[str]], depth: int) -> int | None:
        def read(name: str) -> int | None:
            return self._variable(name.removeprefix("_positional_"), operands, depth + 1)

        def named(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return f"_positional_{name}" if name.isdecimal() else name

        text, clocks = _CLOCK.subn("0", expression)
        self.reads_clock |= bool(clocks)
        try:
            return arithmetic.evaluate(_PARAMETER.sub(named, text).replace("$((", "(("), read, lambda name, value: None)
        except arithmetic.ArithmeticSyntaxError:
            return None

    def _variable(self, name: str, operands: Mapping[str, Value[str]], depth: int) -> int | None:
        shell, self._fuel = self._shell, self._fuel - 1
        held = shell.variable("@" if name.isdecimal() else name)
        texts = list(held.items.values())[int(name[:4]) - 1 if name.isdecimal() else 0 :] if held else []
        known = operands.get(name) or (texts[0].word if texts else None)
        if known and (number := arithmetic.literal(known.data)) is not None:
            self.origins += known.origins
            return number
        last = next((each for each in reversed(shell.record.assignments) if each.name == name), None)
        if last is None or depth > _MAX_DEPTH or self._fuel < 0:
            return None
        if sums := [each for each in shell.record.calculations[-200:] if each.place.overlaps(last.place)]:
            return self.of(sums[-1].expression, sums[-1].operands, depth)
        line = "".join(
            shell.context.project.lines(last.place.path, needed=False)[last.place.line - 1 : last.place.line]
        )
        written = line.partition(f"{name}=")[2].strip().strip('"')
        return self.of(written, {}, depth) if _CLOCK.fullmatch(written) else None
