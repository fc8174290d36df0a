"""`re`, on RE2, which cannot backtrack for ever. A pattern that RE2 does not have gives unknown matches."""

import re
from functools import lru_cache
from typing import Any

import re2  # type: ignore[import-untyped]

from rules.core.values import HOLE
from rules.model.python.notices import sought
from rules.model.python.objects import Arguments, Native, unwrapped
from rules.model.python.plain import lifted
from rules.model.python.values import Many, Val, derived, is_vague, unknown_from
from rules.model.python.walker import MAX_ITEMS, Walker

_MAX_PATTERN = 2_000
_MAX_MEMORY = 1 << 20
_STEPS_OF_REFUSAL = 1_000
_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s"}
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|#[^\n]*|.", re.DOTALL)
_LEADING_FLAGS = re.compile(r"\(\?([imsx]+)\)")


@lru_cache(maxsize=256)
def _compiled(pattern: str, flags: int) -> Any:
    letters = "".join(letter for flag, letter in _FLAGS.items() if flags & flag) + "x" * bool(flags & re.VERBOSE)
    if leading := _LEADING_FLAGS.match(pattern):
        letters, pattern = letters + leading[1], pattern[leading.end() :]
    if "x" in letters:
        pattern = "".join(token for token in _TOKEN.findall(pattern) if token[0] != "#" and not token.isspace())
    if "{," in pattern or "[:" in pattern:  # the two read these differently
        return None
    options = re2.Options()
    options.max_mem, options.log_errors = _MAX_MEMORY, False
    letters = letters.replace("x", "")
    try:
        return re2.compile((f"(?{letters})" if letters else "") + pattern.replace(r"\Z", r"\z"), options)
    except (re2.error, UnicodeError):
        return None


def _find(it: Walker, given: Arguments) -> Val:
    """The matches by one of `search`, `match`, `fullmatch` or `finditer`: their spans, and the groups' numbers."""
    pattern, flags, subject, how = (unwrapped(given.get(index)).data for index in range(4))
    if type(pattern) is bytes and type(subject) is bytes and pattern.isascii() and subject.isascii():
        pattern, subject = pattern.decode(), subject.decode()
    if is_vague(subject):
        sought(it, given.get(0))
    is_known = type(pattern) is str and type(subject) is str and type(flags) is int and HOLE not in pattern
    compiled = _compiled(pattern, flags) if is_known and len(pattern) <= _MAX_PATTERN else None
    if is_known and (pattern, flags) not in it.patterns:  # as if no other play had compiled it
        it.patterns.add((pattern, flags))
        it.spend(compiled.programsize if compiled else _STEPS_OF_REFUSAL)
    unknown = it.unknown("what the pattern matches is not known", *given.values)
    # RE2's classes of characters are ASCII's.
    if compiled is None or not subject.isascii():
        return it.new_list([Val(Many(), (), unknown.marks)])
    cost = 1 + compiled.groups + (len(subject) * compiled.programsize >> 12)
    it.spend(cost)
    found = _matches(compiled, subject, how, lambda: it.spend(cost))
    # Python's `$` also matches before a last line end.
    if "$" in pattern and subject.endswith("\n") and not flags & re.MULTILINE and "(?m" not in pattern:
        shorter = _matches(compiled, subject[:-1], how, lambda: it.spend(cost)) if how != "fullmatch" else found
        if found and found != shorter:
            return it.new_list([Val(Many(), (), unknown.marks)])
        found = shorter
    if len(found) > MAX_ITEMS:
        return unknown_from(unknown)
    return lifted(it, [(spans, dict(compiled.groupindex)) for spans in found], derived(None, given.values))


def _matches(compiled: Any, subject: str, how: str, pay: Any) -> list[tuple[tuple[int, int], ...]]:
    matches = compiled.finditer(subject) if how == "finditer" else [getattr(compiled, how)(subject)]
    found = []
    for match in filter(None, matches):
        pay()
        found.append(tuple(match.span(group) for group in range(compiled.groups + 1)))
    return found


def _checked_find(it: Walker, given: Arguments) -> Val:
    is_ours = given.get(3).data in ("search", "match", "fullmatch", "finditer")
    return _find(it, given) if is_ours else unknown_from(*given.values)


NATIVES = {"_find": Native(_checked_find)}
