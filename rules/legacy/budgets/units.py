"""Limits whose figure was meant in one unit and is read in another."""

import ast
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.prose import code, duration, figure
from rules.core.regex import regex
from rules.facts.limits import line_at, variable_at
from rules.facts.time_sites import python_times
from rules.legacy.python.module import last_name, load
from rules.legacy.python.values import Frame, number
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

_SUFFIXES = {
    "milliseconds": r"ms|msecs?|millis|milliseconds",
    "seconds": r"s|secs?|seconds",
    "minutes": r"mins?|minutes",
    "hours": r"hrs?|hours",
}
_SECONDS = {"milliseconds": 0.001, "seconds": 1, "minutes": 60, "hours": 3600}
_NUMBER = regex(r"""(?:[=:,]-?|\()\s*["']?(\d[\d_]{0,11})["'})]*\s*,?\s*(?:#.*)?$""")
_KNOWN_PROGRAMS = ("pytest", "ctest", "mpirun", "mpiexec", "srun")
_TOO_MANY_DAYS = 10
_HALF_HOURS_IN_SECONDS = (1800, 3600, 5400)


class Mistake(Struct, frozen=True):
    place: Place
    name: str
    why: str
    """A sentence."""


def has_known_unit(node: Node, limit: Limit) -> bool:
    """A project's own wrapper may well count its flag in the unit that the variable names."""
    return node.kind is not Kind.COMMAND or not limit.name.startswith("-") or node.name in _KNOWN_PROGRAMS


def unit_mistake(project: Project, limit: Limit) -> Mistake | None:
    if limit.seconds is None or limit.platform_default:
        return None
    seconds = limit.seconds.data
    read_as = "minutes" if "minutes" in limit.name.lower() or limit.name == "--time" else "seconds"
    written = seconds / _SECONDS[read_as]
    for origin in limit.seconds.origins:
        name, match = variable_at(project, origin) or "", _NUMBER.search(line_at(project, origin)[:300])
        meant = _unit_in(name, project.text(origin.path, needed=False) or "")
        if match and meant not in (None, read_as) and 0 < written == int(match[1].replace("_", "")):
            return Mistake(
                origin,
                name,
                f"{code(name)} is in {meant}, but {code(limit.name)} at {code(limit.place)} reads it as {read_as}: "
                f"the limit is {duration(seconds)}, not {duration(written * _SECONDS[meant or read_as])}.",
            )
    if read_as == "minutes" and limit.name != "--time" and written in _HALF_HOURS_IN_SECONDS:
        allowed = f"{duration(seconds)}, not {duration(written)}"
        why = f"{code(limit.name)} counts minutes, so {figure(written)} allows {allowed}."
        return Mistake(next(iter(limit.seconds.origins), limit.place), limit.name, why)
    return None


def timedelta_mistakes(project: Project, path: str) -> Iterator[Mistake]:
    """Timeouts that reach `timedelta` as days, or under another unit than their name states."""
    text = project.text(path, needed=False) or ""
    module = load(project, path) if "timedelta(" in text and "timeout" in text.lower() else None
    if module is None:
        return
    for name, call, _ in python_times(module.source):
        if not isinstance(call, ast.Call) or last_name(call) != "timedelta" or len(call.args + call.keywords) != 1:
            continue
        read_as, given = ("days", call.args[0]) if call.args else (call.keywords[0].arg, call.keywords[0].value)
        meant = _unit_in(last_name(given), text) if isinstance(given, ast.Name | ast.Attribute) else None
        place, amount = module.source.place(call), number(module, given, Frame(env={}))
        if meant and read_as and meant != read_as:
            why = f"{code(last_name(given))} is in {meant}, but `timedelta` reads it as {read_as}."
            yield Mistake(place, last_name(given), why)
        elif call.args and amount and amount.data >= _TOO_MANY_DAYS and "timeout" in name.lower():
            yield Mistake(place, name, f"`timedelta` takes days first, so this allows {figure(amount.data)} days.")


def _unit_in(name: str, text: str) -> str | None:
    last = re.split(r"[-_]|(?<=[a-z])(?=[A-Z])", name)[-1]
    if last == name and len(name) < 4:
        return None
    if last.lower() == "min" and f"{name[:-3]}max".lower() in text.lower():
        return None  # a minimum
    return next((unit for unit, suffix in _SUFFIXES.items() if re.fullmatch(suffix, last.lower())), None)
