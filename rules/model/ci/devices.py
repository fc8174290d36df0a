"""Which GPUs a runner's labels name, and how many a job, a container or an allocation asks for.

Sources: `docker run --gpus`; Kubernetes's "Schedule GPUs"; `--gres` and `--gpus-per-node` in sbatch(1). Buildkite has
no key for it, but the projects that generate their pipelines from a list of steps agree on two.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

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
# From NVIDIA's "CUDA GPU Compute Capability", with the instance families of Amazon EC2's "Accelerated computing".
_CAPABILITIES = {
    "p100": (6, 0),
    "p40": (6, 1),
    "v100": (7, 0),
    r"t4|g4dn(?=\.)": (7, 5),
    r"a100|a30|a800|p4de?(?=\.)": (8, 0),
    r"a10g?|a40|a6000|3090|g5(?=\.)": (8, 6),
    r"l4|l40s?|4090|g6e?(?=\.)": (8, 9),
    r"h100|h200|h800|h20|gh200|p5(?=\.)": (9, 0),
    "g?b200|b100": (10, 0),
    "5090": (12, 0),
}
_CARD = "|".join((r"mi\d{3}x?", *_CAPABILITIES))
_COUNT = regex(rf"(?<![a-z0-9.])(?:(\d\d?)(?:[-_x]?gpus?|x[-_]?(?:{_CARD}))|(?:{_CARD})[-_]x(\d\d?))(?![a-z0-9])")
HOSTED = regex(r"(ubuntu|windows|macos)-(latest|slim|[\d.]+)(-arm|-intel|-x?large)?")
"""GitHub's own runners. Their ceilings are in "Actions limits" and the "GitHub-hosted runners reference"."""


class Card(Struct, frozen=True):
    vendor: str | None
    """`cuda` or `hip`."""
    capability: tuple[int, int] | None
    count: int | None


def labelled_card(labels: str) -> Card:
    def has(pattern: str) -> bool:
        return bool(re.search(rf"(?<![a-z0-9])(rtx|\d+x)?({pattern})(?![a-z0-9])", labels.lower()))

    models = [capability for names, capability in _CAPABILITIES.items() if has(names)]
    is_amd, is_nvidia = has(r"mi\d{3}x?|rocm|gfx\w+"), bool(models) or has("nvidia|cuda")
    vendor, count = None if is_amd == is_nvidia else "hip" if is_amd else "cuda", _COUNT.search(labels.lower())
    return Card(vendor, models[0] if len(models) == 1 and not is_amd else None, count and int(count[1] or count[2]))


def is_hosted(lane: Lane) -> bool:
    """GitHub's standard runners have no GPU, and start afresh."""
    return lane.system == "github" and bool(HOSTED.fullmatch(" ".join(lane.runner).lower()))


def visible_devices(command: Node) -> int | None:
    """How many cards the command's own environment lets it see."""
    given = (command.env.get(f"{maker}_VISIBLE_DEVICES") for maker in ("CUDA", "HIP", "ROCR"))
    lists = (word.data.split(",") for word in given if word)
    return min((len(ids) for ids in lists if all(map(str.isdecimal, ids))), default=None)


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
