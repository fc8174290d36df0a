"""Turns the tokens of a C-family function into an outline."""

import itertools
import re
from collections.abc import Iterator, Mapping

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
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
from rules.syntax.c_tokens import Macro, Token, Tokens, closing, outermost, split

_MAX_EXPANSIONS = 400
_PRINTER = regex(r"print|^f?puts$|^c(out|err|log)$|^perror$|log|warn|info|msg|message|report|skip|note|say", re.I)
_CHECK = regex(r"assert|^(EXPECT|REQUIRE|FAIL|ADD_FAILURE|CHECK$|VERIFY)|^(abort|terminate|errx?|MPI_Abort)$", re.I)
_EXITS = ("exit", "_exit", "_Exit", "quick_exit")
_PRECEDENCE = (("||",), ("&&",), ("==", "!="), ("<", ">", "<=", ">="))
_UPDATES = ("+=", "-=", "*=", "/=", "|=", "&=", "^=", "++", "--")
_NOT_WORK = {"sizeof", "c_str", "size", "what", "str", "getenv", "int", "strerror", "endl"}


def _place(tokens: Tokens) -> Place:
    lines = [token.line for token in tokens if token.path == tokens[0].path]
    return Place(tokens[0].path, lines[0], lines[-1] if 0 <= lines[-1] - lines[0] < 8 else lines[0])


def _is_string(token: Token) -> bool:
    return token.text.startswith(('"', 'R"'))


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
        self._expansions = 0

    def block(self, tokens: Tokens) -> Block:
        statements: list[Statement] = []
        position = 0
        while position < len(tokens):
            found, position = self._statement(tokens, position)
            statements += found
        return tuple(statements)

    def _statement(self, tokens: Tokens, at: int) -> tuple[Block, int]:
        """The statement that starts here, and where the next one does."""
        if at >= len(tokens):
            return (), at
        word = tokens[at].text
        following = tokens[at + 1].text if at + 1 < len(tokens) else ""
        if word == "{":
            end = closing(tokens, at)
            return self.block(tokens[at + 1 : end]), end + 1
        if word == "#if":
            return self._conditional(tokens, at)
        if word in ("if", "for", "while", "switch", "catch"):
            return self._headed(tokens, at + 1 + (following == "constexpr"), word)
        if word == "do":
            body, end = self._statement(tokens, at + 1)
            once = [token.text for token in tokens[end + 2 : end + 3]] in (["0"], ["false"])
            return body if once else (Loop(body),), closing(tokens, end + 1) + 2
        if word in ("try", "else") or word.startswith("#"):
            return (), at + 1
        if following == ":" and word.isidentifier():
            return (Label(word),), at + 2
        end = next((end for end in outermost(tokens, at) if tokens[end].text == ";"), len(tokens))
        return tuple(self._simple(tokens[at:end])), end + 1

    def _headed(self, tokens: Tokens, opener: int, word: str) -> tuple[Block, int]:
        close = closing(tokens, opener)
        head = tokens[opener + 1 : close]
        if word == "switch":
            end = closing(tokens, close + 1)
            return self._cases(tokens[close + 2 : end]), end + 1
        body, end = self._statement(tokens, close + 1)
        if word == "catch":
            return (If(UNKNOWN, body),), end
        if word != "if":
            counters = tuple(Assign(token.text, UNKNOWN) for token in head if token.text in ("i", "j", "k"))
            return (Loop((*counters, *body)),), end
        otherwise: Block = ()
        if end < len(tokens) and tokens[end].text == "else":
            otherwise, end = self._statement(tokens, end + 1)
        return (If(expression(head), body, otherwise),), end

    def _cases(self, tokens: Tokens) -> Block:
        starts = [at for at in outermost(tokens) if tokens[at].text in ("case", "default")]
        cases = []
        for start, end in zip(starts, [*starts[1:], len(tokens)], strict=False):
            colon = next((at for at in range(start, end) if tokens[at].text == ":"), end)
            body = self.block(tokens[colon + 1 : end])
            cases.append(If(UNKNOWN, tuple(step for step in body if step != Leave(Way.NEXT_ROUND))))
        return tuple(cases)

    def _conditional(self, tokens: Tokens, start: int) -> tuple[Block, int]:
        cuts, depth = [start], 0
        for at in range(start, len(tokens)):
            word = tokens[at].text
            depth += (word == "#if") - (word == "#endif")
            if (word, depth) in (("#else", 1), ("#endif", 0)):
                cuts.append(at)
            if depth == 0:
                break
        branches = [self.block(tokens[first + 1 : last]) for first, last in itertools.pairwise(cuts)]
        chain: Block = branches.pop() if len(branches) > 1 else ()
        for branch in reversed(branches):
            chain = (If(UNKNOWN, branch, chain),)
        return chain, cuts[-1] + 1

    def _simple(self, tokens: Tokens) -> Iterator[Statement]:
        if not tokens:
            return
        first = tokens[0].text
        if first == "return":
            yield from self._printed(tokens)
            yield Leave(Way.RETURN, expression(tokens[1:]), _place(tokens))
        elif first in ("break", "continue"):
            yield Leave(Way.NEXT_ROUND)
        elif first == "goto":
            yield Leave(Way.GOTO, Name(tokens[-1].text))
        elif first == "throw":
            yield FAIL
        elif (expanded := self._expanded(tokens)) is not None:
            yield from self.block(expanded)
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
        if isinstance(value, Call) and name in _EXITS:
            yield Leave(Way.EXIT, value.arguments[0] if value.arguments else UNKNOWN, _place(tokens))
        elif _CHECK.search(name or words[0]):
            yield assertion(value)
        elif "<<" not in words and not re.search(r"printf?(ln)?$|^f?puts$|^perror$|^LOG", name):
            yield Assign(None, value)

    def _printed(self, tokens: Tokens) -> Iterator[Say]:
        if not any(_PRINTER.search(token.text) for token in tokens[:6] if token.text.isidentifier()):
            return
        spelled = [part for token in tokens for part in self._spelled(token)]
        text = "".join(
            re.sub(r"\\(033\[[\d;]*m|.)", " ", t.text.strip('"')) if _is_string(t) else HOLE for t in spelled
        )
        text = re.sub(f"{HOLE}+", HOLE, text).strip(f"{HOLE} ")
        if notice := notice_in(text, _place(tokens), self._skips):
            lists = (part for part in split(tokens, "<<")[1:] or [tokens[2:-1]])
            shown = (value for part in lists for value in _parts(part) if isinstance(value, Name))
            yield Say(notice, tuple(value for value in shown if value.name not in ("std", "stderr", "stdout")))

    def _spelled(self, token: Token) -> Tokens:
        """A named string constant as its text."""
        macro = self._macros.get(token.text)
        value = macro.body if macro and macro.parameters is None else self._constants.get(token.text, ())
        return value if value and all(map(_is_string, value)) else [token]

    def _expanded(self, tokens: Tokens) -> Tokens | None:
        """The statement with its leading macro expanded, unless that only checks a library call's status."""
        macro = self._macros.get(tokens[0].text)
        if macro is None or self._expansions >= _MAX_EXPANSIONS:
            return None
        end = closing(tokens, 1) if macro.parameters is not None else 0
        given = split(tokens[2:end])
        wraps_call = bool(given) and bool(given[0]) and re.match(r"cu|hip|nccl|MPI_|roc|nv|hsa", given[0][0].text)
        if wraps_call and not any("skip" in token.text.lower() for token in (tokens[0], *macro.body)):
            return [*given[0]]
        self._expansions += 1
        bound = dict(zip(macro.parameters or (), given, strict=False))
        bound["__VA_ARGS__"] = [token for part in given[len(macro.parameters or ()) - 1 :] for token in part]
        body = [part for token in macro.body for part in bound.get(token.text, [token])][:2000]
        return [*(Token(token.text, *tokens[0][1:]) for token in body), *tokens[end + 1 :]]
