"""Turns the statements of a C-family function into an outline."""

import re
from collections.abc import Iterator, Mapping

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.native.c.frameworks import EXITS
from rules.model.native.outcomes.notices import notice_in
from rules.model.native.outcomes.outline import (
    FAIL,
    UNKNOWN,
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
    Say,
    Statement,
    Way,
    assertion,
)
from rules.syntax.c_statements import Body, Branch, Item, Repeat, Simple, Tag, is_string, place_of
from rules.syntax.c_tokens import Macro, Token, Tokens, outermost, split

_PRINTER = regex(r"print|^f?puts$|^c(out|err|log)$|^perror$|log|warn|info|msg|message|report|skip|note|say", re.I)
_CHECK = regex(r"assert|^(EXPECT|REQUIRE|FAIL|ADD_FAILURE|CHECK$|VERIFY)|^(abort|terminate|errx?|MPI_Abort)$", re.I)
_PRECEDENCE = (("||",), ("&&",), ("==", "!="), ("<", ">", "<=", ">="))
_UPDATES = ("+=", "-=", "*=", "/=", "|=", "&=", "^=", "++", "--")
_NOT_WORK = {"sizeof", "c_str", "size", "what", "str", "getenv", "int", "strerror", "endl"}


def expression(tokens: Tokens) -> Expression:
    tops = list(outermost(tokens))
    words = [tokens[at].text for at in tops]
    if "?" in words and ":" in words[words.index("?") :]:
        ask = tops[words.index("?")]
        colon = tops[words.index(":", words.index("?"))]
        return Operation("?:", tuple(map(expression, (tokens[:ask], tokens[ask + 1 : colon], tokens[colon + 1 :]))))
    for symbols in _PRECEDENCE:
        used = [word for word in words if word in symbols]
        if used and (len(used) == 1 or used[0] in ("&&", "||")):
            return Operation(used[0], tuple(map(expression, split(tokens, used[0]))))
    while words[1:2] == ["::"] or words[:1] == ["::"]:
        tops, words = tops[1:], words[1:]
    match words:
        case ["!", _, *_]:
            return Operation("!", (expression(tokens[1:]),))
        case ["("] | ["static_cast", "<", _, ">", "("]:
            return expression(tokens[tops[-1] + 1 : -1])
        case [word] if re.fullmatch(r"\d{1,9}", word):
            return int(word)
        case [word] if word.isidentifier():
            return Name(word)
        case [word, "("] | [word, "<", _, ">", "("] if word.isidentifier() and word not in _NOT_WORK:
            return Call(word, tuple(map(expression, split(tokens[tops[-1] + 1 : -1]))))
    return Operation("", tuple(_parts(tokens)))


def _parts(tokens: Tokens) -> Iterator[Expression]:
    """The names and calls in an expression that is not followed."""
    for at, token in enumerate(tokens):
        if token.text.isidentifier() and token.text not in _NOT_WORK:
            if at + 1 < len(tokens) and tokens[at + 1].text in ("(", "<<<"):
                given = (Name(other.text) for other in tokens[at + 2 : at + 40] if other.text.isidentifier())
                yield Call(token.text, (UNKNOWN, Operation("", tuple(given))))
            else:
                yield Name(token.text)


class StatementReader:
    def __init__(self, macros: Mapping[str, Macro], constants: Mapping[str, Tokens], skips: tuple[str, ...]) -> None:
        self._macros = macros
        self._constants = constants
        self._skips = skips

    def block(self, body: Body) -> Block:
        return tuple(statement for item in body for statement in self._statement(item))

    def _statement(self, item: Item) -> Iterator[Statement]:
        match item:
            case Simple(tokens):
                yield from self._simple(tokens)
            case Branch(_, test, then, otherwise):
                yield If(expression(test), self.block(then), self.block(otherwise))
            case Repeat(head, body):
                counters = (Assign(token.text, UNKNOWN) for token in head if token.text in ("i", "j", "k"))
                yield Loop((*counters, *self.block(body)))
            case Tag(name):
                yield Label(name)

    def _simple(self, tokens: Tokens) -> Iterator[Statement]:
        first = tokens[0].text
        if first == "return":
            yield from self._printed(tokens)
            yield Leave(Way.RETURN, expression(tokens[1:]), place_of(tokens))
        elif first in ("break", "continue"):
            yield Leave(Way.NEXT_ROUND)
        elif first == "goto":
            yield Leave(Way.GOTO, Name(tokens[-1].text))
        elif first == "throw":
            yield FAIL
        else:
            yield from self._effects(tokens)

    def _effects(self, tokens: Tokens) -> Iterator[Statement]:
        tops = list(outermost(tokens))
        words = [tokens[at].text for at in tops]
        if "=" in words[1:]:
            cut = tops[words.index("=", 1)]
            values = split(tokens[cut + 1 :]) or [[]]
            yield Assign(
                tokens[cut - 1].text, expression(values[0]) if "<" not in words or len(values) == 1 else UNKNOWN
            )
            for declared in values[1:]:
                yield from self._effects(declared) if any(token.text == "=" for token in declared) else ()
            return
        if any(word in _UPDATES for word in words):
            yield Assign(None, Operation("", tuple(_parts(tokens))))
            yield from (Assign(word, UNKNOWN) for word in words if word.isidentifier())
            return
        value = expression(tokens)
        name = value.name if isinstance(value, Call) else ""
        yield from self._printed(tokens)
        if isinstance(value, Call) and name in EXITS:
            yield Leave(Way.EXIT, value.arguments[0] if value.arguments else UNKNOWN, place_of(tokens))
        elif _CHECK.search(name or words[0]):
            yield assertion(value)
        elif "<<" not in words and not re.search(r"printf?(ln)?$|^f?puts$|^perror$|^LOG", name):
            yield Assign(None, value)

    def _printed(self, tokens: Tokens) -> Iterator[Say]:
        if not any(_PRINTER.search(token.text) for token in tokens[:6] if token.text.isidentifier()):
            return
        spelled = [part for token in tokens for part in self._spelled(token)]
        text = "".join(re.sub(r"\\(033\[[\d;]*m|.)", " ", t.text.strip('"')) if is_string(t) else HOLE for t in spelled)
        text = re.sub(f"{HOLE}+", HOLE, text).strip(f"{HOLE} ")
        if notice := notice_in(text, place_of(tokens), self._skips):
            lists = (part for part in split(tokens, "<<")[1:] or [tokens[2:-1]])
            shown = (value for part in lists for value in _parts(part) if isinstance(value, Name))
            yield Say(notice, tuple(value for value in shown if value.name not in ("std", "stderr", "stdout")))

    def _spelled(self, token: Token) -> Tokens:
        """A named string constant as its text."""
        macro = self._macros.get(token.text)
        value = macro.body if macro and macro.parameters is None else self._constants.get(token.text, ())
        return value if value and all(map(is_string, value)) else [token]
