"""GitHub jobs that need test jobs, played with the results that those may have."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from rules.core.marks import Gap, gaps_in
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value
from rules.facts.view import View
from rules.model.ci.blocks import Blocks
from rules.model.ci.data import record
from rules.model.ci.github.expressions import Contexts
from rules.model.ci.github.jobs import Job, lay_out
from rules.model.ci.github.workflows import FOLDER
from rules.model.ci.mentions import text_of
from rules.model.ci.variables import texts
from rules.model.machine import new_context
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_TESTS = regex(r"test|e2e|smoke|gpu|unit|integration", re.IGNORECASE)
_RUNNERS = regex(r"\b(pytest|tox|nox|ctest|unittest|(make|cargo|go|npm) test)\b")


class Need(Struct, frozen=True):
    """A job that a test job needs."""

    job: str
    condition: str
    """The test job's `if`."""


class Gate(Struct, frozen=True, kw_only=True):
    project: Project
    key: str
    title: str
    place: Place
    """Its first line."""
    extent: Place
    condition: str
    needs: tuple[str, ...]
    tests: tuple[str, ...]
    """Those of its needs that run tests."""
    test_place: Place
    """The first line of the first of them."""
    upstream: tuple[Need, ...]
    is_needed: bool

    @property
    def lines(self) -> list[tuple[Place, str]]:
        rows = self.project.lines(self.extent.path)[self.extent.line - 1 : self.extent.end_line]
        return [(Place.at(self.extent.path, number), row) for number, row in enumerate(rows, self.extent.line)]

    def passes(self, result: str, outputs: Mapping[str, Mapping[str, str]] | None = None) -> bool | Gap:
        """How it ends when the test jobs have this result and the others succeed, or why that is unknown."""
        needs = {}
        for job in self.needs:
            given = {name: Value(value) for name, value in (outputs or {}).get(job, {}).items()}
            own = Value(result if job in self.tests else "success")
            needs[job] = record({"result": own, "outputs": record(given, complete=False)})
        workflow = self.project.parsed(self.place.path, parse_yaml) or Yaml(self.place)
        gate = Job(self.project, workflow, self.key, workflow["jobs"][self.key], Contexts({"needs": record(needs)}))
        blocks = Blocks(new_context(self.project, healthy=True, wanted=frozenset()))
        root = lay_out(gate, blocks)
        status = blocks.own_status(root)
        if not status.may_pass:
            return False
        judges = [node for node, _ in root.walk() if _may_judge(node, gate.spec)]
        if judges or status.may_fail:
            place = judges[0].place if judges else self.place
            return next(iter(gaps_in(status.fails_with)), Gap(place, "what this makes of the results is not known"))
        return True


def _may_judge(node: Node, job: Yaml) -> bool:
    if node.kind is not Kind.STEP:
        return node.kind is Kind.COMMAND
    uses = next((step["uses"].text for step in job["steps"] if step.place == node.place), None)
    return bool(uses and "actions/checkout" not in uses)


def gates_in(view: View) -> Iterator[Gate]:
    """Of the workflows in focus that a pull request may start."""
    project = view.project
    for path in view.files:
        is_workflow = path.startswith(FOLDER) and path.endswith((".yml", ".yaml"))
        text = project.text(path) or "" if is_workflow else ""
        is_wanted = "needs" in text and re.search(r"pull.request|merge_group|workflow_call", text)
        workflow = project.parsed(path, parse_yaml) if is_wanted else None
        for key, spec in workflow["jobs"].fields.items() if workflow else ():
            if workflow and spec["steps"] and (gate := _gate(project, workflow["jobs"], key)).tests:
                yield gate


def _gate(project: Project, jobs: Yaml, key: str) -> Gate:
    spec = jobs[key]
    needs = texts(spec["needs"])
    named = [job for job in needs if _TESTS.search(f"{job} {jobs[job]['name'].text}")]
    tests = named or [job for job in needs if _RUNNERS.search(text_of(project, jobs[job]["steps"]))]
    return Gate(
        project=project,
        key=key,
        title=spec["name"].text or "",
        place=jobs.keys[key],
        extent=spec.place,
        condition=spec["if"].text or "",
        needs=needs,
        tests=tuple(tests),
        test_place=jobs.keys.get(tests[0], spec.place) if tests else spec.place,
        upstream=tuple(Need(job, jobs[test]["if"].text or "") for test in tests for job in texts(jobs[test]["needs"])),
        is_needed=any(key in texts(job["needs"]) for job in jobs.fields.values()),
    )
