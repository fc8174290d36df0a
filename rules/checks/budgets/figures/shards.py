"""A hand-kept number of shards that the CI matrix does not have."""

import re
from collections.abc import Iterator

from rules.checks.budgets.figures.counts import Count, Readings, contradiction
from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.shards import PART, sharded_in
from rules.facts.sheets import Sheet

_TOTAL = regex(
    rf"((?:num|total|n)[-_]{PART}s|{PART}s?[-_](?:count|total)|--splits|\bshards(?==))"
    r"[\"']?(?:=|: +| +)[\"']?(\d{1,4})\b(?![.*])"
    rf"|(matrix\.{PART}\w*) *\}}\}} ?/ ?(\d{{1,4}})\b",
    re.IGNORECASE,
)
_HARM = "Some tests then run in no job, or in two"


def stale_shards(sheet: Sheet) -> Iterator[Defect | Undecided]:
    project = sheet.view.project
    for sharded in sharded_in(project, sheet.path):
        within, readings = sharded.place, Readings(sharded.tallies)
        for line, text in enumerate(project.lines(within.path)[within.line - 1 : within.end_line], within.line):
            match = _TOTAL.search(text[:400].partition(" #")[0])
            # A line that only prints or names the total divides nothing, and a total of 1 means no sharding.
            if match and not re.match(r"\s*(#|(- )?name:|echo)", text) and (total := int(match[2] or match[4])) > 1:
                count = Count(match[1] or "the shard total", total, Place.at(within.path, line), sharded.symbol)
                yield from () if readings.equal_to(total) else contradiction(sheet, count, readings, None, _HARM)
