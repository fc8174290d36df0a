"""Expands an Azure pipeline's templates, parameters and `${{ if }}` and `${{ each }}` blocks."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.ci.github.expressions import EMBEDDED
from rules.model.ci.github.syntax import Expression, parse
from rules.model.ci.lane import Fuel
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

CONDITIONAL = "conditional"
"""The tag of a list item that stands under a condition which cannot be decided."""

_DIRECTIVE = regex(r"\$\{\{ *(if|elseif|else|each|insert)\b(.*)\}\}", re.DOTALL)
_SECTIONS = ("steps", "jobs", "stages", "variables")
_MAX_NESTING = 20
_MAX_TEXT = 200_000


def declared_parameters(template: Yaml) -> dict[str, Yaml]:
    declared = template["parameters"]
    unknown = Yaml(declared.place, text=HOLE)
    listed = {entry["name"].text or "": entry.fields.get("default", unknown) for entry in declared.items}
    return declared.fields or listed


class Expander(Struct, frozen=True):
    project: Project
    fuel: Fuel
    names: Mapping[str, Yaml]
    """`parameters`, `variables`, and the variables of the loops that are running."""
    files: set[str]
    depth: int = 0

    def expand(self, node: Yaml) -> Yaml:
        if node.items:
            return replace(node, items=tuple(self._items(node)))
        if node.fields:
            fields = dict(self._fields(node)) if self.fuel.spend() else {}
            return replace(node, fields=fields)
        text = (node.text or "").strip()
        if whole := EMBEDDED.fullmatch(text):
            found = self._value(parse(whole[1]))
            return replace(node, text=HOLE) if found is None else found
        return replace(node, text=self._filled(node.text or "")) if "${{" in text else node

    def _filled(self, text: str) -> str:
        pieces = EMBEDDED.split(text)
        values = (self._value(parse(inner)) for inner in pieces[1::2])
        pieces[1::2] = [HOLE if value is None or value.items or value.fields else value.text or "" for value in values]
        return "".join(pieces) if sum(map(len, pieces)) < _MAX_TEXT else HOLE

    def _items(self, node: Yaml) -> Iterator[Yaml]:
        taken: bool | None = False
        for item in node:
            if not self.fuel.spend():
                return
            key = next(iter(item.fields), "")
            if directive := _DIRECTIVE.fullmatch(key):
                rounds, certain, taken = self._rounds(directive, taken)
                made = (inner for each in rounds for inner in each._items(item[key]))
                yield from (inner if certain else replace(inner, tag=CONDITIONAL) for inner in made)
            elif item["template"] and (template := self.template(item)):
                body = next(filter(None, (template[section] for section in _SECTIONS)), template["steps"])
                yield from body
            else:
                yield from self.expand(item)

    def _fields(self, node: Yaml) -> Iterator[tuple[str, Yaml]]:
        taken: bool | None = False
        for key, value in node.fields.items():
            if directive := _DIRECTIVE.fullmatch(key):
                rounds, certain, taken = self._rounds(directive, taken)
                made = (pair for each in rounds for pair in each.expand(value).fields.items())
                yield from ((name, inner if certain else Yaml(inner.place, text=HOLE)) for name, inner in made)
            else:
                yield self._filled(key), self.expand(value)

    def _rounds(self, directive: re.Match[str], taken: bool | None) -> tuple[list["Expander"], bool, bool | None]:
        """How often the block is inserted, whether that is certain, and whether a branch has been taken by now."""
        word, rest = directive[1], directive[2].strip()
        if word == "each":
            name, _, source = rest.partition(" in ")
            return self._loop(name.strip(), self._value(parse(source))), True, False
        earlier = taken if word in ("elseif", "else") else False
        holds = self._holds(parse(rest)) if rest else True
        if earlier or holds is False:
            return [], True, earlier
        return [self], holds is True and earlier is False, holds

    def _loop(self, name: str, source: Yaml | None) -> list["Expander"]:
        if source is None:
            return [self]
        pairs = (
            Yaml(value.place, fields={"key": Yaml(value.place, text=key), "value": value})
            for key, value in source.fields.items()
        )
        items = pairs if source.fields else source
        return [replace(self, names={**self.names, name.lower(): item}) for item in items if self.fuel.spend()]

    def template(self, call: Yaml) -> Yaml | None:
        """The expanded file that a `template` entry names. None where it is in another repository."""
        name = self._filled(call["template"].text or "").removesuffix("@self")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(call.place.path), name)).lstrip("/")
        template = self.project.parsed(path, parse_yaml) if self.depth < _MAX_NESTING else None
        if not template:
            return None
        self.files.add(path)
        parameters = Yaml(call.place, fields=declared_parameters(template) | self.expand(call["parameters"]).fields)
        return replace(self, names={**self.names, "parameters": parameters}, depth=self.depth + 1).expand(template)

    def _value(self, expression: Expression) -> Yaml | None:
        if expression.operator == "name":
            return self.names.get(str(expression.value))
        if expression.operator != "index" or (holder := self._value(expression.operands[0])) is None:
            return None
        wanted = str(expression.operands[1].value).lower()
        return next((value for key, value in holder.fields.items() if key.lower() == wanted), None)

    def _text(self, expression: Expression) -> str:
        if expression.operator == "literal":
            return str(expression.value).lower().removesuffix(".0")
        value = self._value(expression)
        return HOLE if value is None or value.items or value.fields else (value.text or "").lower()

    def _holds(self, condition: Expression) -> bool | None:
        name = condition.value if condition.operator == "call" else None
        if name in ("and", "or", "not"):
            sides = [self._holds(operand) for operand in condition.operands]
            decisive = name != "and"
            verdict = decisive if decisive in sides else None if None in sides else not decisive
            return verdict if name != "not" or verdict is None else not verdict
        sides_text = [self._text(operand) for operand in (condition.operands if name else [condition])]
        if not sides_text or any(HOLE in text for text in sides_text):
            return None
        if name in ("eq", "ne", "in", "notin"):
            return (sides_text[0] in sides_text[1:]) == (name in ("eq", "in"))
        return None if name else sides_text[0] not in ("", "false", "0")
