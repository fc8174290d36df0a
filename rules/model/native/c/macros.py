"""Expands the macro with which a statement starts."""

from collections.abc import Mapping

from rules.core.regex import regex
from rules.syntax.c_tokens import Macro, Token, Tokens, closing, split

RUNTIME = regex(r"cu(?:[A-Zb]|da|df|dnn|fft|rand|sparse|solver|tensor|tlass)|hip|nccl|MPI_|roc|nv|hsa")
"""How the names of the GPU and communication libraries start. Their calls return a status, not a result."""
_MAX_EXPANSIONS = 400
_MAX_TOKENS = 2000


class Expander:
    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self._macros = macros
        self._expansions = 0

    def __call__(self, tokens: Tokens) -> Tokens | None:
        """A macro that only checks a library call's status stands for that call."""
        macro = self._macros.get(tokens[0].text)
        if macro is None or self._expansions >= _MAX_EXPANSIONS:
            return None
        end = closing(tokens, 1) if macro.parameters is not None else 0
        given = split(tokens[2:end])
        wraps_call = bool(given) and bool(given[0]) and RUNTIME.match(given[0][0].text)
        if wraps_call and not any("skip" in token.text.lower() for token in (tokens[0], *macro.body)):
            return [*given[0]]
        self._expansions += 1
        bound = dict(zip(macro.parameters or (), given, strict=False))
        bound["__VA_ARGS__"] = [token for part in given[len(macro.parameters or ()) - 1 :] for token in part]
        body = [part for token in macro.body for part in bound.get(token.text, [token])][:_MAX_TOKENS]
        return [*(Token(token.text, *tokens[0][1:]) for token in body), *tokens[end + 1 :]]
