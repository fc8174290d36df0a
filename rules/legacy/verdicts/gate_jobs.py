"""GitHub jobs that sum up other jobs for branch protection, and pass although those did not."""

import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.finding import Defect, Severity
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.core.values import Value
from rules.facts.view import View
from rules.legacy.launch.survey import Survey, survey
from rules.model.ci.blocks import ERREXIT
from rules.model.ci.data import as_text, record
from rules.model.ci.github.expressions import Contexts, condition_of
from rules.model.ci.github.workflows import FOLDER
from rules.model.ci.mentions import text_of
from rules.model.ci.variables import texts
from rules.model.shell.run import Inline, Snippet
from rules.model.world.texts import Text
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_GATE_NAME = regex(
    r"gate|required|all[-_ ].*(pass|green|done|ok|succe|complete)|(ci|tests?|checks?)[-_ ](pass|ok|green|succe|status)",
    re.I,
)
_TESTS = regex(r"test|e2e|smoke|gpu|unit|integration", re.IGNORECASE)
_RUNNERS = regex(r"\b(pytest|tox|nox|ctest|unittest|(make|cargo|go|npm) test)\b")
_BUILDS = regex(r"build|compile|image|container|wheel", re.IGNORECASE)
_PERMISSION = regex(r"needs\.([\w-]+)\.outputs\.([\w-]*(?:authori[sz]ed|approved|permitted|trusted)[\w-]*)", re.I)
_RUNS_ANYWAY = regex(r"always\(\)|cancelled\(\)|failure\(\)")
_ANY_RESULT = regex(r"(?<=contains\() *needs\.\*\.result|join\( *needs\.\*\.result *, *' ' *\)")


def gate_jobs(view: View) -> Iterator[Defect]:
    project = view.project
    for path in view.files:
        if path.startswith(FOLDER) and path.endswith((".yml", ".yaml")) and "needs" in (project.text(path) or ""):
            workflow = project.parsed(path, parse_yaml)
            if workflow and re.search(r"pull.request|merge_group|workflow_call", project.text(path) or ""):
                jobs = workflow["jobs"]
                for key in jobs.fields:
                    yield from _examine(_Gate(project, jobs, key))


class _Gate(Struct, frozen=True):
    project: Project
    jobs: Yaml
    key: str

    @property
    def spec(self) -> Yaml:
        return self.jobs[self.key]

    @property
    def tests(self) -> list[str]:
        needed = texts(self.spec["needs"])
        named = [job for job in needed if _TESTS.search(f"{job} {self.jobs[job]['name'].text}")]
        return named or [job for job in needed if _RUNNERS.search(text_of(self.project, self.jobs[job]["steps"]))]

    @property
    def lines(self) -> list[tuple[Place, str]]:
        place = self.spec.place
        rows = self.project.lines(place.path)[place.line - 1 : place.end_line]
        return [(Place.at(place.path, number), row) for number, row in enumerate(rows, place.line)]

    def passes(self, result: str, permission: tuple[str, str, str] | None = None) -> bool | None:
        """How it ends when the test jobs have this result, and the other jobs succeed."""
        results = {job: result if job in self.tests else "success" for job in texts(self.spec["needs"])}
        needs = {}
        for job, own in results.items():
            outputs = {permission[1]: Value(permission[2])} if permission and permission[0] == job else {}
            needs[job] = record({"result": Value(own), "outputs": record(outputs, complete=False)})
        contexts = Contexts({"needs": record(needs)})
        listing = f"'{' '.join(results.values())}'"
        outcomes = [self._step_passes(step, contexts, listing) for step in self.spec["steps"]]
        return False if False in outcomes else None if None in outcomes else True

    def _step_passes(self, step: Yaml, contexts: Contexts, listing: str) -> bool | None:
        def pasted(node: Yaml) -> Yaml:
            return Yaml(node.place, node.text and _ANY_RESULT.sub(listing, node.text), style=node.style)

        runs = contexts.holds(condition_of(pasted(step["if"])))
        if runs is False or "actions/checkout" in (step["uses"].text or ""):
            return True
        if not step["run"] or step["shell"].text not in (None, "bash", "sh"):
            return None
        variables = self.spec["env"].fields | step["env"].fields
        env = tuple((name, Text(as_text(contexts.read(pasted(value))))) for name, value in variables.items())
        snippet = Snippet(as_text(contexts.read(pasted(step["run"]))), step["run"].place)
        seen = survey(self.project, Inline((snippet,), ERREXIT, self.key, env))
        if seen is None or seen.unsure or _launches(seen):
            return None
        return True if not seen.status.may_fail else False if runs and not seen.status.may_pass else None


def _launches(seen: Survey) -> bool:
    return any(run.node for run in seen.record.runs)


def _examine(gate: _Gate) -> Iterator[Defect]:
    if not gate.tests or not gate.spec["steps"]:
        return
    reads_results = [place for place, row in gate.lines if re.search(r"needs\b.*\.result", row)]
    is_named_gate = _GATE_NAME.search(f"{gate.key} {gate.spec['name'].text}")
    is_needed = any(gate.key in texts(job["needs"]) for job in gate.jobs.fields.values())
    if not (reads_results or is_named_gate):
        return
    tests, key_place = listed([code(job) for job in gate.tests], conjunction="or"), gate.jobs.keys[gate.key]
    if not _RUNS_ANYWAY.search(gate.spec["if"].text or ""):
        if is_named_gate and not is_needed and (gate.passes("success") or reads_results):
            what = f"is skipped when {tests} fails, and GitHub counts a skipped required check as passed"
            yield _defect(
                gate, key_place, "skipped", what, "Give it `if: always()`, and fail unless every result is `success`?"
            )
        return
    advice = "Fail unless every result is `success`?"
    place = next(iter(reads_results), key_place)
    on_failure = gate.passes("failure")
    is_gate = is_named_gate or (on_failure and gate.passes("cancelled") is False)
    if on_failure and is_gate and not is_needed and "success" not in (gate.spec["if"].text or ""):
        yield _defect(gate, place, "failure", f"passes even when {tests} fails", advice)
    elif on_failure is False and gate.passes("cancelled"):
        yield _defect(
            gate, place, "cancelled", f"passes when {tests} is cancelled, which is also how a timeout ends", advice
        )
    elif on_failure is False and (unwatched := _unwatched(gate)) and gate.passes("skipped"):
        what = f"passes when {code(unwatched)} fails: the tests are then skipped, and it accepts that"
        yield _defect(gate, place, "upstream", what, f"Add {code(unwatched)} to its `needs`?")
    for place, row in gate.lines:
        if (found := _PERMISSION.search(row)) and gate.passes("failure", (found[1], found[2], "true")) is not True:
            if gate.passes("skipped", (found[1], found[2], "false")) and gate.passes(
                "failure", (found[1], found[2], "false")
            ):
                what = (
                    f"passes when {code(found[2])} is false and no test ran, so an untested change looks ready to merge"
                )
                yield _defect(gate, place, "permission", what, "Fail on that path?")
            break


def _unwatched(gate: _Gate) -> str | None:
    """A build that the tests need and the gate does not."""
    watched = texts(gate.spec["needs"])
    for test in gate.tests:
        condition = gate.jobs[test]["if"].text
        for job in texts(gate.jobs[test]["needs"]):
            # A job that a condition asks may be there to skip the tests.
            is_build = not condition or (_BUILDS.search(job) and not _RUNS_ANYWAY.search(condition))
            if is_build and job not in watched:
                return job
    return None


def _defect(gate: _Gate, place: Place, subject: str, what: str, advice: str) -> Defect:
    return Defect(
        place=place,
        symbol=gate.key,
        subject=f"gate {subject}",
        message=f"{code(gate.key)} {what}. {advice}",
        gist=f"the gate {code(gate.key)} can pass although its tests did not",
        severity=Severity.MEDIUM,
        blame=(gate.spec.place,),
    )
