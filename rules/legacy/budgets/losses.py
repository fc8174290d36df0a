"""What a job would lose if it were killed before its last capped command ended."""

import re
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.budgets.forest import Spot
from rules.legacy.budgets.limits import line_at
from rules.model.shell.files import is_shell_script
from rules.model.world.budget import Budget
from rules.model.world.tree import Kind
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml

_WRITES = regex(r"""(?:(?<![\d&<>=-])>>?|\btouch |--(?:out(?:put)?|junit-?xml|report)[= ]) *["']?([\w$/{}.-]+)""")
_JSON_DUMP = regex(r"""(?:open|Path)\(.*["']([\w./-]+\.(?:json|xml|csv|md|txt))["'].*(?:["']w|write_text)""")


def written_last(project: Project, scope: Spot, budget: Budget) -> tuple[str, Place] | None:
    """The name of a file or artifact that is made only after the caps have run, and the line that makes it."""
    last = budget.terms[-1]
    way = next(((*above, node) for node, above in scope.node.walk() if node is last.node), ())
    passed = [
        *last.reasons,
        *(place for node in way if node.kind is Kind.COMMAND for place in (node.place, *node.reasons)),
    ]
    for script in reversed([node.name for node in way if node.kind is Kind.SCRIPT and node.name in project]):
        own = (place for place in passed if place.path == script and "main(" not in line_at(project, place))
        after = max((place.end_line for place in own), default=0)
        pattern = _WRITES if is_shell_script(project, script) else _JSON_DUMP
        if after and (found := next(_writes(project.lines(script), Place.at(script, 1), after, pattern), None)):
            return found
    if scope.lane and scope.node.kind is Kind.LANE:
        reached = (node.place for node in way if node.kind in (Kind.STEP, Kind.COMMAND))
        ends = [place.line for place in (*reached, *passed) if place.overlaps(scope.lane.spec.place)]
        return next(_later_in_job(scope.lane.spec, max(ends)), None) if ends else None
    return None


def _writes(lines: list[str], first: Place, after: int, pattern: re.Pattern[str]) -> Iterator[tuple[str, Place]]:
    for number, line in enumerate(lines, start=first.line):
        match = pattern.search(line[:500]) if number > after and not line.lstrip().startswith("#") else None
        if match and not match[1].startswith("/dev/") and not re.search(r"GITHUB_|^\W*\d+$", match[1]):
            name = match[1].rpartition("/")[2]
            if "." in name or "/" in match[1] or name.startswith("$"):
                yield name, Place.at(first.path, number)


def _later_in_job(job: Yaml, after: int) -> Iterator[tuple[str, Place]]:
    for step in job["steps"]:
        if step["if"].text or step.place.end_line <= after:
            continue  # it runs after a kill too, or perhaps not in this run at all
        if "upload-artifact" in (step["uses"].text or "") and (upload := step["with"]["path"]).text:
            yield upload.text.strip().split("\n")[0], step["uses"].place
        yield from _writes((step["run"].text or "").split("\n"), step["run"].place, after, _WRITES)
    for line in (*job["script"], *job["commands"], *job["command"]):
        yield from _writes((line.text or "").split("\n"), line.place, after, _WRITES)
