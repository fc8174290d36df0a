"""The statements of a C-family function. Expressions stay tokens."""

import itertools
from collections.abc import Callable, Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.syntax.c_tokens import Token, Tokens, closing, outermost


class Simple(Struct, frozen=True):
    tokens: Tokens
    """Never empty, and without its semicolon."""


class Branch(Struct, frozen=True):
    opener: Token
    test: Tokens
    """Empty where no expression decides: `#if`, `catch`, `case`, or a macro with a body such as `SECTION`."""
    then: "Body"
    otherwise: "Body" = ()


class Repeat(Struct, frozen=True):
    head: Tokens
    body: "Body"


class Tag(Struct, frozen=True):
    """A label for `goto`."""

    name: str


Item = Simple | Branch | Repeat | Tag
Body = tuple[Item, ...]


def place_of(tokens: Tokens) -> Place:
    lines = [token.line for token in tokens if token.path == tokens[0].path]
    return Place(tokens[0].path, lines[0], lines[-1] if 0 <= lines[-1] - lines[0] < 8 else lines[0])


def is_string(token: Token) -> bool:
    return token.text.startswith(('"', 'R"'))


def simples_in(body: Body) -> Iterator[Tokens]:
    for item in body:
        match item:
            case Simple(tokens):
                yield tokens
            case Branch(_, _, then, otherwise):
                yield from simples_in(then + otherwise)
            case Repeat(_, inner):
                yield from simples_in(inner)


class BodyReader:
    def __init__(self, expand: Callable[[Tokens], Tokens | None]) -> None:
        """`expand` gives what a statement stands for, if it starts with a macro."""
        self._expand = expand

    def body(self, tokens: Tokens) -> Body:
        items: list[Item] = []
        position = 0
        while position < len(tokens):
            found, position = self._statement(tokens, position)
            items += found
        return tuple(items)

    def _statement(self, tokens: Tokens, at: int) -> tuple[Body, int]:
        """The statement that starts here, and where the next one does."""
        if at >= len(tokens):
            return (), at
        word = tokens[at].text
        following = tokens[at + 1].text if at + 1 < len(tokens) else ""
        if word == "{":
            end = closing(tokens, at)
            return self.body(tokens[at + 1 : end]), end + 1
        if word == "#if":
            return self._conditional(tokens, at)
        if word in ("if", "for", "while", "switch", "catch"):
            return self._headed(tokens, at + 1 + (following == "constexpr"), tokens[at])
        if word == "do":
            body, end = self._statement(tokens, at + 1)
            close = closing(tokens, end + 1)
            once = [token.text for token in tokens[end + 2 : end + 3]] in (["0"], ["false"])
            return body if once else (Repeat(tokens[end + 2 : close], body),), close + 2
        if word in ("try", "else") or word.startswith("#"):
            return (), at + 1
        if following == ":" and word.isidentifier():
            return (Tag(word),), at + 2
        if following == "(" and word.isupper() and _text_at(tokens, closing(tokens, at + 1) + 1) == "{":
            return self._headed(tokens, at + 1, tokens[at])
        end = next((end for end in outermost(tokens, at) if tokens[end].text == ";"), len(tokens))
        if end == at:
            return (), end + 1
        expanded = self._expand(tokens[at:end])
        return (Simple(tokens[at:end]),) if expanded is None else self.body(expanded), end + 1

    def _headed(self, tokens: Tokens, start: int, opener: Token) -> tuple[Body, int]:
        close = closing(tokens, start)
        head = tokens[start + 1 : close]
        if opener.text == "switch":
            end = closing(tokens, close + 1)
            return self._cases(tokens[close + 2 : end]), end + 1
        body, end = self._statement(tokens, close + 1)
        if opener.text in ("for", "while"):
            return (Repeat(head, body),), end
        if opener.text != "if":
            return (Branch(opener, (), body),), end
        otherwise: Body = ()
        if _text_at(tokens, end) == "else":
            otherwise, end = self._statement(tokens, end + 1)
        return (Branch(opener, head, body, otherwise),), end

    def _cases(self, tokens: Tokens) -> Body:
        starts = [at for at in outermost(tokens) if tokens[at].text in ("case", "default")]
        cases = []
        for start, end in zip(starts, [*starts[1:], len(tokens)], strict=False):
            colon = next((at for at in range(start, end) if tokens[at].text == ":"), end)
            body = self.body(tokens[colon + 1 : end])
            kept = (item for item in body if not (isinstance(item, Simple) and item.tokens[0].text == "break"))
            cases.append(Branch(tokens[start], (), tuple(kept)))
        return tuple(cases)

    def _conditional(self, tokens: Tokens, start: int) -> tuple[Body, int]:
        cuts, depth = [start], 0
        for at in range(start, len(tokens)):
            word = tokens[at].text
            depth += (word == "#if") - (word == "#endif")
            if (word, depth) in (("#else", 1), ("#endif", 0)):
                cuts.append(at)
            if depth == 0:
                break
        branches = [self.body(tokens[first + 1 : last]) for first, last in itertools.pairwise(cuts)]
        chain: Body = branches.pop() if len(branches) > 1 else ()
        for branch in reversed(branches):
            chain = (Branch(tokens[start], (), branch, chain),)
        return chain, cuts[-1] + 1


def _text_at(tokens: Tokens, at: int) -> str:
    return tokens[at].text if at < len(tokens) else ""
