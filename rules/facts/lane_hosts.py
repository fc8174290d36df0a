"""What a lane's own description says about the machine on which its tests run: its GPUs and its packages."""

import posixpath
import re
from collections.abc import Iterable
from typing import Any

from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.core.values import HOLE
from rules.facts.commands import Command, work_of
from rules.facts.lanes import Lane
from rules.facts.unread_work import lane_texts
from rules.facts.view import View
from rules.model.ci.devices import ELSEWHERE, declared_devices, is_hosted, labelled_card, visible_devices
from rules.model.python.hosts import Host, Topic
from rules.repo.project import Project

_MAX_LEFT_BEHIND = 12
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
    r"(?i)require|constraint|docker|container|environment|conda|dependenc|^(\.github|\.?ci)/|\.(sh|bash|ya?ml)$|Jenkinsfile"
    r"|(^|/)(setup\.(py|cfg)|noxfile\.py|tox\.ini|(pixi|pyproject)\.toml|(uv|poetry)\.lock|\.gitmodules|Makefile)$"
)


def host_of(command: Command, packages: Iterable[str] = ()) -> Host:
    """Of the packages, it says which are missing."""
    lane, missing = command.lane, frozenset(name for name in packages if _lacks(command, name))
    known: dict[Topic, Any] = {}
    if HOLE not in (labels := " ".join(lane.runner)) and not any(node.name in ELSEWHERE for node in command.above):
        card = labelled_card(labels)
        known = {Topic.COUNT: 0 if is_hosted(lane) else card.count}
        known |= {Topic.VENDOR: card.vendor, Topic.CAPABILITY: card.capability}
    count = declared_devices(lane, command.above) or known.get(Topic.COUNT)
    visible = visible_devices(command.node)
    known[Topic.COUNT] = count if not visible else min(visible, count) if count is not None else visible == 1 or None
    return Host(
        tuple((topic, int(one) if one is True else one) for topic, one in known.items() if one is not None), missing
    )


def has_a_gpu(command: Command) -> bool:
    return any(value for _, value in host_of(command).known) or "gpu" in " ".join(command.lane.runner).lower()


def machine_of(command: Command) -> str:
    """In words."""
    lane, visible = command.lane, visible_devices(command.node)
    if not visible and (declared := declared_devices(lane, command.above)):
        return f"{code(lane.title)}, which asks for {counted(declared, 'GPU')}"
    return code(", ".join(lane.runner)) + (f" with {counted(visible, 'GPU')} made visible" if visible else "")


def may_be_missing(project: Project, name: str) -> bool:
    """It does not come with the frameworks, and is no extension or folder of the project's own."""
    if name.lower() in _COMES_ALONG.split() or name.startswith("_"):
        return False
    if any(project.named(f"{name}.{suffix}") for suffix in ("py", "pyi", "pyx")):
        return False
    if any(posixpath.basename(folder) == name for folder in project.snapshot.folders):
        return False
    return not project.search([name], "*CMakeLists.txt", "*.cmake", "*Cargo.toml", "*meson.build") and all(
        path.endswith("pyproject.toml") or path.startswith(".github/workflows/")
        for path in project.derived(_files_naming, name)
    )


def _lacks(command: Command, name: str) -> bool:
    """Whether the lane builds its own environment, and nothing in the repository would put the package in it."""
    lane, names = command.lane, {node.name for node in command.above}
    if "gantry" in names or not lane.project.derived(_builds_its_environment, lane, not names.isdisjoint(_CONTAINERS)):
        return False
    is_shared_machine = not (lane.image or is_hosted(lane))
    return not any(
        _is_requested(lane, path, name) if path.endswith(".toml") else is_shared_machine or path in lane.reach
        for path in lane.project.derived(_files_naming, name)
    )


def _lane_text(lane: Lane) -> str:
    return "\n".join(text for path, text in lane.project.derived(lane_texts, lane).items() if not path.endswith(".py"))


def _builds_its_environment(project: Project, lane: Lane, starts_container: bool) -> bool:
    text, wanted = _lane_text(lane), work_of(lane).installs
    if lane.system == "script" or _BRINGS_ANYTHING.search(text) or HOLE in wanted:
        return False
    if lane.image or starts_container:
        return bool(_PLAIN_IMAGE.search(lane.image or text))
    return is_hosted(lane) or any(re.match(r"pytest|torch\b|jax\b|-r$|\.\[", word) for word in wanted)


def _spelling(name: str) -> re.Pattern[str]:
    names = "|".join(
        re.escape(each.replace("-", "_")).replace("_", "[-_]") for each in (name, _DISTRIBUTIONS.get(name, name))
    )
    return re.compile(rf"(?im)^[^#\n]*?(?<![a-z0-9])(?<!test_)(py)?({names})(?![a-z])")


def _files_naming(project: Project, name: str) -> list[str]:
    """Of those that may say what is installed."""
    lists = (path for path in project.paths if not path.endswith((".md", ".rst", ".png", ".cpp", ".h", ".cu")))
    spelling = _spelling(name)
    return [p for p in lists if _DECLARES_PACKAGES.search(p) and spelling.search(project.text(p, needed=False) or "")]


def _is_requested(lane: Lane, path: str, name: str) -> bool:
    """Whether `pyproject.toml` names the package anywhere but in extras that nothing asks for."""
    import tomllib

    spelling = _spelling(name)
    try:
        document = tomllib.loads(lane.project.text(path, needed=False) or "")
        extras = dict(document.get("project", {}).pop("optional-dependencies", {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return True
    if spelling.search(str([document.get(key) for key in ("project", "dependency-groups", "build-system")])):
        return True
    holders = "|".join(re.escape(extra) for extra, packages in extras.items() if spelling.search(str(packages)))
    asked = rf"all-extras|[\w.]\[[^\]\n]*(\$|\b({holders})\b)|--extra[ =]+({holders})\b"
    return not holders or bool(re.search(asked, f"{_lane_text(lane)}\n{extras}"))


def left_behind(view: View) -> list[str]:
    """The test files that guard a package which CI no longer installs, or that a lane's list no longer names."""
    project, base, words = view.project, view.base, set[str]()
    for path in sorted(view.focus or ()) if base else ():
        if base and _DECLARES_PACKAGES.search(path) and not path.endswith(".py") and path in base:
            words |= _words_of(base, path) - _words_of(project, path)
    forms = ("import {}", "from {}", 'importorskip("{}', "importorskip('{}", 'spec("{}', "spec('{}")
    imports = [form.format(word) for word in words if "/" not in word for form in forms]
    found = [*sorted(words), *(project.search(imports, "*test_*.py", "*_test.py") if imports else ())]
    tests = (path for path in found if path in project and project.is_harness(path))
    return [path for path in tests if "skip" in (project.text(path, needed=False) or "").lower()][:_MAX_LEFT_BEHIND]


def _words_of(project: Project, path: str) -> set[str]:
    """The packages and the test files that it may name."""
    is_list, words = "requirements" in path or path.endswith("pyproject.toml"), set[str]()
    for line in (line.partition("#")[0] for line in project.lines(path, needed=False)):
        names = re.findall(r"(?<![\w/.-])[a-z][\w-]{2,}", line) if is_list or "install" in line else ()
        words |= {name.replace("-", "_") for name in names}
        words |= {word.removeprefix("./") for word in line.split() if "/" in word and is_test_module(word)}
    return words
