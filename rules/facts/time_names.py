"""What a name suggests about time. It is a hint for where to look."""

import re
from functools import lru_cache

UNIT = r"milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?"
_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0, "d": 86400.0}
_TIME_WORDS = frozenset(
    {"timeout", "timeouts", "deadline", "walltime", "sleep"} | {"seconds", "secs", "sec", "minutes", "mins", "hours"}
)
_TIME_ENDINGS = ("cap", "budget", "time", "limit", "wait", "watchdog", "s", "ms")


def unit_seconds(unit: str) -> float:
    unit = unit.lower()
    return _UNITS["ms" if unit.startswith(("ms", "milli")) else unit[0]]


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


@lru_cache(maxsize=4096)
def is_time_name(name: str) -> bool:
    words = words_of(name)
    return not _TIME_WORDS.isdisjoint(words) or (bool(words) and words[-1] in _TIME_ENDINGS)


def unit_in_name(name: str) -> float | None:
    words = words_of(name)
    for position, word in reversed(list(enumerate(words))):
        if re.fullmatch(UNIT, word) and (position == len(words) - 1 > 0 or len(word) > 3):
            return unit_seconds(word)
    return None
