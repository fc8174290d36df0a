"""Turns the jobs of an Azure pipeline into lanes. Sources: the YAML schema reference, and "Timeouts" under Jobs."""

import posixpath
import re
from collections.abc import Iterator
from itertools import groupby, islice

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, Value
from rules.model.ci.azure.templates import CONDITIONAL, Expander, declared_parameters
from rules.model.ci.blocks import BARE, Blocks, snippet
from rules.model.ci.handed import may_start_tests
from rules.model.ci.lane import MAX_PARTS, MAX_ROWS, Fuel, Lane, Trigger, unreadable_lane
from rules.model.ci.limits import HOUR, MINUTE, attempts, held_to, limit_from, platform_default
from rules.model.ci.mentions import text_of
from rules.model.ci.variables import expanded, texts, with_variables
from rules.model.world.texts import Status
from rules.model.world.tree import Environment, Kind, Limit, Loss, Node, Order, Word
from rules.repo.project import Project, repository_path
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_FILE = regex(r"(^|/)(\.?azure[-_]?(pipelines|devops)[^/]*|\.azure|\.pipelines)(/.*)?\.ya?ml$", re.IGNORECASE)
_MACRO = regex(r"\$\(([\w.]+)\)")
_PREDEFINED = regex(r"\$\((?:Build|System|Agent|Pipeline)\.[\w.]+\)")
_COMMAND_INPUTS = ("scriptPath", "inlineScript", "containerCommand", "dockerComposeCommand", "filename")
"""By which PythonScript, ShellScript, AzureCLI, Docker, DockerCompose and BatchScript are told what to run."""
_SET_VARIABLE = regex(r"##vso\[task\.setvariable [^]]*?variable=([\w.]+)")
_FAILS_THE_TASK = "##vso[task.complete result=Failed"
"""This and the above are from "Logging commands"."""
_ROOTS = ("Build.SourcesDirectory", "System.DefaultWorkingDirectory", "Build.Repository.LocalPath")


def pipeline_files(project: Project) -> list[str]:
    """The files that are not just another's template."""
    files = [path for path in project.paths if path.endswith((".yml", ".yaml")) and _FILE.search(path)]
    templates = {
        posixpath.normpath(posixpath.join(posixpath.dirname(path), name)).lstrip("/")
        for path in files
        for name in re.findall(r"template: *[\"']?([\w./-]+)", project.text(path, needed=False) or "")
    }
    return [path for path in files if path not in templates]


def read_pipeline(project: Project, path: str) -> list[Lane]:
    written = project.parsed(path, parse_yaml)
    if written is None:
        return [unreadable_lane(project, "azure", path)]
    # Whoever starts a run may flip a switch, so only the other parameters are taken at their defaults.
    given = {name: value for name, value in declared_parameters(written).items() if value.text not in ("true", "false")}
    names = {"parameters": Yaml(written.place, fields=given), "variables": _variables(written)}
    expander = Expander(project, Fuel(project, path, 10 * MAX_PARTS), names, {path})
    pipeline = expander.expand(written)
    if written["extends"]:
        if not (base := expander.template(written["extends"])):
            return [unreadable_lane(project, "azure", path, "it extends a template that is not in this repository")]
        pipeline = replace(pipeline, fields=pipeline.fields | base.fields)
    jobs = islice(_jobs(project, pipeline), MAX_PARTS)
    return [job.lane(path, frozenset(expander.files)) for job in jobs]


def _variables(holder: Yaml) -> Yaml:
    """Variables come as a mapping, or as a list of names and values."""
    table = holder["variables"]
    fields = dict(table.fields)
    for entry in table.items:
        fields |= {entry["name"].text or "": entry["value"]} if "name" in entry else entry.fields
    return Yaml(table.place, fields=fields)


def _jobs(project: Project, pipeline: Yaml) -> Iterator["_Job"]:
    for stage in pipeline["stages"] or [pipeline]:
        for spec in stage["jobs"] or ([stage] if stage["steps"] or stage["template"] else []):
            name = " / ".join(filter(None, (stage["stage"].text, spec["job"].text or spec["deployment"].text or "Job")))
            rows = spec["strategy"]["matrix"].fields or {"": Yaml(spec.place)}
            for label, row in islice(rows.items(), MAX_ROWS):
                tables = (*map(_variables, dict.fromkeys((pipeline, stage, spec))), row)
                variables = with_variables(dict.fromkeys(_ROOTS, Value(ROOT)), *tables, syntax=_MACRO)
                set_later = _SET_VARIABLE.findall(text_of(project, spec["steps"]))
                variables |= dict.fromkeys(set_later, Value(HOLE, (spec["steps"].place,)))
                yield _Job(project, pipeline, stage, spec, name, label, variables)


class _Job(Struct, frozen=True):
    project: Project
    pipeline: Yaml
    stage: Yaml
    spec: Yaml
    name: str
    row: str
    variables: Environment

    @property
    def place(self) -> Place:
        return replace(self.spec.place, end_line=self.spec.place.line)

    @property
    def _pool(self) -> Yaml:
        return self.spec["pool"] or self.stage["pool"] or self.pipeline["pool"]

    def _word(self, node: Yaml) -> Word:
        return expanded(node, self.variables, _MACRO)

    def lane(self, entry: str, files: frozenset[str]) -> Lane:
        pool = self._pool
        filters = {event: self.pipeline[event]["paths"] for event in ("trigger", "pr")}
        return Lane(
            project=self.project,
            system="azure",
            path=entry,
            job=self.name,
            title=f"{self.spec['displayName'].text or self.name} {self.row}".strip(),
            place=self.place,
            spec=self.spec,
            lay_out=self._lay_out,
            triggers={
                event: Trigger(texts(paths["include"]), texts(paths["exclude"]))
                for event, paths in filters.items()
                if self.pipeline[event].text != "none"
            },
            runner=(self._word(pool["name"] or pool["vmImage"] or pool).data or HOLE,),
            image=self._word(self.spec["container"]["image"] or self.spec["container"]).data or None,
            matrix={"matrix": self.row} if self.row else {},
            needs=texts(self.spec["dependsOn"]),
            condition=self.spec["condition"].text,
            declared_in=files,
            sources=("\n".join(word.data for word in self.variables.values()),),
        )

    def _lay_out(self, blocks: Blocks) -> Node:
        env = {name.upper().replace(".", "_"): word for name, word in self.variables.items()}
        root = Node(kind=Kind.LANE, name=self.name, place=self.place, symbol=self.name, env=env, loss=_loss(self.spec))
        if "timeoutInMinutes" in self.spec:
            root.limit = self._limit(self.spec)
        else:
            root.limit = platform_default(HOUR, self.place, "timeoutInMinutes")
        if root.limit and (image := self._pool["vmImage"]):
            root.limit = held_to(root.limit, 6 * HOUR, image.place, "vmImage")
        if not self.spec["steps"]:
            root.opaque = "its steps are not in this repository"
        blocks.job = self.name
        enabled = (spec for spec in self.spec["steps"] if "false" not in (spec["enabled"].text, spec["condition"].text))
        for conditional, specs in groupby(enabled, key=_is_conditional):
            steps = [self._step(spec, env, blocks) for spec in specs]
            if conditional:  # such neighbours usually exclude each other, so their times are not added
                steps = [
                    Node(kind=Kind.GROUP, name="if", place=steps[0].place, order=Order.ALTERNATIVES, children=steps)
                ]
            root.children += steps
        return root

    def _limit(self, spec: Yaml) -> Limit | None:
        minutes = spec["timeoutInMinutes"]
        return limit_from(self._word(minutes), minutes.place, "timeoutInMinutes", MINUTE)

    def _step(self, spec: Yaml, outer: Environment, blocks: Blocks) -> Node:
        inputs, task = spec["inputs"], spec["task"].text or ""
        step = Node(
            kind=Kind.STEP,
            name=spec["displayName"].text or spec["name"].text or task or "script",
            place=spec.place,
            symbol=self.name,
            env={**outer, **{name: self._word(value) for name, value in spec["env"].fields.items()}},
            cwd=repository_path(self._word(spec["workingDirectory"] or inputs["workingDirectory"]).data),
            limit=self._limit(spec),
            loss=_loss(spec),
        )
        script = spec["script"] or spec["bash"] or spec["pwsh"] or spec["powershell"] or inputs["script"]
        if inputs["filePath"] and not script:
            command = f"bash {inputs['filePath'].text} {inputs['arguments'].text or ''}"
            script = replace(inputs["filePath"], text=command)
        if not script:
            handed = "\n".join(self._word(inputs[name]).data for name in _COMMAND_INPUTS)
            if spec["template"] or may_start_tests(self.project, handed, spec.place.path):
                step.opaque = f"the task {task} is not read" if task else "the template is not in this repository"
            return step
        word = expanded(script, self.variables, _MACRO, keep=True)
        piece = snippet(Value(_PREDEFINED.sub(HOLE, word.data), word.origins), script)
        is_bash = (
            spec["bash"] or task.startswith("Bash") or (self._is_posix() and (spec["script"] or "CmdLine" in task))
        )
        strikes, fault = blocks.play.strikes, blocks.play.fault
        block = blocks.run([piece], step.env, step.cwd, BARE if is_bash else None)
        goes_by_output = (
            _FAILS_THE_TASK in piece.text or (spec["failOnStderr"] or inputs["failOnStderr"]).text == "true"
        )
        if goes_by_output and fault and blocks.play.strikes > strikes and blocks.own_status(block).may_pass:
            gap = Gap(spec.place, "what this step prints may fail it, whatever its exit status")
            blocks.settle(block, Status(fails_with=frozenset([fault, gap])))
        times = attempts(self._word(spec["retryCountOnTaskFailure"]), extra=1)
        step.children = [Node(kind=Kind.GROUP, name="retry", place=spec.place, times=times, children=[block])]
        return step

    def _is_posix(self) -> bool:
        pool = self._pool
        return not re.search("(?<!dar)win", self._word(pool["vmImage"] or pool["name"] or pool).data.lower())


def _is_conditional(spec: Yaml) -> bool:
    return spec.tag == CONDITIONAL or "variables" in (spec["condition"].text or "")


def _loss(spec: Yaml) -> Loss | None:
    setting = spec["continueOnError"]
    return Loss("continue-on-error", setting.place) if (setting.text or "").lower() == "true" else None
