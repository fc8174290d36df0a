"""How many GPUs a job, a container or an allocation asks for.

Sources: `docker run --gpus`; Kubernetes's "Schedule GPUs"; `--gres` and `--gpus-per-node` in sbatch(1). Buildkite has
no key for it, but the projects that generate their pipelines from a list of steps agree on two.
"""

import re
from collections.abc import Iterator, Sequence

from rules.core.regex import regex
from rules.model.ci.lane import Lane
from rules.model.world.tree import Kind, Node
from rules.syntax.yaml_nodes import Yaml

_OF_A_STEP = ("num_gpus", "num_devices")
_OF_A_POD = ("nvidia.com/gpu", "amd.com/gpu")
_OF_A_CONTAINER = regex(r"""--gpus[= ]["']*(?:(?:count=)?(\d{1,3})|device=(\d(?:,\d)*))["']*(?:\s|$)""")
_OF_A_JOB = regex(r"--(?:gres[= ]gpu(?::[a-z]\w*)?:|gpus-per-node[= ](?:[a-z]\w*:)?)(\d{1,3})(?:\s|$)")
_CONTAINERS = ("docker", "podman")
ELSEWHERE = ("ssh", "srun", "sbatch", "salloc", "gantry")


def declared_devices(lane: Lane, above: Sequence[Node]) -> int | None:
    """The most that a command below these nodes can see, where something says so."""
    counts, is_allocated = list(_of_lane(lane)), False
    for node in above:
        own = node.argv[: len(node.argv) - len(node.children[0].argv)] if node.children else node.argv
        words = " ".join(word.data for word in own)
        if node.name in _CONTAINERS:
            counts += _of_container(words)
        elif own and node.name in ELSEWHERE and not (is_allocated and node.name == "srun"):
            counts = _of_job(words)
        elif node.kind is Kind.ALLOCATION:
            lines = lane.project.lines(node.name, needed=False)
            counts, is_allocated = counts or _of_job(" ".join(one for one in lines if one.startswith("#SBATCH"))), True
    return min(counts, default=None) or None


def _of_job(options: str) -> list[int]:
    return [int(count) for count in _OF_A_JOB.findall(options)[-1:]]


def _of_container(options: str) -> list[int]:
    return [int(count) if count else ids.count(",") + 1 for count, ids in _OF_A_CONTAINER.findall(options)[-1:]]


def _of_lane(lane: Lane) -> Iterator[int]:
    yield from _of_container(lane.spec["container"]["options"].text or "")
    if lane.system == "buildkite":
        given = [*(lane.spec[key] for key in _OF_A_STEP), *_in_pods(lane.spec["plugins"])]
        yield from (int(each.text) for each in given if each.text and re.fullmatch(r"\d{1,3}", each.text))


def _in_pods(plugins: Yaml) -> Iterator[Yaml]:
    settings = (each for listed in plugins for name, each in listed.fields.items() if name.startswith("kubernetes"))
    for containers in (each["podSpec"]["containers"] for each in settings):
        yield from (container["resources"]["limits"][key] for container in containers.items[:1] for key in _OF_A_POD)
