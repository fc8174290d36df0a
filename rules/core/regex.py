"""Regular expressions that are compiled when first used.

The rules hold hundreds, most reviews need few, and compiling them all would take a third of a cold start.
"""

import re
from functools import cached_property
from typing import Any, cast

import re2  # type: ignore[import-untyped]


class _Deferred:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, found)
        return found


def regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Use it through its methods: the functions of `re` accept only the real thing."""
    return cast(re.Pattern[str], _Deferred(pattern, flags))


class Sign:
    """A pattern that whole files are tested for. On alternatives RE2 is many times quicker than `re`."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    @cached_property
    def _compiled(self) -> Any:
        return re2.compile(self._pattern.encode())

    def is_in(self, text: str) -> bool:
        return self._compiled.search(text.encode(errors="replace")) is not None
