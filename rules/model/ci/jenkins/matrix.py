"""The job matrices of the ci-demo library, in which one step asks SLURM for an allocation and later ones use it."""

import re
from collections.abc import Sequence
from itertools import groupby, islice, product

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import ROOT, Value
from rules.model.ci.blocks import STRICT, Blocks
from rules.model.ci.lane import MAX_ROWS, Lane
from rules.model.ci.limits import MINUTE, limit_from
from rules.model.ci.mentions import text_of
from rules.model.ci.variables import expanded, with_variables
from rules.model.shell.run import Snippet
from rules.model.world import durations
from rules.model.world.tree import Environment, Kind, Node, Order
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_FILE = regex(r"(^|/)(\.?jenkins/.*|\.?ci/(.*/)?[^/]*matrix[^/]*)\.ya?ml$")
_ASKS_FOR_TIME = regex(r"--(?:\w*job[-_]time(?:out|[-_]?limit)?|time)[= ]+[\"']?([^\s\"']+)")
_USES_ALLOCATION = regex(r"slurm|srun|job[-_]?id", re.IGNORECASE)


def matrix_files(project: Project) -> list[str]:
    named = (path for path in project.paths if path.endswith((".yml", ".yaml")) and _FILE.search(path))
    return [path for path in named if re.search("^steps:", project.text(path, needed=False) or "", re.MULTILINE)]


def read_matrix(project: Project, path: str) -> list[Lane]:
    spec = project.parsed(path, parse_yaml)
    if not spec or not any(step["run"] for step in spec["steps"]):
        return []
    axes = spec["matrix"]["axes"].fields
    crossed = (dict(zip(axes, row, strict=True)) for row in product(*axes.values()))
    rows = [row.fields for row in spec["matrix"]["include"]] or crossed
    return [_Job(project, spec, row).lane() for row in islice(rows, MAX_ROWS)]


class _Job(Struct, frozen=True):
    project: Project
    spec: Yaml
    row: dict[str, Yaml]

    @property
    def name(self) -> str:
        return self.spec["job"].text or "job"

    @property
    def place(self) -> Place:
        return self.spec.keys.get("job") or self.spec.keys["steps"]

    def lane(self) -> Lane:
        matrix = {key: value.text or "" for key, value in self.row.items()}
        return Lane(
            project=self.project,
            system="jenkins",
            path=self.place.path,
            job=self.name,
            title="/".join((self.name, *matrix.values())),
            place=self.place,
            spec=self.spec,
            lay_out=self._lay_out,
            matrix=matrix,
        )

    def _lay_out(self, blocks: Blocks) -> Node:
        blocks.job = self.name
        env = with_variables({"WORKSPACE": Value(ROOT)}, Yaml(self.place, fields=self.row), self.spec["env"])
        minutes = self.spec["timeout_minutes"]
        limit = limit_from(expanded(minutes, env), minutes.place, "timeout_minutes", MINUTE)
        root = Node(kind=Kind.LANE, name=self.name, place=self.place, symbol=self.name, env=env, limit=limit)
        by_container: dict[str, list[Yaml]] = {}
        for step in self.spec["steps"]:
            if expanded(step["enable"], env).data != "false":
                selector = text_of(self.project, step["containerSelector"] or step["agentSelector"])
                by_container.setdefault(selector, []).append(step)
        root.order = Order.PARALLEL  # each container works through its own steps
        root.children = [self._group(self._steps(steps, env, blocks)) for steps in by_container.values()]
        return root

    def _group(self, nodes: list[Node], order: Order = Order.SEQUENCE) -> Node:
        return Node(kind=Kind.GROUP, name="steps", place=nodes[0].place, symbol=self.name, order=order, children=nodes)

    def _steps(self, steps: Sequence[Yaml], env: Environment, blocks: Blocks) -> list[Node]:
        nodes: list[Node] = []
        allocation = None
        for together, run in groupby(steps, key=lambda step: step["parallel"].text == "true"):
            if together:
                side_by_side = self._group([self._step(step, env, blocks) for step in run], Order.PARALLEL)
                (allocation.children if allocation else nodes).append(side_by_side)
                continue
            for step in run:
                if asked := self._allocation(step, env):
                    nodes.append(allocation := asked)
                elif allocation and _USES_ALLOCATION.search(text_of(self.project, step)):
                    allocation.children.append(self._step(step, env, blocks))
                else:
                    nodes.append(self._step(step, env, blocks))
        return nodes

    def _allocation(self, step: Yaml, env: Environment) -> Node | None:
        time, script = step["args"]["jobTimeout"], step["run"].text or ""
        if not time and "alloc" in script.lower() and "srun" not in script and (asked := _ASKS_FOR_TIME.search(script)):
            line = min(step["run"].place.line + script.count("\n", 0, asked.start()), step["run"].place.end_line)
            time = Yaml(Place.at(self.place.path, line), text=asked[1])
        if not time:
            return None
        wait = step["args"]["immediateTimeout"]
        return Node(
            kind=Kind.ALLOCATION,
            name=step["name"].text or "allocation",
            place=step.place,
            symbol=self.name,
            limit=durations.limit_from(expanded(time, env), time.place, "--time", durations.slurm_limit),
            queue_limit=limit_from(expanded(wait, env), wait.place, "immediateTimeout", 1),
        )

    def _step(self, spec: Yaml, outer: Environment, blocks: Blocks) -> Node:
        env, minutes = with_variables(outer, spec["env"]), spec["timeout"]
        limit = limit_from(expanded(minutes, env), minutes.place, "timeout", MINUTE)
        name, place = spec["name"].text or "step", replace(spec.place, end_line=spec.place.line)
        step = Node(kind=Kind.STEP, name=name, place=place, symbol=self.name, env=env, limit=limit)
        script = spec["args"]["testScript"] if spec["shell"].text == "action" else spec["run"]
        if script.text:
            step.children = [blocks.run([Snippet(script.text, script.place)], env, "", STRICT)]
        return step
