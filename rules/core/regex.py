"""Regular expressions that are compiled when first used.

The rules hold hundreds, most reviews need few, and compiling them all would take a third of a cold start.
"""

import re
from typing import Any, cast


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
