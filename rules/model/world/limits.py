"""The arguments and variables by which a command is told of a time limit, whether or not the model knows it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rules.core.regex import regex
from rules.model.world.kinds import program_name
from rules.model.world.texts import Text
from rules.model.world.tree import Node

_TIME_VARIABLE = regex(r"time_?(out|limit)|deadline|(^|_)(seconds|secs?|minutes|mins)$", re.I)
_TIME_FLAG = regex(r"time[-_]?(out|limit)|max[-_]time|deadline")


def time_settings(node: Node) -> Iterator[Text]:
    """Those that depend on anything."""
    named = (node.env[name] for name in filter(_names_a_time, node.env if node.argv else ()))
    yield from (word for word in named if isinstance(word, Text) and word.marks)
    for index, word in enumerate(node.argv[1:], start=1):
        if word.marks and _is_time(node, index):
            yield word


@lru_cache(maxsize=4096)
def _names_a_time(variable: str) -> bool:
    return bool(_TIME_VARIABLE.search(variable))


def _is_time(node: Node, index: int) -> bool:
    words = [word.data for word in node.argv[: index + 1]]
    flag = (words[-1] if words[-1].startswith("-") else words[-2]).partition("=")[0]
    if flag in ("-t", "--time"):
        return any(below.limit for below, _ in node.walk())
    earlier = [word for word in words[:-1] if not re.match(r"-|[A-Z]+$|\d", word)]
    is_flag = flag.startswith("-") and bool(_TIME_FLAG.search(flag))
    return is_flag or (bool(earlier) and program_name(earlier[-1]) == "timeout")
