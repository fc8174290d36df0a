"""Evaluates `${{ }}` expressions as far as the repository decides them."""

import operator
import re
from collections.abc import Callable, Mapping

from msgspec import Struct

from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.model.ci.data import Datum, Json, Record, as_list, as_number, as_text, datum_of, from_json, scalar
from rules.model.ci.github.syntax import Expression, parse
from rules.syntax.yaml_nodes import Yaml

ADJUSTABLE = "a default that a manual run may change"
"""The note on such a value's origin. It may set a limit or a command, but it rules out no job or step."""

EMBEDDED = regex(r"\$\{\{((?:'[^']*+'|[^'}$]|\}(?!\})|\$(?!\{\{))*+)\}\}")
_MAX_TEXT = 200_000
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "contains": operator.contains,
    "startswith": str.startswith,
    "endswith": str.endswith,
}


class _Each(list[Datum]):
    """What `.*` gives. A field of it is the list of that field in each item."""


class Contexts(Struct, frozen=True):
    """What `matrix`, `inputs`, `env` and the like stand for at one point of a workflow."""

    known: Mapping[str, Datum]

    def having(self, **more: Datum) -> "Contexts":
        return Contexts({**self.known, **more})

    def read(self, node: Yaml) -> Datum:
        """The node's value, with every expression in it evaluated."""
        return datum_of(node, self._read_scalar)

    def _read_scalar(self, node: Yaml) -> Datum:
        if not node.text or "${{" not in node.text:
            return scalar(node)
        if whole := EMBEDDED.fullmatch(node.text.strip()):
            found = self.evaluate(parse(whole[1]))
            return found and Value(found.data, merged(found.origins, [node.place]))
        pieces = EMBEDDED.split(node.text)
        data = [self.evaluate(parse(inner)) for inner in pieces[1::2]]
        pieces[1::2] = map(as_text, data)
        if sum(map(len, pieces)) > _MAX_TEXT:
            return None
        return Value("".join(pieces), merged(*(datum.origins for datum in data if datum), [node.place]))

    def holds(self, expression: Expression) -> bool | None:
        """A condition's truth on every run; None where it depends on the run."""
        if expression.operator in ("&&", "||"):
            decisive = expression.operator == "||"
            sides = [self.holds(operand) for operand in expression.operands]
            return decisive if decisive in sides else None if None in sides else not decisive
        found = self.evaluate(expression)
        return None if found and any(origin.note == ADJUSTABLE for origin in found.origins) else _truth(found)

    def evaluate(self, expression: Expression) -> Datum:
        if expression.operator == "literal":
            return Value(expression.value)
        if expression.operator == "name":
            return self.known.get(str(expression.value))
        operands = [self.evaluate(operand) for operand in expression.operands]
        if expression.operator == "index":
            return _field(*operands)
        if expression.operator in ("&&", "||"):
            return _either(expression.operator, *operands)
        if expression.operator == "call" and not operands:
            return self.known.get(f"{expression.value}()")
        if expression.operator == "call":
            return _call(str(expression.value), operands)
        return _derived(_operate(expression.operator, operands), operands)


def condition_of(node: Yaml) -> Expression:
    """An `if`, which may leave out the braces."""
    text = (node.text or "true").strip()
    return parse(whole[1] if (whole := EMBEDDED.fullmatch(text)) else text)


def _is_known(datum: Datum) -> bool:
    return datum is not None and not (isinstance(datum.data, str) and HOLE in datum.data)


def _truth(datum: Datum) -> bool | None:
    return bool(datum.data) and datum.data != "0" if datum and _is_known(datum) else None


def _derived(result: object, operands: list[Datum]) -> Datum:
    return None if result is None else Value(result, merged(*(datum.origins for datum in operands if datum)))


def _field(holder: Datum, key: Datum) -> Datum:
    if holder is None or not _is_known(key):
        return None
    if as_text(key) == "*":
        whole = holder.data if isinstance(holder.data, Record) and holder.data.complete else None
        return None if whole is None else Value(_Each(datum for _, datum in whole.items()))
    if isinstance(holder.data, _Each):
        return Value(_Each(_field(item, key) for item in holder.data))
    if isinstance(holder.data, Record):
        return holder.data[as_text(key)]
    if isinstance(holder.data, list) and (index := as_number(key)) and index.data < len(holder.data):
        return as_list(holder)[int(index.data)]
    return Value(None, holder.origins) if holder.data is None else None


def _either(symbol: str, left: Datum, right: Datum) -> Datum:
    truth = _truth(left)
    if truth is None or left is None:
        return None
    if truth == (symbol == "||"):
        return left
    return right and Value(right.data, merged(right.origins, left.origins))


def _operate(symbol: str, operands: list[Datum]) -> bool | None:
    if symbol == "unreadable" or not all(map(_is_known, operands)):
        return None
    if symbol == "!":
        return not _truth(operands[0])
    if symbol in ("==", "!="):
        return None if (same := _equal(*operands)) is None else same == (symbol == "==")
    left, right = map(as_number, operands)
    return _COMPARISONS[symbol](left.data, right.data) if left and right else None


def _equal(left: Datum, right: Datum) -> bool | None:
    texts = as_text(left).lower(), as_text(right).lower()
    if HOLE in texts or left is None or right is None:
        return None
    if isinstance(left.data, str) and isinstance(right.data, str):
        return texts[0] == texts[1]
    if texts[0] == texts[1]:
        return True
    # Values of different types are compared as numbers.
    numbers = [as_number(Value({"": "0", "false": "0", "true": "1"}.get(text, text))) for text in texts]
    return None not in numbers and numbers[0] == numbers[1]


def _call(name: str, arguments: list[Datum]) -> Datum:
    if not arguments or (first := arguments[0]) is None:
        return None
    if name == "tojson":
        return first if isinstance(first.data, Record | list) else None
    if name == "fromjson" and isinstance(first.data, Json):
        return first.data.parsed
    if name == "fromjson":
        is_text = isinstance(first.data, str)
        return first if not is_text else from_json(as_text(first), first.origins) if _is_known(first) else None
    texts = [as_text(argument) for argument in arguments]
    if name == "format":
        return _derived(_format(texts[0], texts[1:]), arguments)
    if name == "join":
        separator, items = (*texts, ",")[1], [as_text(item) for item in as_list(first)]
        return _derived(separator.join(items), arguments) if len(separator) * len(items) < _MAX_TEXT else None
    if name in _TEXT_TESTS and len(arguments) == 2 and _is_known(arguments[1]):
        if isinstance(first.data, list) and name == "contains":
            hits = [_equal(item, arguments[1]) for item in first.data]
            return _derived(True if True in hits else None if None in hits else False, arguments)
        if HOLE not in texts[0]:
            return _derived(_TEXT_TESTS[name](texts[0].lower(), texts[1].lower()), arguments)
    return None


def _format(template: str, texts: list[str]) -> str | None:
    def filled(match: re.Match[str]) -> str:
        return match[0][0] if match[1] is None else texts[int(match[1])] if int(match[1]) < len(texts) else HOLE

    if template.count("{") * max(map(len, texts), default=0) > _MAX_TEXT:
        return None
    return re.sub(r"\{\{|\}\}|\{(\d{1,3})\}", filled, template)
