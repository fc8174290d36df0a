"""Lays out one job of a workflow as a launch tree."""

from msgspec import Struct

from rules.core.place import Place
from rules.core.values import HOLE, ROOT, Value
from rules.model.ci.blocks import STRICT, Blocks, snippet
from rules.model.ci.data import as_list, as_text, leaves
from rules.model.ci.devices import HOSTED
from rules.model.ci.github.expressions import Contexts
from rules.model.ci.github.references import runs_no_tests
from rules.model.ci.github.steps import Steps, perhaps_tolerated, tolerated, variables
from rules.model.ci.lane import Fuel
from rules.model.ci.limits import HOUR, MINUTE, held_to, limit_from, platform_default
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml

_BUILT_IN = {"CI": Value("true"), "GITHUB_ACTIONS": Value("true"), "GITHUB_WORKSPACE": Value(ROOT)}
_TIMEOUT_IN_MINUTES = ("pytorch/test-infra/",)
"""Shared workflows whose `timeout` input is known to be minutes."""


class Job(Struct, frozen=True):
    """A job, for one row of its matrix."""

    project: Project
    workflow: Yaml
    key: str
    spec: Yaml
    contexts: Contexts

    @property
    def place(self) -> Place:
        return self.workflow["jobs"].keys[self.key]

    @property
    def runner(self) -> tuple[str, ...]:
        return tuple(map(as_text, leaves(as_list(self.contexts.read(self.spec["runs-on"]))))) or (HOLE,)


def lay_out(job: Job, blocks: Blocks) -> Node:
    blocks.job = job.key
    spec, contexts = job.spec, job.contexts
    env = _BUILT_IN | variables(contexts, job.workflow["env"], spec["container"]["env"], spec["env"])
    root = Node(kind=Kind.LANE, name=job.key, place=job.place, symbol=job.key, env=env, loss=tolerated(contexts, spec))
    if spec["uses"]:
        return _foreign_call(job, root, blocks)
    minutes = spec["timeout-minutes"]
    stated = limit_from(contexts.read(minutes), minutes.place, "timeout-minutes", MINUTE)
    root.limit = stated or platform_default(6 * HOUR, job.place, "timeout-minutes")
    if all(map(HOSTED.fullmatch, job.runner)):
        ceiling = 15 * MINUTE if "ubuntu-slim" in job.runner else 6 * HOUR
        root.limit = held_to(root.limit, ceiling, spec["runs-on"].place, "runs-on")
    steps = Steps(
        project=job.project,
        job=job.key,
        blocks=blocks,
        fuel=Fuel(job.project, job.place.path),
        defaults=job.workflow["defaults"]["run"].fields | spec["defaults"]["run"].fields,
        on_windows=any("windows" in label.lower() for label in job.runner),
        checkout=_checkout_folder(job),
    )
    root.children = steps.lay_out(spec["steps"], contexts, env)
    if not all(map(HOSTED.fullmatch, job.runner)):
        _doubt_sole_action(job, root)
    blocks.settle(root, perhaps_tolerated(blocks.own_status(root), contexts, spec))
    return root


def _doubt_sole_action(job: Job, root: Node) -> None:
    """A job that takes one of the project's own machines, checks out and runs nothing itself has an action do it."""
    uses = [step["uses"].text or "" for step in job.spec["steps"]]
    foreign = [each for each in uses if not each.startswith("actions/")]
    is_sole = len(foreign) == 1 and "@" in foreign[0] and not any(step.children for step in root.children)
    if is_sole and not runs_no_tests(foreign[0]) and any(each.startswith("actions/checkout") for each in uses):
        root.opaque = f"all its work is that of {foreign[0]}, which is not read"


def _checkout_folder(job: Job) -> str:
    """Where in the workspace this repository is checked out."""
    checkouts = (step["with"] for step in job.spec["steps"] if "actions/checkout@" in (step["uses"].text or ""))
    own = [given for given in checkouts if "github." in (given["repository"].text or "github.repository")]
    return min((as_text(job.contexts.read(given["path"])).strip("./") for given in own), key=len, default="")


def _foreign_call(job: Job, root: Node, blocks: Blocks) -> Node:
    """A workflow that cannot be read. Such workflows commonly take the commands to run, and a limit."""
    uses, given = job.spec["uses"].text or "", job.spec["with"]
    root.opaque = f"it calls {uses}, which is not in this repository"
    root.limit = Limit(None, job.spec["uses"].place, "timeout-minutes")
    for name, value in given.fields.items():
        in_minutes = "minutes" in name.lower() or uses.startswith(_TIMEOUT_IN_MINUTES)
        if name.lower().startswith("timeout") and in_minutes:
            root.limit = limit_from(job.contexts.read(value), value.place, name, MINUTE) or root.limit
    if script := given["script"]:
        root.children = [blocks.run([snippet(job.contexts.read(script), script)], root.env, "", STRICT)]
    return root
