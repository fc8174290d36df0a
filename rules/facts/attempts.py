"""What a healthy run attempts that may plausibly fail: probes, builds, launches, servers, imports and calls."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.fallible import ERRORS, FRAMEWORK_COUNTS, STARTS_RANKS, Act, act_of_library, is_own_operator
from rules.facts.own_imports import guard_of
from rules.facts.stages import Stage
from rules.model.python.finder import is_own
from rules.model.python.record import GuardedCall, Import, Launch, Trial
from rules.model.runners.pytest.standalone import WRAPPED
from rules.model.world.faults import CallFault, Fault, ImportFault, ProgramFault
from rules.model.world.kinds import is_compile, is_workload, only_lists, short_form
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.python.source import Source

__all__ = ["PROBES", "WRAPPED", "Act", "Attempt", "attempts_in", "dead_driver"]

PROBES = ("nvidia-smi", "rocminfo", "rocm-smi", "amd-smi", "rocm_agent_enumerator", "xpu-smi", "hl-smi", "npu-smi")
# A healthy card that lacks the feature answers these with an error too.
_FEATURE_QUERIES = frozenset({"nvlink", "mig", "c2c", "vgpu", "conf-compute", "xgmi", "--version", "--help"})
_PRINTS_A_COUNT = regex(r"(?s)print.{0,80}(device_count|getDeviceCount|is_available|devices\()")
_COUNTING_NAME = regex(r"(count|num|number_of)_?(\w+_)?(gpu|device|card)s|(gpu|device|card)s?_count", re.I)
_QUESTION = regex(
    r"^_*(is|has|have|can|supports?|detect|check|probe|query|require|current|find)(_|$)|availab|support|capab|version"
    r"|^_*determine_|_is_|^check(?-i:[A-Z])|^_*get(_|$)(?!\w*(module|handle|kernel|extension)$)"
    r"|^_*(set|use|select)_(\w+_)?(backend|device|platform)$",  # its one error says that this one is not there
    re.I,
)
_BUILD_SCRIPT = regex(r"(.*[-_])?(build|compile|configure)([-_].*)?(\.sh)?")
_COMPLAINS = regex(r"raise |assert (False|0)\b|\w+\.fail\(")
_EXCUSES = regex(r"(?i)skip|except|suppress|xfail")
_ONLY_TRIES = ("-", "/dev/null", "-E", "-n")
_SYSTEM_FOLDERS = ("/usr/", "/opt/", "/bin/", f"{HOLE}/bin/")
_CALLS_FOR_EACH_GUARD = 3


class Attempt(Struct, frozen=True):
    act: Act
    name: str
    place: Place
    fault: Fault
    test: str = ""
    """The one test that needs playing, as `TestA::test_b`."""
    gap: Gap | None = None
    """Why it is unknown whether this is anything of the kind."""


def attempts_in(stage: Stage) -> list[Attempt]:
    """Most telling first."""
    found = [*_programs(stage), *_imports(stage), *_calls(stage)]
    return sorted(found, key=lambda attempt: (attempt.gap is not None, list(Act).index(attempt.act)))


def is_probe(project: Project, node: Node) -> bool:
    words = [word.data for word in node.argv[1:]]
    if node.name == "python":  # Its status alone is an honest answer. A count that it failed to print is not.
        return words[:1] == ["-c"] and bool(_PRINTS_A_COUNT.search(" ".join(words)))
    return node.name in (*PROBES, *project.options.probes) and _FEATURE_QUERIES.isdisjoint(words)


def dead_driver(project: Project, name: str) -> ProgramFault:
    """It fails every probe."""
    return ProgramFault(what=f"{name} exits 1", hits=lambda node: is_probe(project, node))


def _programs(stage: Stage) -> Iterator[Attempt]:
    project, played = stage.project, stage.healthy
    nodes = [node for node in played.all_seen(Node) if node.kind is Kind.COMMAND and not only_lists(node)]
    if probe := next((node for node in nodes if is_probe(project, node)), None):
        yield Attempt(Act.PROBE, probe.name, probe.place, dead_driver(project, probe.name))
    tests = {
        seen: trial
        for trial in played.all_seen(Trial)[::-1]
        for seen in trial.seen
        if type(seen) is Launch and trial.kind == "test"
    }
    by_python = {launch.node.children[0]: launch for launch in played.all_seen(Launch)}
    tried = set[tuple[Place, str]]()
    for node in nodes:
        act, gap = _act_of(project, node, played.root, by_python.get(node))
        if act is Act.LAUNCH and node not in by_python and not _is_beside_an_exit(project, node.place):
            continue
        if act in (Act.LAUNCH, Act.SERVER) and node in by_python and not _is_on_stage(stage, node.place):
            continue
        if act is Act.LAUNCH and node in by_python and stage.lane:
            continue  # a driver that lets it pass loses a status, which is another matter
        if act and (node.place, node.name) not in tried:
            tried.add((node.place, node.name))
            name = short_form(node) if node.name in ("python", "bash", "sh") else node.name
            fault = ProgramFault(what=f"{name} exits 1", hits=_like(node), serves=act is Act.SERVER)
            trial = (
                tests.get(by_python[node])
                if act is Act.LAUNCH and node in by_python and not gap and not stage.lane
                else None
            )
            yield Attempt(act, name, node.place, fault, trial.name.partition("::")[2] if trial else "", gap)


def _is_beside_an_exit(project: Project, place: Place) -> bool:
    return any("exit" in line for line in project.lines(place.path, needed=False)[place.line - 1 : place.end_line + 4])


def _like(node: Node) -> Callable[[Node], bool]:
    return lambda other: other.place == node.place and other.name == node.name


def _act_of(project: Project, node: Node, root: Node, launch: Launch | None) -> tuple[Act | None, Gap | None]:
    words = [word.data for word in node.argv]
    installs_self = node.name == "pip" and any(re.match(r"\.(/?$|\[)", word) for word in words)
    builds = is_compile(node) or node.name == "cmake" or ("." in words[0] and bool(_BUILD_SCRIPT.fullmatch(node.name)))
    if installs_self or (builds and not any(word in _ONLY_TRIES for word in words)):
        return Act.BUILD, None
    if node.name in ("curl", "wget", "nc") and re.search(r"localhost|127\.0\.0\.1", " ".join(words)):
        return (Act.SERVER if any(other.detached for other, _ in root.walk()) else None), None
    if is_probe(project, node) or not (
        _may_be_excused(project, launch) if launch else is_workload(node) and not node.place.path.endswith(".py")
    ):
        return None, None
    if HOLE in node.name:
        return Act.LAUNCH, Gap(node.place, "the program is unknown")
    if launch and not any(_is_own_program(project, below) for below, _ in node.walk()):
        return None, None
    return Act.SERVER if launch and not launch.is_waited_for else Act.LAUNCH, None


def _may_be_excused(project: Project, launch: Launch) -> bool:
    """Whether the code that leads to it has any way of turning its failure into a skip."""
    return any(_EXCUSES.search(project.text(place.path, needed=False) or "") for place, _ in launch.calls)


def _is_own_program(project: Project, node: Node) -> bool:
    words = [word.data for word in node.argv]
    if node.kind is Kind.SCRIPT or not words:
        return node.kind is Kind.SCRIPT
    if node.name in ("python", "bash", "sh"):  # one line of code asks about the machine
        module = words[words.index("-m") + 1] if "-m" in words[:-1] else ""
        return is_own(project, module, node.place.path) if module else "-c" not in words and len(words) > 1
    is_local = "/" in words[0] and not words[0].startswith(_SYSTEM_FOLDERS)
    return is_local or is_own(project, re.split(r"[-.]", node.name)[0] or HOLE, node.place.path)


def _imports(stage: Stage) -> Iterator[Attempt]:
    imports, tried = stage.healthy.all_seen(Import), set[str]()
    for one in imports:
        is_guarded = one.guarded or (not one.place.path.endswith(".py") and _only_imports(stage, one.place))
        if (
            one.own
            and is_guarded
            and _is_on_stage(stage, one.place)
            and one.module not in tried
            and (name := guard_of(stage.project, one, imports))
        ):
            tried.add(one.module)
            yield Attempt(Act.IMPORT, one.module, one.place, ImportFault(what=f"import {name} fails", module=name))


def _is_on_stage(stage: Stage, place: Place) -> bool:
    """A fallback inside the library under test is that library's own affair."""
    return stage.lane is not None or stage.project.is_harness(place.path)


def _only_imports(stage: Stage, place: Place) -> bool:
    """Whether it is `python -c "import x"`, whose status the shell may test."""
    nodes = (node for node in stage.healthy.all_seen(Node) if node.name == "python" and node.place.overlaps(place))
    return any(len(node.argv) == 3 and not re.search("exit|assert|raise", node.argv[2].data) for node in nodes)


def _calls(stage: Stage) -> Iterator[Attempt]:
    project, played = stage.project, stage.healthy
    tests = {seen: trial for trial in played.all_seen(Trial) for seen in trial.seen if type(seen) is GuardedCall}
    imports = played.all_seen(Import)
    counts: dict[Place, int] = {}
    for call in played.all_seen(GuardedCall):
        act = _act_of_call(project, call, imports)
        guard = call.guards[-1].place
        if not any(_is_on_stage(stage, one.place) for one in call.guards):
            continue
        if act is Act.CALL and _expects_an_error(project, guard):
            continue
        if act is None or (act is Act.CALL and counts.get(guard, 0) >= _CALLS_FOR_EACH_GUARD):
            continue
        counts[guard] = counts.get(guard, 0) + 1
        name = _shown(call.name)
        fault = CallFault(what=f"{name or 'the call'} raises", place=call.place, name=call.name, error=_error(call))
        trial = tests.get(call)
        test = trial.name.partition("::")[2] if trial and trial.kind == "test" and act is Act.CALL else ""
        yield Attempt(act, name, call.place, fault, test, call.gap)


def _expects_an_error(project: Project, guard: Place) -> bool:
    """Whether it is a `try` whose body ends by complaining that nothing has raised."""
    source = project.parsed(guard.path, Source, needed=False) if guard.path.endswith(".py") else None
    endings = (block.body[-1] for block in (source.nodes(ast.Try) if source else ()) if block.lineno == guard.line)
    return any(_COMPLAINS.match(ast.unparse(ending)) for ending in endings)


def _shown(dotted: str) -> str:
    return dotted if dotted == WRAPPED else dotted.replace("()", "").rpartition(".")[2]


def _act_of_call(project: Project, call: GuardedCall, imports: Sequence[Import]) -> Act | None:
    last = _shown(call.name)
    if FRAMEWORK_COUNTS.fullmatch(call.name):
        guard = call.guards[-1].place  # one around the framework's import is there for that
        is_for_import = any(
            one.place.path == guard.path and guard.line <= one.place.line <= call.place.line for one in imports
        )
        return None if is_for_import else Act.PROBE
    if call.own and _COUNTING_NAME.search(last):
        return Act.PROBE
    if act := act_of_library(project, call.name):
        return act
    if call.gap or call.name == WRAPPED:
        return Act.CALL
    if not (call.own or is_own_operator(project, call.name, call.place.path)) or _QUESTION.search(last):
        return None
    return (
        Act.BUILD
        if re.search("(?i)build|compile|jit", last) and not call.name.startswith(("torch.", "jax."))
        else Act.CALL
    )


def _error(call: GuardedCall) -> str:
    """A framework's own error for a count or a process group says that the machine lacks something."""
    if FRAMEWORK_COUNTS.fullmatch(call.name) or STARTS_RANKS.fullmatch(call.name):
        return "Exception"
    expected = re.findall(r"\w+", " ".join(guard.expects for guard in call.guards))
    if not {"Exception", "BaseException", "RuntimeError"}.isdisjoint(expected):
        return "RuntimeError"
    return next((name for name in ERRORS if name in expected), "RuntimeError")
