"""Times whose figure was meant in one unit and is read in another. What was meant, only a name can tell."""

from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.facts.inventory import inventory_of
from rules.facts.limits import identity_of, lines_of
from rules.facts.spots import spots_in
from rules.facts.time_names import unit_in_name, words_of
from rules.facts.time_sites import timedeltas_in, written_times
from rules.facts.view import View
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project
from rules.syntax.python.source import Source

_KNOWN_PROGRAMS = ("pytest", "ctest", "mpirun", "mpiexec", "srun")
_HALF_HOURS_IN_SECONDS = (1800, 3600, 5400)
_DAY = 86400
_TOO_MANY_DAYS = 10


class Misreading(Struct, frozen=True):
    place: Place
    symbol: str
    name: str
    amount: float | None
    meant: float | None
    """The unit that its name states, in seconds. None where only its size gives it away."""
    read_as: float
    reader: str
    lines: tuple[Place, ...]
    """The last is where it is read."""


def misreadings_in(view: View) -> Iterator[Misreading]:
    limits = {spot.limit: spot.node for spot in spots_in(view).spots}
    for limit, node in limits.items():
        if limit and not limit.platform_default and _has_known_unit(node, limit):
            yield from _of_limit(view.project, node, limit)
    for path in view.harness_files(".py"):
        yield from _of_timedeltas(view.project, path)


def _has_known_unit(node: Node, limit: Limit) -> bool:
    """A project's own wrapper may well count its flag in the unit that the variable names."""
    return node.kind is not Kind.COMMAND or not limit.name.startswith("-") or node.name in _KNOWN_PROGRAMS


def _of_limit(project: Project, node: Node, limit: Limit) -> Iterator[Misreading]:
    if limit.seconds is None:
        return
    read_as = 60 if "minutes" in limit.name.lower() or limit.name == "--time" else 1
    amount, symbol, lines = limit.seconds.data / read_as, identity_of(node, limit)[0], lines_of(limit)
    for origin in limit.seconds.origins:
        for written in written_times(
            origin.path, project.lines(origin.path, needed=False)[origin.line - 1 : origin.line]
        ):
            meant = _meant_by(written.name, project, origin.path)
            if written.amount == amount and meant not in (None, read_as) and written.unit == meant:
                yield Misreading(origin, symbol, written.name, amount, meant, read_as, limit.name, lines)
                return
    if read_as == 60 and limit.name != "--time" and amount in _HALF_HOURS_IN_SECONDS:
        yield Misreading(lines[0], symbol, limit.name, amount, None, read_as, limit.name, lines)


def _of_timedeltas(project: Project, path: str) -> Iterator[Misreading]:
    text = project.text(path, needed=False) or ""
    source = project.parsed(path, Source) if "timedelta(" in text and "timeout" in text.lower() else None
    for place, name, given, read_as in timedeltas_in(source) if source else ():
        if (meant := _meant_by(given, project, path)) not in (None, read_as):
            yield Misreading(place, "", given, None, meant, read_as or _DAY, "timedelta", (place,))
        elif read_as is None and "timeout" in name.lower():
            seconds = next((time.seconds for time in inventory_of(project, path).times if time.place == place), None)
            if seconds and seconds >= _TOO_MANY_DAYS * _DAY:
                yield Misreading(place, "", name, seconds / _DAY, None, _DAY, "timedelta", (place,))


def _meant_by(name: str, project: Project, path: str) -> float | None:
    words = words_of(name)
    if words[-1:] == ["min"] and f"{name[:-3]}max".lower() in (project.text(path, needed=False) or "").lower():
        return None  # a minimum
    is_stated = bool(words) and "per" not in words and words[-1] not in ("m", "h", "days", "day")
    return unit_in_name("_".join(words[-2:])) if is_stated and unit_in_name(f"a_{words[-1]}") else None
