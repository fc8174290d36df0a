"""Time limits as command lines spell them."""

from collections.abc import Callable

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value
from rules.model.world.texts import Text
from rules.model.world.tree import Limit, Word

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = regex(r"(\d{1,12}(?:\.\d{0,9})?|\.\d{1,9})([smhd]?)")
_SLURM_TIME = regex(r"(?:(\d{1,9})-)?(\d{1,9}(?::\d{1,9}){0,2})")


def seconds_of(text: str) -> float | None:
    """A duration as `timeout` and `sleep` take it."""
    match = _DURATION.fullmatch(text.strip())
    return float(match[1]) * _UNITS[match[2]] if match else None


def slurm_seconds(text: str) -> float | None:
    """One of M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. No limit at all is 0."""
    if text.strip().lower() in ("infinite", "unlimited", "-1"):
        return 0
    match = _SLURM_TIME.fullmatch(text.strip())
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return float(int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units, strict=False)))


def slurm_limit(text: str) -> float | None:
    """What SLURM grants for a `--time`: srun(1) says that seconds are rounded up to the next minute."""
    seconds = slurm_seconds(text)
    return seconds and seconds + -seconds % 60


def limit_from(
    word: Word | None, place: Place, name: str, parse: Callable[[str], float | None] = seconds_of
) -> Limit | None:
    """The limit that an argument sets. Zero turns a limit off."""
    if word is None or (seconds := parse(word.data)) == 0:
        return None
    value = None if seconds is None else Value(seconds, word.origins or (place,))
    return Limit(value, place, name, marks=Text.of(word).marks)
