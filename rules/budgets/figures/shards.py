"""A hand-kept number of shards that the CI matrix does not have."""

import re
from collections.abc import Iterator

from rules.budgets.figures.tallies import Count, Tally, judge
from rules.finding import Defect, Place, Undecided
from rules.project import Project
from rules.prose import code
from rules.yaml_nodes import Yaml, parse_yaml

_PART = r"(?:shard|split|chunk|group|partition)"
_TOTAL = re.compile(
    rf"((?:num|total|n)[-_]{_PART}s|{_PART}s?[-_](?:count|total)|--splits)[\"']?(?:=|: +| +)[\"']?(\d{{1,4}})\b(?![.*])"
    rf"|(matrix\.{_PART}\w*) *\}}\}} ?/ ?(\d{{1,4}})\b",
    re.IGNORECASE,
)


def stale_shards(project: Project, path: str) -> Iterator[Defect | Undecided]:
    document = project.parsed(path, parse_yaml) if _TOTAL.search(project.text(path) or "") else None
    if not document:
        return
    lines = project.lines(path)
    jobs = (
        document["jobs"].fields
        or {step["label"].text or "": step for step in document["steps"].items}
        or document.fields
    )
    for name, job in jobs.items():
        tally = _shards_of(job)
        for line in range(job.place.line, job.place.end_line + 1) if tally else ():
            match = _TOTAL.search(lines[line - 1].partition(" #")[0]) if line <= len(lines) else None
            # A step that only prints or names the total divides nothing.
            if match and tally and not re.match(r"\s*(#|(- )?name:|echo)", lines[line - 1]):
                count = Count(match[1] or "the shard total", int(match[2] or match[4]), Place.at(path, line), name)
                yield from judge(project, count, [tally], "Some tests then run in no job, or in two")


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
