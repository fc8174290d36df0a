"""Workflows whose path filter matches no file."""

from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.prose import code
from rules.model.ci.github.workflows import FOLDER, read_workflow
from rules.repo.project import Project
from rules.syntax.yaml_nodes import parse_yaml


def dead_triggers(project: Project, path: str) -> Iterator[Defect]:
    if not path.startswith(FOLDER) or "!" not in (project.text(path) or ""):
        return
    workflow = project.parsed(path, parse_yaml)
    for event, filters in workflow["on"].fields.items() if workflow else ():
        patterns = [item.text for item in filters["paths"] if item.text]
        if not patterns or not all(pattern.startswith("!") for pattern in patterns):
            continue
        if any(lane.mentions("test") for lane in project.derived(read_workflow, path)):
            yield Defect(
                place=filters.keys["paths"],
                symbol=f"on.{event}",
                subject="only negated paths",
                kind="only negated paths",
                message=f"These `paths` are all negated, so they match no file and {code(event)} never starts this "
                'workflow\'s tests. Put a pattern such as `"**"` first, or use `paths-ignore`.',
                gist=f"{code(event)} never starts this workflow",
                blame=(filters["paths"].place,),
                related=(filters["paths"].place.noted("the patterns"),),
            )
