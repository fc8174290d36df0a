"""From text to `syntax`. tree-sitter finds the compound commands; lists, pipes and redirections are regrouped here,
because its grammar gives them the wrong precedence."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.regex import regex
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import Token, statements
from rules.syntax.shell.lexer import Lexer

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_CHARACTERS = 300_000
_MAX_NESTING = 24
_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_REDIRECTS = ("file_redirect", "herestring_redirect")
_TRANSPARENT = ("list", "pipeline", "redirected_statement", "negated_command")
_OPERATORS = ("&&", "||", "|", "|&", "!", "&", ";")
# Valid shell that the grammar stumbles over. It is shown a stand-in of the same length; the lexer reads the original.
_AWKWARD_WORDS = regex(
    r"[^\x00-\x7f]|\$\{\{[^\n]{0,300}?\}\}|\$\{[^{}\n'\"`]{1,300}\}|\$\(\([^()\n'\"`]{1,300}\)\)|(?<=\d)#(?=[$\w])"
    r"|(?<!\\)``"
)
_AWKWARD_BLANKS = regex(r"\btime(?=\s+(?:[({]|for\b|while\b))|(?<=<)>|\\(?=\n[ \t]*\n|\n?\Z)")


def parse_script(path: str, text: str) -> sh.Script:
    """Raises `UnreadableError` when most of the file is not understood."""
    script = _Reader(text, Place(path, 1, text.count("\n") + 1)).script()
    gaps = [item.place for item in script.body.items if isinstance(item, sh.Unparsed)]
    if sum(gap.end_line - gap.line + 1 for gap in gaps) * 2 > text.count("\n"):
        raise UnreadableError(f"not understood as shell from line {gaps[0].line}")
    return script


@lru_cache(maxsize=2048)
def parse_snippet(text: str, place: Place) -> sh.Script:
    try:
        return _Reader(text, place).script()
    except (UnreadableError, RecursionError):
        return sh.Script(sh.Block(place, (sh.Unparsed(place),)), ())


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


class _Reader:
    def __init__(self, text: str, place: Place, nesting: int = 0) -> None:
        if len(text) > MAX_CHARACTERS:
            raise UnreadableError(f"over the limit of {MAX_CHARACTERS:,} characters for a shell script")
        if nesting > _MAX_NESTING:
            raise UnreadableError("nested too deeply")
        self._text, self._within, self._nesting = text, place, nesting
        self._line_ends = [match.start() for match in re.finditer("\n", text)]
        self._lexer = Lexer(text, self._span, self._substitution)
        self._comments: list[tuple[Place, str]] = []
        shown = _AWKWARD_WORDS.sub(lambda match: "_" * len(match[0]), text)
        shown = shown.replace(" \\< ", " == ").replace(" \\> ", " == ")
        shown = _AWKWARD_BLANKS.sub(lambda match: " " * len(match[0]), shown)
        self._root = _parser().parse(f"{shown}\n".encode()).root_node

    def script(self) -> sh.Script:
        body = self._block([self._root] if self._root.is_error else self._root.children, self._root)
        return sh.Script(body, tuple(self._comments))

    def _span(self, start: int, end: int) -> Place:
        within = self._within
        first, last = (within.line + bisect_right(self._line_ends, at - 1) for at in (start, max(start, end - 1)))
        return Place(within.path, min(first, within.end_line), min(last, within.end_line))

    def _place(self, node: "Node") -> Place:
        return self._span(*self._range(node))

    def _range(self, node: "Node") -> tuple[int, int]:
        return min(node.start_byte, len(self._text)), min(node.end_byte, len(self._text))

    def _substitution(self, start: int, limit: int) -> tuple[sh.Statement, int]:
        end = limit
        if self._text[start - 1] == "(":
            opener = self._root.descendant_for_byte_range(start - 2, start)
            node = opener.parent if opener and opener.type in ("$(", "<(", ">(") else None
            is_whole = node is not None and node.type.endswith("_substitution") and not node.has_error
            end = node.end_byte - 1 if node and is_whole else self._lexer.closing(start, limit, "()")
        text = re.sub(r"^\s*<(?![<(])", "cat ", self._text[start:end])
        return _Reader(text, self._span(start, end + 1), self._nesting + 1).script().body, end + 1

    def _block(self, nodes: Iterable["Node"], whole: "Node") -> sh.Block:
        tokens: deque[Token] = deque()
        for node in nodes:
            tokens += self._tokens(node)
            if node.is_named and not (node.next_sibling and node.next_sibling.type == "&"):
                tokens.append(";")
        return sh.Block(self._place(whole), tuple(statements(tokens)))

    def _tokens(self, node: "Node") -> Iterator[Token]:
        kind, (start, end) = node.type, self._range(node)
        if kind == "comment":
            self._comments.append((self._place(node), self._text[start:end].lstrip("#").strip()))
        elif kind in _OPERATORS:
            yield kind
        elif kind in _TRANSPARENT:
            for child in node.children:
                yield from self._tokens(child)
        elif kind == "test_command" and self._text.startswith("[[", start):
            tokens = (token for token in self._lexer.tokens(start + 2, end - 2) if token != "\n")
            yield sh.Conditional(self._place(node), tuple(self._as_word(token, node) for token in tokens))
        elif kind in _SIMPLE or kind in _REDIRECTS or kind == "test_command":
            yield from self._lexer.tokens(start, end)
        elif kind == "heredoc_redirect":
            yield from self._here_document(node)
        elif node.is_named:
            yield self._compound(node)

    def _as_word(self, token: sh.Phrase | str, node: "Node") -> sh.Phrase:
        if isinstance(token, sh.Phrase):
            return token
        return sh.Phrase((sh.Literal(token, quoted=True),), token, self._place(node))

    def _here_document(self, node: "Node") -> Iterator[Token]:
        parts = {child.type: self._range(child) for child in node.children}
        marker_start, marker_end = parts.get("heredoc_start", self._range(node))
        start, end = parts.get("heredoc_body", (marker_end, marker_end))
        start = self._text.rfind("\n", 0, start) + 1 if end > start else start
        is_verbatim = bool(re.search(r"['\"\\]", self._text[marker_start:marker_end]))
        body = self._lexer.verbatim(start, end) if is_verbatim else self._lexer.whole(start, end, quoted=True)
        yield sh.Redirect("", "<<-" if "<<-" in parts else "<<", body)
        # The rest of the line, which the grammar files under the here-document.
        yield from (token for token in self._lexer.tokens(marker_end, max(marker_end, start - 1)) if token != "\n")

    def _compound(self, node: "Node") -> sh.Statement:
        place, children = self._place(node), node.children
        body = node.child_by_field_name("body")
        match node.type:
            case "compound_statement" if children[0].type == "((":
                return sh.Calculate(place, self._lexer.whole(node.start_byte + 2, node.end_byte - 2, quoted=True))
            case "compound_statement" | "do_group":
                return self._block(children, node)
            case "subshell":
                return sh.Subshell(place, self._block(children, node))
            case "if_statement":
                return self._if(node, [child for child in children if child.type in ("elif_clause", "else_clause")])
            case "case_statement" if (value := node.child_by_field_name("value")) is not None:
                arms = tuple(self._case_arm(child) for child in children if child.type == "case_item")
                return sh.Case(place, self._lexer.whole(*self._range(value)), arms)
            case "function_definition" if body and (name := node.child_by_field_name("name")):
                return sh.Function(place, self._text[name.start_byte : name.end_byte], self._block([body], body))
            case "for_statement" | "while_statement" | "c_style_for_statement" if body:
                return self._loop(node, body)
        return sh.Unparsed(place)

    def _if(self, node: "Node", clauses: list["Node"]) -> sh.Statement:
        children = [child for child in node.children if child.type not in ("elif_clause", "else_clause")]
        if node.type == "else_clause":
            return self._block(children, node)
        then = next((index for index, child in enumerate(children) if child.type == "then"), len(children))
        condition, body = self._block(children[:then], node), self._block(children[then:], node)
        condition.place = self._span(node.start_byte, children[then - 1].end_byte)
        return sh.If(self._place(node), condition, body, self._if(clauses[0], clauses[1:]) if clauses else None)

    def _case_arm(self, node: "Node") -> sh.CaseArm:
        children = node.children
        close = next((index for index, child in enumerate(children) if child.type == ")"), 0)
        patterns = self._lexer.words(node.start_byte, children[close].start_byte)
        body = self._block(children[close + 1 :], node)
        return sh.CaseArm(
            self._place(node), patterns, body, children[-1].type if children[-1].type in (";&", ";;&") else ";;"
        )

    def _loop(self, node: "Node", body_node: "Node") -> sh.Statement:
        start, end = node.start_byte, body_node.start_byte
        place, body = self._span(start, start + len(self._text[start:end].rstrip())), self._compound(body_node)
        if node.type == "while_statement":
            condition = self._block([child for child in node.children if child.start_byte < end], node)
            condition.place = place
            return sh.While(place, condition, body, until=node.children[0].type == "until")
        if node.type == "for_statement":
            words = self._lexer.words(start, end)
            return sh.For(place, words[1].text, words[3:] if len(words) > 2 else None, body)
        header = re.compile(r"\(\(([^;]*);([^;]*);([^;]*)\)\)").search(self._text, start, end)
        if not header:
            return sh.Unparsed(self._place(node))
        first, test, step = (
            sh.Calculate(place, self._lexer.whole(*header.span(group), quoted=True)) for group in (1, 2, 3)
        )
        always = sh.Block(place, ())
        loop = sh.While(place, test if header[2].strip() else always, body, step=step)
        # Unlike `(( ))`, the first part cannot end the script by being zero.
        return sh.Block(place, (sh.Not(place, first), loop))
