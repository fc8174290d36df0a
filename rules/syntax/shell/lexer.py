"""Splits the text of simple commands into words, and words into their parts.

The grammar's own view of words is not used: it splits some words in two, and joins some lines into one command.
"""

import re
from collections.abc import Callable, Iterator

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.syntax.shell.tree import Arithmetic, ArrayLiteral, Literal, Parameter, Part, Phrase, Statement, Substitution

_BLANK = regex(r"(?:[ \t]|\\\n|\\\Z|#[^\n]*)*")
_OPERATOR = regex(r"\n|&&|\|\||\|&|\d*(?:&>>|&>|>>|>&|<&|>\||<<<|<>|[<>](?!\())|[;&|()]")
_PLAIN = regex(r"[^\s\\'\"$`;&|()<>]+")
_PLAIN_IN_QUOTES = regex(r"[^\\\"$`]+")
_NAME = regex(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_BRACED = regex(r"([#!](?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])", re.ASCII)
_MODIFIER = regex(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@*]")
_ANSI_STRING = regex(r"\$'((?:[^'\\]|\\.)*)'?", re.S)
_BACKTICKS = regex(r"`((?:[^`\\]|\\.)*)`?", re.S)
_SKIPPED = regex(r"""\\.|'[^']*'|(?<=\s)#[^\n]*|.""", re.S)
_ESCAPES = dict(zip("ntrabefvE\\'\"", "\n\t\r\a\b\x1b\f\v\x1b\\'\"", strict=True))
_ESCAPE = regex(r"\\(?:(0[0-7]{0,3}|[0-7]{1,3})|x([\da-fA-F]{1,2})|u([\da-cA-C][\da-fA-F]{3})|(.))")


def unescaped(text: str) -> str:
    """As `$'...'` and `printf` read backslashes. A NUL separates records, so it is kept as a line end."""

    def character(match: re.Match[str]) -> str:
        if match[4]:
            return _ESCAPES.get(match[4], match[0])
        return chr((int(match[1], 8) if match[1] else int(match[2] or match[3], 16)) or ord("\n"))

    return _ESCAPE.sub(character, text)


class Lexer:
    def __init__(
        self, text: str, place: Callable[[int, int], Place], substitution: Callable[[int, int], tuple[Statement, int]]
    ) -> None:
        """`substitution(start, limit)` parses the body that begins at `start`, and says where it ends."""
        self.text = text
        self._place = place
        self._substitution = substitution

    def tokens(self, start: int, end: int) -> Iterator[Phrase | str]:
        """Words, and operators as strings."""
        is_pattern = False
        while (start := self._match(_BLANK, start, end).end()) < end:
            if not is_pattern and (operator := _OPERATOR.match(self.text, start, end)):
                yield operator[0]
                start = operator.end()
                continue
            parts, stop = self._word(start, end, is_pattern)
            stop = max(stop, start + 1)
            yield self._phrase(parts, start, stop)
            is_pattern, start = self.text[start:stop] == "=~", stop

    def words(self, start: int, end: int) -> tuple[Phrase, ...]:
        return tuple(token for token in self.tokens(start, end) if isinstance(token, Phrase))

    def whole(self, start: int, end: int, *, quoted: bool = False) -> Phrase:
        """All of this text as one word, spaces and all."""
        parts: list[Part] = []
        at = start
        while at < end:
            at = self._in_quotes(parts, at, end) if quoted else self._unquoted(parts, at, end)
        return self._phrase(parts, start, end)

    def verbatim(self, start: int, end: int) -> Phrase:
        return self._phrase([Literal(self.text[start:end], quoted=True)], start, end)

    def closing(self, start: int, end: int, brackets: str) -> int:
        """Where the bracket that was opened just before `start` closes."""
        depth, in_string = 1, False
        while start < end:
            char = self.text[start]
            if char == '"':
                in_string = not in_string
            elif not in_string:
                depth += (char == brackets[0]) - (char == brackets[1])
                if depth == 0:
                    return start
            if char == "\\" or (char in "'#" and not in_string and (char == "'" or brackets == "()")):
                start = self._match(_SKIPPED, start, end).end()
            else:
                start += 1
        return end

    def _match(self, pattern: re.Pattern[str], start: int, end: int) -> re.Match[str]:
        match = pattern.match(self.text, start, max(start, end))
        assert match
        return match

    def _phrase(self, parts: list[Part], start: int, end: int) -> Phrase:
        return Phrase(tuple(parts), self.text[start:end], self._place(start, end))

    def _word(self, start: int, end: int, is_pattern: bool) -> tuple[list[Part], int]:
        text, at = self.text, start
        parts: list[Part] = []
        while at < end and not text[at].isspace():
            char = text[at]
            if char in "<>" and text.startswith("(", at + 1):
                body, at = self._substitution(at + 2, end)
                parts.append(Substitution(body, quoted=True, is_file=True))
            elif char == "(" and (is_pattern or (at > start and text[at - 1] in "=?*+@!")):
                close = self.closing(at + 1, end, "()")
                if text[at - 1] == "=" and not is_pattern:
                    parts.append(ArrayLiteral(self.words(at + 1, close)))
                else:
                    parts += self.whole(at, min(close + 1, end)).parts
                at = close + 1
            elif char in ";&|()<>" and not (is_pattern and char in "|<>"):
                break
            else:
                at = self._unquoted(parts, at, end)
        return parts, min(at, end)

    def _unquoted(self, parts: list[Part], at: int, end: int) -> int:
        text, char = self.text, self.text[at]
        if plain := _PLAIN.match(text, at, end):
            parts.append(Literal(plain[0], quoted=False))
            return plain.end()
        if char == "\\":
            if at + 1 < end and text[at + 1] != "\n":
                parts.append(Literal(text[at + 1], quoted=True))
            return at + 2
        if char == "'":
            close = text.find("'", at + 1, end)
            close = end if close < 0 else close
            parts.append(Literal(text[at + 1 : close], quoted=True))
            return close + 1
        if char == '"':
            at, before = at + 1, len(parts)
            while at < end and text[at] != '"':
                at = self._in_quotes(parts, at, end)
            if len(parts) == before:
                parts.append(Literal("", quoted=True))
            return at + 1
        if text.startswith('$"', at):
            return at + 1
        if string := _ANSI_STRING.match(text, at, end):
            parts.append(Literal(unescaped(string[1]), quoted=True))
            return string.end()
        return self._expansion(parts, at, end, quoted=False)

    def _in_quotes(self, parts: list[Part], at: int, end: int) -> int:
        if plain := _PLAIN_IN_QUOTES.match(self.text, at, end):
            parts.append(Literal(plain[0], quoted=True))
            return plain.end()
        if self.text[at] == "\\" and at + 1 < end and self.text[at + 1] in '$`"\\\n':
            parts.append(Literal(self.text[at + 1].strip("\n"), quoted=True))
            return at + 2
        return self._expansion(parts, at, end, quoted=True)

    def _expansion(self, parts: list[Part], at: int, end: int, *, quoted: bool) -> int:
        text = self.text
        if text[at] == "`":
            stop = self._match(_BACKTICKS, at, end).end()
            parts.append(Substitution(self._substitution(at + 1, stop - 1)[0], quoted))
        elif text.startswith("$((", at) and text.startswith("))", close := self.closing(at + 3, end, "()")):
            parts.append(Arithmetic(self.whole(at + 3, close, quoted=True)))
            stop = close + 2
        elif text.startswith("$(", at):
            body, stop = self._substitution(at + 2, end)
            parts.append(Substitution(body, quoted))
        elif text.startswith("${", at):
            stop = self.closing(at + 2, end, "{}") + 1
            parts.append(self._parameter(at + 2, stop - 1, quoted))
        elif text[at] == "$" and (name := _NAME.match(text, at + 1, end)):
            parts.append(Parameter(name[0], quoted))
            stop = name.end()
        else:
            parts.append(Literal(text[at], quoted))
            stop = at + 1
        return stop

    def _parameter(self, at: int, end: int, quoted: bool) -> Part:
        name = _BRACED.match(self.text, at, end)
        if not name:
            return Literal(HOLE, quoted)  # such as a template's `${{ ... }}`
        parameter, at = Parameter(name[2], quoted, prefix=name[1] or ""), name.end()
        if self.text.startswith("[", at, end):
            close = self.closing(at + 1, end, "[]")
            parameter.index, at = self.whole(at + 1, close), close + 1
        if at >= end:
            return parameter
        if not (modifier := _MODIFIER.match(self.text, at, end)):
            return Literal(HOLE, quoted)
        read = self._default_in_quotes if quoted and modifier[0][-1] in "-=+?" else self.whole
        parameter.operator, parameter.operand = modifier[0], read(modifier.end(), end)
        return parameter

    def _default_in_quotes(self, start: int, end: int) -> Phrase:
        """There a single quote is a character like any other."""
        parts: list[Part] = []
        at = start
        while at < end:
            if self.text[at] == "'":
                parts.append(Literal("'", quoted=True))
                at += 1
            else:
                at = self._unquoted(parts, at, end)
        return self._phrase(parts, start, end)
