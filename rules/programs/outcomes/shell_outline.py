"""A shell script as an outline. The status of its last command is the variable `?`."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rules.finding import Place
from rules.programs.outcomes.notices import notice_in
from rules.programs.outcomes.outline import (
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
from rules.values import HOLE

if TYPE_CHECKING:
    from tree_sitter import Node

_STATUS = Name("?")
_NO_WORK = ("[", "test", "rm", "kill", "cd", "popd", "set", "trap", "shift", "cat", "sleep")


def _text(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _value(word: str) -> Expression:
    word = word.strip("\"'")
    variable = re.fullmatch(r"\$\{?(\w+|\?)\}?", word)
    return int(word) if re.fullmatch(r"\d{1,3}", word) else Name(variable[1]) if variable else UNKNOWN


class ShellScript:
    """An `Outline`."""

    def __init__(self, path: str, text: str, skip_patterns: tuple[str, ...]) -> None:
        import tree_sitter_bash
        from tree_sitter import Language, Parser

        self._path = path
        self._skips = skip_patterns
        self._functions: dict[str, Function] = {}
        self._set_in_functions: set[str] = set()
        self._depth = 0
        root = Parser(Language(tree_sitter_bash.language())).parse(text.encode()).root_node
        self.entry: Block = () if root.has_error else (*self._block(root.children), Leave(Way.EXIT, _STATUS))

    def function(self, name: str) -> Function | None:
        return self._functions.get(name)

    def constant(self, name: str) -> int | None:
        return None

    def _block(self, nodes: Iterable["Node"]) -> Block:
        return tuple(step for node in nodes if node.is_named for step in self._statement(node))

    def _statement(self, node: "Node") -> Iterator[Statement]:
        children = node.named_children
        match node.type:
            case "function_definition":
                self._depth += 1
                body = (*self._block(children[1:]), Leave(Way.RETURN, _STATUS))
                self._depth -= 1
                self._functions[_text(children[0])] = Function((), body)
            case "if_statement" | "elif_clause":
                yield from self._branches(node.children)
            case "list" if len(children) > 1:
                rest = self._block(children[1:])
                is_and = any(child.type == "&&" for child in node.children)
                yield from (*self._block(children[:1]), If(_STATUS, () if is_and else rest, rest if is_and else ()))
            case "for_statement" | "while_statement" | "c_style_for_statement":
                yield Loop(self._block(children[-1:]))
            case "case_statement":
                yield from (If(UNKNOWN, self._block(item.children)) for item in children if item.type == "case_item")
            case "variable_assignment":
                name = _text(children[0])
                self._set_in_functions.update([name] if self._depth else [])
                yield Assign(name, _value(_text(node.child_by_field_name("value"))))
            case "command":
                yield from self._command(node)
            case "compound_statement" | "do_group" | "redirected_statement" | "else_clause" | "declaration_command":
                yield from self._block(children)
            case "pipeline" | "subshell" | "negated_command" | "test_command":
                yield Assign("?", UNKNOWN if node.type == "test_command" else Call(node.type))
        if "((" in _text(node)[:8]:
            yield from (Assign(name, UNKNOWN) for name in re.findall(r"\w+", _text(node)))

    def _branches(self, parts: list["Node"]) -> Iterator[Statement]:
        kinds = [part.type for part in parts]
        start = kinds.index("then") if "then" in kinds else len(parts)
        end = next((at for at, kind in enumerate(kinds) if kind in ("elif_clause", "else_clause")), len(parts))
        otherwise: Block = (Assign("?", 0),)
        if end < len(parts):
            is_else = kinds[end] == "else_clause"
            otherwise = (
                self._block([parts[end]]) if is_else else tuple(self._branches(parts[end].children + parts[end + 1 :]))
            )
        yield from self._block(parts[:start])
        yield If(_STATUS, otherwise, self._block(parts[start:end]))

    def _command(self, node: "Node") -> Iterator[Statement]:
        name = _text(node.child_by_field_name("name"))
        words = [_text(word) for word in node.children_by_field_name("argument")]
        place = Place(self._path, node.start_point[0] + 1, node.end_point[0] + 1)
        if name in ("exit", "return"):
            yield Leave(Way[name.upper()], _value(words[0]) if words else _STATUS, place)
        elif name in ("break", "continue"):
            yield Leave(Way.NEXT_ROUND)
        elif name in ("echo", "printf", "true", ":"):
            text = " ".join(word.strip("\"'") for word in words if not re.fullmatch("-[en]", word))
            if notice := notice_in(re.sub(r"\$\{?[\w*@]+\}?", HOLE, text), place, self._skips):
                yield Say(notice)
            yield Assign("?", 0)
        else:
            yield Assign("?", UNKNOWN if name in _NO_WORK else Call(name))
            yield from (Assign(variable, UNKNOWN) for variable in self._set_in_functions if name in self._functions)
