"""A CMake file as commands, with the blocks that they open."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from rules.errors import UnreadableError
from rules.finding import Place

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_BLOCKS = {"if_condition", "foreach_loop", "while_loop", "function_def", "macro_def", "block_def"}
_BRACKET = re.compile(r"\[=*\[")


@dataclass(frozen=True)
class Argument:
    text: str
    quoted: bool = False
    literal: bool = False
    """Written in brackets, so that nothing in it is expanded."""


@dataclass(frozen=True)
class Command:
    name: str
    arguments: tuple[Argument, ...]
    place: Place
    body: tuple["Command", ...] = ()
    others: tuple["Command", ...] = ()
    """The `elseif` and `else` of an `if`."""

    @cached_property
    def inner_names(self) -> frozenset[str]:
        """The commands that it holds, at any depth."""
        return frozenset(name for inner in (*self.body, *self.others) for name in (inner.name, *inner.inner_names))

    @cached_property
    def sets_outside(self) -> bool:
        is_setter = any(argument.text in ("PARENT_SCOPE", "CACHE") for argument in self.arguments)
        return is_setter or any(inner.sets_outside for inner in (*self.body, *self.others))


@cache
def _parser() -> "Parser":
    import tree_sitter_cmake
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_cmake.language()))


def parse_cmake(path: str, text: str) -> tuple[Command, ...]:
    root = _parser().parse(f"{text}\n".encode()).root_node
    if root.is_error or any(child.is_error and child.end_byte >= len(text) for child in root.children):
        raise UnreadableError("not valid CMake")
    return _commands(path, root)


def _commands(path: str, parent: "Node") -> tuple[Command, ...]:
    commands = []
    for node in parent.named_children:
        if node.type == "normal_command":
            commands.append(_command(path, node))
        elif node.type in _BLOCKS:
            commands += _block(path, node)
    return tuple(commands)


def _block(path: str, node: "Node") -> list[Command]:
    clauses = []
    for child in node.named_children:
        if child.type.endswith("_command") and not child.type.startswith("end"):
            following = child.next_named_sibling
            while following is not None and following.type.endswith("comment"):
                following = following.next_named_sibling
            body = _commands(path, following) if following is not None and following.type == "body" else ()
            clauses.append(_command(path, child, body))
    return [Command(c.name, c.arguments, c.place, c.body, tuple(clauses[1:])) for c in clauses[:1]]


def _command(path: str, node: "Node", body: tuple[Command, ...] = ()) -> Command:
    lists = [child for child in node.children if child.type == "argument_list"]
    words = [_text(word) for found in lists for word in found.children if not word.type.endswith("comment")]
    place = Place(path, node.start_point[0] + 1, node.end_point[0] + 1)
    return Command(_text(node.children[0]).lower(), tuple(map(_argument, words)), place, body)


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _argument(word: str) -> Argument:
    if word.startswith('"'):
        return Argument(word[1:-1].replace("\\\n", ""), quoted=True)
    if opening := _BRACKET.match(word):
        return Argument(word[opening.end() : -opening.end()], quoted=True, literal=True)
    return Argument(word)
