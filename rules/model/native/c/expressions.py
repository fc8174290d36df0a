"""Splits the tokens of a C-family expression or declaration at their outermost operators."""

import re

from rules.core.regex import regex
from rules.syntax.c_tokens import Tokens, outermost

ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "|=", "&=", "^=")
_PRECEDENCE = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_RANKS = {symbol: rank for rank, symbols in enumerate(_PRECEDENCE) for symbol in symbols.split()}
_NUMBER = regex(r"((?:\d{1,18}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)[fFuUlL]{0,3}")
_MAX_TEMPLATE = 24


def number_in(text: str) -> float | None:
    found = _NUMBER.fullmatch(text)
    return float(found[1]) if found else None


def plain(tokens: Tokens) -> Tokens:
    """Without namespaces and template arguments, whose `<` and `>` are no comparisons."""
    kept, at = [], 0
    while at < len(tokens):
        token, end = tokens[at], _end_of_template(tokens, at + 1) if tokens[at].text.isidentifier() else at + 1
        is_scope = token.text.isidentifier() and token.text != "return" and end < len(tokens)
        if token.text != "::" and not (is_scope and tokens[end].text == "::"):
            kept.append(token)
        at = end
    return kept


def _end_of_template(tokens: Tokens, start: int) -> int:
    depth = 0
    for at, token in enumerate(tokens[start : start + _MAX_TEMPLATE], start):
        depth += {"<": 1, ">": -1, ">>": -2}.get(token.text, 0)
        if depth <= 0:
            return at + 1 if at > start and not depth else start
        if not re.fullmatch(r"\w+|::|[<>,*]|>>", token.text):
            break
    return start


def position_of(tokens: Tokens, *symbols: str) -> int | None:
    return next((at for at in outermost(tokens) if tokens[at].text in symbols), None)


def weakest_operator(tokens: Tokens) -> int | None:
    """Where the binary operator stands that is applied last."""
    found = None
    for at in outermost(tokens):
        rank = _RANKS.get(tokens[at].text)
        is_binary = rank is not None and at > 0 and re.search(r"""[\w)\]}"'.]$|\+\+|--""", tokens[at - 1].text)
        if is_binary and rank is not None and (found is None or rank <= _RANKS[tokens[found].text]):
            found = at
    return found


def declared_at(tokens: Tokens) -> int | None:
    """Where the name stands in a declaration such as `const float *out = …`; None for any other statement."""
    end = next((at for at, token in enumerate(tokens) if not re.fullmatch(r"\w+|[*&]|&&", token.text)), len(tokens))
    is_typed = end > 1 and tokens[0].text.isidentifier() and tokens[0].text not in ("delete", "goto", "using")
    follows = end == len(tokens) or tokens[end].text in ("=", "(", "[", "{", ",", ":")
    return end - 1 if is_typed and follows and tokens[end - 1].text.isidentifier() else None
