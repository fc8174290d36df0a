"""What a lane's own description says about its GPUs and its packages."""

import posixpath
import re
import sys
from collections.abc import Hashable
from typing import Any

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.facts.unread_work import lane_texts
from rules.legacy.launch.trees import root_of
from rules.legacy.suites.conditions import CAPABILITY, GPU_COUNT, GPU_PRESENT, MAJOR, MINOR, SM
from rules.legacy.suites.coverage import Run
from rules.legacy.suites.formulas import CUDA, HIP
from rules.model.ci.devices import ELSEWHERE, declared_devices
from rules.model.world.kinds import installs
from rules.repo.project import Project

_CAPABILITIES = {
    "p100": (6, 0),
    "p40": (6, 1),
    "v100": (7, 0),
    "t4": (7, 5),
    "a100|a30|a800": (8, 0),
    "a10g?|a40|a6000|3090": (8, 6),
    "l4|l40s?|4090": (8, 9),
    "h100|h200|h800|h20|gh200": (9, 0),
    "g?b200|b100": (10, 0),
    "5090": (12, 0),
}
_AMD = r"mi\d{3}x?|rocm|gfx\w+"
_NVIDIA = "|".join(("nvidia", "cuda", *_CAPABILITIES))
_CARD = "|".join((r"mi\d{3}x?", *_CAPABILITIES))
_COUNT = regex(rf"(?<![a-z0-9.])(?:(\d\d?)(?:[-_x]?gpus?|x[-_]?(?:{_CARD}))|(?:{_CARD})[-_]x(\d\d?))(?![a-z0-9])")
_HOSTED = regex(r"(ubuntu|windows|macos)-(latest|[\d.]+)")
_CONTAINERS = ("docker", "podman", "nvidia-docker", "apptainer", "singularity")
_PLAIN_IMAGE = regex(
    r"(?<![\w/.-])(docker\.io/|nvcr\.io/)?(python|ubuntu|debian|nvidia/cuda|pytorch/pytorch|rocm/pytorch|rocm/dev-[\w.-]+)[:@]"
)

# What arrives with the GPU frameworks, the model libraries or the base images, without being asked for by name.
_COMES_ALONG = """
    torch torchvision torchaudio triton numpy scipy pandas jax jaxlib ml_dtypes opt_einsum sympy networkx jinja2 fsspec
    filelock packaging setuptools pkg_resources pip yaml requests tqdm psutil regex safetensors tokenizers
    huggingface_hub pil pydantic typing_extensions pytest xdist nvidia cuda amdsmi pynvml google six tomli ninja
    pyarrow aiohttp httpx matplotlib rich click attr cupyx functorch torchgen hip apex
"""
_DISTRIBUTIONS = {
    "cv2": "opencv",
    "sklearn": "scikit-learn",
    "skimage": "scikit-image",
    "fla": "flash-linear-attention",
    "flash_attn": "flash-attention",
    "flash_attn_interface": "flash-attn",
    "lm_eval": "lm-evaluation-harness",
    "git": "gitpython",
    "bs4": "beautifulsoup4",
}
_BRINGS_ANYTHING = regex(r"\binstall\b.*\b(vllm|sglang|nemo|tensorrt.llm|megatron|lightning|ray\[)", re.IGNORECASE)
_DECLARES_PACKAGES = regex(
    r"(require|constraint|docker|container|environment|conda|dependenc)|(^|/)(setup\.(py|cfg)|noxfile\.py|tox\.ini|"
    r"pixi\.toml|uv\.lock|poetry\.lock|\.gitmodules|Makefile)$|\.(sh|bash|ya?ml)$|Jenkinsfile",
    re.IGNORECASE,
)


def _labelled(labels: str, pattern: str) -> bool:
    return bool(re.search(rf"(?<![a-z0-9])(rtx|\d+x)?({pattern})(?![a-z0-9])", labels))


def hardware_of(run: Run) -> dict[Hashable, Any]:
    """The values of torch's device queries, as far as the runner's labels give them."""
    labels, declared = " ".join(run.lane.runner).lower(), declared_devices(run.lane, run.above)
    known: dict[Hashable, Any] = {GPU_PRESENT: True, GPU_COUNT: declared} if declared else {}
    if HOLE in labels or any(node.name in ELSEWHERE for node in run.above):
        return known
    if run.lane.system == "github" and _HOSTED.fullmatch(labels):
        return {GPU_PRESENT: False, GPU_COUNT: 0}
    is_amd, is_nvidia = _labelled(labels, _AMD), _labelled(labels, _NVIDIA)
    if is_amd != is_nvidia:
        known |= {GPU_PRESENT: True, "torch.version": True, CUDA if is_amd else HIP: None}
        known[HIP if is_amd else CUDA] = _SomeVersion()
    models = [capability for names, capability in _CAPABILITIES.items() if _labelled(labels, names)]
    if len(models) == 1 and not is_amd:
        major, minor = models[0]
        known |= {CAPABILITY: (major, minor), MAJOR: major, MINOR: minor, SM: major * 10 + minor}
    if count := _COUNT.search(labels):
        known.setdefault(GPU_COUNT, int(count[1] or count[2]))
    if (visible := visible_gpus(run)) == 1 or (visible and GPU_COUNT in known):
        known[GPU_COUNT] = min(visible, known.get(GPU_COUNT, visible))
    return known


def visible_gpus(run: Run) -> int | None:
    """How many cards the command's own environment lets it see."""
    given = (run.node.env.get(f"{maker}_VISIBLE_DEVICES") for maker in ("CUDA", "HIP", "ROCR"))
    counts = [word.data.count(",") + 1 for word in given if word and re.fullmatch(r"\d+(,\d+)*", word.data)]
    return min(counts, default=None)


class _SomeVersion:
    """True and not None, and unknown in any other comparison."""

    def __eq__(self, other: object) -> bool:
        if other is None:
            return False
        raise TypeError

    def __hash__(self) -> int:
        return 0


def lacks_package(run: Run, name: str) -> bool:
    """Whether the lane builds its own environment, and nothing in the repository would put the package in it."""
    project = run.lane.project
    if name.lower() in _COMES_ALONG.split() or name in sys.stdlib_module_names or name.startswith("_"):
        return False
    if any(node.name == "gantry" for node in run.above):
        return False  # the task has an image of its own
    if not project.derived(_builds_its_environment, run.lane, any(node.name in _CONTAINERS for node in run.above)):
        return False
    if project.derived(_is_built_here, name):
        return False
    return not any(_installs_from(run.lane, path, name) for path in project.derived(_files_naming, name))


def _lane_text(lane: Lane) -> str:
    return "\n".join(text for path, text in lane.project.derived(lane_texts, lane).items() if not path.endswith(".py"))


def _builds_its_environment(project: Project, lane: Lane, starts_container: bool) -> bool:
    if lane.system == "script":
        return False
    text = _lane_text(lane)
    wanted = [word.data for node, _ in root_of(lane).walk() for word in installs(node) or ()]
    if _BRINGS_ANYTHING.search(text) or HOLE in wanted:
        return False
    if lane.image or starts_container:
        return bool(_PLAIN_IMAGE.search(lane.image or text))
    return bool(_HOSTED.fullmatch(" ".join(lane.runner))) or any(
        re.match(r"pytest|torch\b|jax\b|-r$|\.\[", word) for word in wanted
    )


def _is_built_here(project: Project, name: str) -> bool:
    """A compiled extension of the project's own, or a folder that a test puts on `sys.path`."""
    if project.named(f"{name}.py") or project.named(f"{name}.pyi") or project.named(f"{name}.pyx"):
        return True
    if any(posixpath.basename(folder) == name for folder in project.snapshot.folders):
        return True
    return bool(project.search([name], "*CMakeLists.txt", "*.cmake", "*Cargo.toml", "*meson.build"))


def _spelling(name: str) -> re.Pattern[str]:
    names = (
        re.sub(r"[-_]", "[-_]", re.escape(each).replace("\\-", "-")) for each in (name, _DISTRIBUTIONS.get(name, name))
    )
    return re.compile(
        rf"^[^#\n]*?(?<![a-z0-9])(?<!test_)(py)?({'|'.join(names)})(?![a-z])", re.IGNORECASE | re.MULTILINE
    )


def _files_naming(project: Project, name: str) -> list[str]:
    spelling, paths = _spelling(name), project.derived(_package_lists)
    return [path for path in paths if spelling.search(project.text(path, needed=False) or "")]


def _package_lists(project: Project) -> list[str]:
    """The files that may say what is installed."""
    candidates = (
        path
        for path in project.paths
        if _DECLARES_PACKAGES.search(path)
        or path.endswith("pyproject.toml")
        or path.startswith((".github/", "ci/", ".ci/"))
    )
    return [path for path in candidates if not path.endswith((".md", ".rst", ".png", ".cpp", ".h", ".cu"))]


def _installs_from(lane: Lane, path: str, name: str) -> bool:
    """Whether a file that names the package may bring it into this lane."""
    if path.endswith("pyproject.toml"):
        return _is_requested(lane, path, name)
    if path.startswith(".github/workflows/") and lane.system == "github":
        is_shared_machine = not (lane.image or _HOSTED.fullmatch(" ".join(lane.runner)))
        return is_shared_machine or path in lane.reach
    return True


def _is_requested(lane: Lane, path: str, name: str) -> bool:
    """Whether `pyproject.toml` names the package anywhere but in extras that nothing asks for."""
    import tomllib

    text, spelling = lane.project.text(path, needed=False) or "", _spelling(name)
    try:
        document = tomllib.loads(text)
        extras = dict(document.get("project", {}).pop("optional-dependencies", {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return True
    if spelling.search(str([document.get(key) for key in ("project", "dependency-groups", "build-system")])):
        return True
    holders = [re.escape(extra) for extra, packages in extras.items() if spelling.search(str(packages))]
    asked = rf"all-extras|[\w.]\[[^\]\n]*(\$|\b({'|'.join(holders)})\b)|--extra[ =]+({'|'.join(holders)})\b"
    return not holders or bool(re.search(asked, f"{_lane_text(lane)}\n{extras}"))
