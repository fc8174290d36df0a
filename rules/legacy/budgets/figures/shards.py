"""A hand-kept number of shards that the CI matrix does not have."""

import re
from collections.abc import Iterator

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.legacy.budgets.figures.tallies import Count, Tally, judge
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_PART = r"(?:shard|split|chunk|group|partition)"
_TOTAL = regex(
    rf"((?:num|total|n)[-_]{_PART}s|{_PART}s?[-_](?:count|total)|--splits|\bshards(?==))"
    r"[\"']?(?:=|: +| +)[\"']?(\d{1,4})\b(?![.*])"
    rf"|(matrix\.{_PART}\w*) *\}}\}} ?/ ?(\d{{1,4}})\b",
    re.IGNORECASE,
)
_ARRAY = regex(r"#SBATCH +(?:--array[= ]|-a ?)(\d{1,4})-(\d{1,4})(?:%\d+)?(?:\s|$)")
_HARM = "Some tests then run in no job, or in two"


def stale_shards(project: Project, path: str) -> Iterator[Defect | Undecided]:
    """In a CI file, and in the scripts that its sharded jobs name."""
    text = project.text(path) or ""
    document = project.parsed(path, parse_yaml) if re.search(rf"{_PART}\w*:|parallel(ism)?: *\d", text) else None
    if not document:
        return
    jobs = (
        document["jobs"].fields
        or {step["label"].text or "": step for step in document["steps"].items}
        or document.fields
    )
    tallies = {name: tally for name, job in jobs.items() if (tally := _shards_of(job))}
    for name, tally in tallies.items():
        place = jobs[name].place
        yield from _totals(project, place, name, [tally])
        for word in re.findall(r"[\w./-]+\.sh\b", "\n".join(project.lines(path)[place.line - 1 : place.end_line])):
            if script := project.locate(word):
                yield from _totals(project, _whole(project, script), "", [tally, *tallies.values()])
    if tallies and document["env"]:
        yield from _totals(project, document["env"].place, "", list(tallies.values()))


def stale_array_size(project: Project, path: str) -> Iterator[Defect | Undecided]:
    """In a batch file that SLURM runs once for each shard."""
    for line, text in enumerate(project.lines(path), 1):
        if array := _ARRAY.match(text):
            size = int(array[2]) - int(array[1]) + 1
            tally = Tally(size, f"the job array has {size} tasks", (Place.at(path, line),))
            yield from _totals(project, _whole(project, path), "", [tally])


def _whole(project: Project, path: str) -> Place:
    return Place(path, 1, len(project.lines(path)))


def _totals(project: Project, within: Place, symbol: str, tallies: list[Tally]) -> Iterator[Defect | Undecided]:
    for line, text in enumerate(project.lines(within.path)[within.line - 1 : within.end_line], within.line):
        match = _TOTAL.search(text.partition(" #")[0])
        # A line that only prints or names the total divides nothing, and a total of 1 is the default of no sharding.
        if match and not re.match(r"\s*(#|(- )?name:|echo)", text) and (total := int(match[2] or match[4])) > 1:
            count = Count(match[1] or "the shard total", total, Place.at(within.path, line), symbol)
            yield from judge(project, count, tallies, _HARM)


def _shards_of(job: Yaml) -> Tally | None:
    matrix = job["strategy"]["matrix"]
    axes = [(key, axis) for key, axis in matrix.fields.items() if re.match(rf"(test[-_])?{_PART}", key, re.IGNORECASE)]
    axes = [
        (key, axis) for key, axis in axes if len(axis.items) > 1 and all((each.text or "").isdecimal() for each in axis)
    ]
    if len(axes) == 1 and "include" not in matrix and "exclude" not in matrix:
        key, axis = axes[0]
        return Tally(len(axis.items), f"the matrix has {len(axis.items)} values of {code(key)}", (axis.place,))
    copies = job["parallelism"] or job["parallel"]
    if (copies.text or "").isdecimal():
        return Tally(int(copies.text or 0), f"the job runs {copies.text} times in parallel", (copies.place,))
    return None
