"""As much of Groovy's syntax as a Jenkinsfile needs: statements, their arguments and their blocks."""

from msgspec import Struct, field

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.regex import regex

_TOKEN = regex(
    r"(?P<comment>//.*|^#!.*|/\*(?s:.*?)(?:\*/|\Z))"
    r"|(?P<string>'''(?s:\\.|[^\\])*?(?:'''|\Z)|\"\"\"(?s:\\.|[^\\])*?(?:\"\"\"|\Z)"
    r"|'(?:\\.|[^'\\\n])*+'?|\"(?:\\.|\$\{[^}$\n]*\}|[^\"\\\n])*+\"?)"
    r"|(?P<word>[\w.@]+)|(?P<mark>[^ \t])"
)
_MAX_DEPTH = 60


class Token(Struct, frozen=True):
    text: str
    place: Place

    @property
    def quote(self) -> str:
        """Empty unless it is a string."""
        return next((quote for quote in ("'''", '"""', "'", '"') if self.text.startswith(quote)), "")

    @property
    def content(self) -> str:
        return self.text.removeprefix(self.quote).removesuffix(self.quote)


class Statement(Struct):
    tokens: list[Token] = field(default_factory=list)
    """Without its blocks and its parentheses."""
    blocks: list[list["Statement"]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tokens[0].text if self.tokens else ""

    @property
    def body(self) -> list["Statement"]:
        return [statement for block in self.blocks for statement in block]

    def argument(self, key: str, *, positional: bool = False) -> list[Token]:
        """The tokens of `key: value`, or else of the first argument if that has no key."""
        arguments: list[list[Token]] = [[]]
        for token in self.tokens[1:]:
            if token.text == ",":
                arguments.append([])
            else:
                arguments[-1].append(token)
        named = {tokens[0].text: tokens[2:] for tokens in arguments if len(tokens) > 1 and tokens[1].text == ":"}
        first = arguments[0] if positional and not (arguments[0] and arguments[0][0].text in named) else []
        return named.get(key, first)


def parse_groovy(path: str, text: str) -> list[Statement]:
    tokens, line = [], 1
    for match in _TOKEN.finditer(text):
        last = line + match[0].count("\n")
        if match.lastgroup != "comment":
            tokens.append(Token(match[0], Place(path, line, last)))
        line = last
    return _block(tokens[::-1], 0)


def _block(pending: list[Token], depth: int) -> list[Statement]:
    if depth > _MAX_DEPTH:
        raise UnreadableError(f"nested more than {_MAX_DEPTH} deep")
    statements, brackets = [Statement()], 0
    while pending and (token := pending.pop()).text != "}":
        current = statements[-1]
        if token.text == "{":
            current.blocks.append(_block(pending, depth + 1))
        elif token.text in ("(", ")", "[", "]"):
            brackets += 1 if token.text in "([" else -1
        elif token.text not in ("\n", ";"):
            current.tokens.append(token)
        elif brackets <= 0 and not _continues(current, pending):
            statements.append(Statement())
            brackets = 0
    return [statement for statement in statements if statement.tokens]


def _continues(statement: Statement, pending: list[Token]) -> bool:
    ends_open = bool(statement.tokens) and statement.tokens[-1].text in (",", "+", "=", "\\")
    return ends_open or (bool(pending) and pending[-1].text in ("else", "catch", "finally", "{"))
