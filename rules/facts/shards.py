"""Into how many jobs a CI system splits one."""

import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.lanes import Lane, lanes_in
from rules.facts.tallies import Of, Tally
from rules.facts.view import View
from rules.model.ci.mentions import SHELL_SUFFIXES
from rules.repo.project import Project
from rules.syntax.yaml_nodes import parse_yaml

PART = r"(?:shard|split|chunk|group|partition)"
_ARRAY = regex(r"#SBATCH +(?:--array[= ]|-a ?)(\d{1,4})-(\d{1,4})(?:%\d+)?(?:\s|$)")


class Sharded(Struct, frozen=True):
    """Lines that one of several jobs runs with."""

    place: Place
    symbol: str
    tallies: tuple[Tally, ...]
    """More than one where jobs of different sizes share the lines."""


def sharded_in(project: Project, path: str) -> Iterator[Sharded]:
    """The jobs of a CI file, its shared variables and the scripts that they name; or a batch file for a job array."""
    for line, text in enumerate(project.lines(path, needed=False), 1):
        if array := _ARRAY.match(text):
            size = int(array[2]) - int(array[1]) + 1
            yield Sharded(
                _whole(project, path), "", (_tally(size, f"the job array has {size} tasks", Place.at(path, line)),)
            )
    if not re.search(rf"{PART}\w*:|parallel(ism)?: *\d", project.text(path, needed=False) or ""):
        return
    jobs: dict[Place, list[Lane]] = {}
    for lane in lanes_in(View(project, frozenset([path]))) if path.endswith((".yml", ".yaml")) else ():
        if lane.spec and lane.spec.place.path == path:
            jobs.setdefault(lane.spec.place, []).append(lane)
    tallies = {rows[0]: tally for rows in jobs.values() if (tally := _shards_of(rows))}
    for lane, tally in tallies.items():
        yield Sharded(lane.spec.place, lane.job, (tally,))
        scripts = (script for script in sorted(lane.reach) if script.endswith(SHELL_SUFFIXES))
        yield from (Sharded(_whole(project, script), "", (tally, *tallies.values())) for script in scripts)
    if tallies and (document := project.parsed(path, parse_yaml)) and document["env"]:
        yield Sharded(document["env"].place, "", tuple(tallies.values()))


def _whole(project: Project, path: str) -> Place:
    return Place(path, 1, len(project.lines(path, needed=False)))


def _tally(size: int, statement: str, place: Place) -> Tally:
    return Tally(Of.SHARDS, "shards", size, statement, (place,))


def _shards_of(rows: list[Lane]) -> Tally | None:
    spec = rows[0].spec
    matrix = spec["strategy"]["matrix"]
    keys = [key for key in rows[0].matrix if re.match(rf"(test[-_])?{PART}", key, re.IGNORECASE)]
    axes = {key: {row.matrix.get(key, "") for row in rows} for key in keys}
    axes = {key: values for key, values in axes.items() if len(values) > 1 and all(map(str.isdecimal, values))}
    if len(axes) == 1 and "include" not in matrix and "exclude" not in matrix:
        ((key, values),) = axes.items()
        return _tally(len(values), f"the matrix has {len(values)} values of {code(key)}", (matrix[key] or spec).place)
    copies = spec["parallelism"] or spec["parallel"]
    if (copies.text or "").isdecimal():
        return _tally(int((copies.text or "")[:9]), f"the job runs {copies.text} times in parallel", copies.place)
    return None
