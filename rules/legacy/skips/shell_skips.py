"""The shell half of `silent-skip`.

A script is followed twice: as it is, and with a probe or a build failing. A branch that the failure decides, after
which tests are left out and the script can still end with 0, is a silent skip.
"""

import re
from collections.abc import Callable, Iterator
from enum import Enum

from msgspec import Struct

from rules.core import roles
from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane, ci_lanes
from rules.facts.view import View
from rules.legacy.launch.shell_sources import blocks_in, scripts_affected
from rules.legacy.launch.survey import Survey, survey, what_if
from rules.legacy.launch.trees import root_of
from rules.legacy.skips.attempts import FEATURE_QUERIES, PROBES
from rules.model.python.finder import is_own
from rules.model.shell.files import SUFFIXES
from rules.model.shell.record import Arm, Branch, Output, Run
from rules.model.shell.run import Inline, Snippet
from rules.model.world.kinds import is_compile, is_test, is_workload, runs_tests, short_form
from rules.repo.project import Project
from rules.syntax.shell.parser import parse_script
from rules.syntax.shell.tree import Function
from rules.syntax.yaml_nodes import Yaml

_PYTHON_PROBE = regex(r"device_count|getDeviceCount|is_available|jax\.(local_)?devices|nvmlDevice")
_BUILD_SCRIPT = regex(r"(.*[-_])?(build|compile|configure)([-_].*)?(\.sh)?")
_COUNTS = regex(r"wc -l|grep -\w*c|count|echo \"?0|=0\b|:-0", re.IGNORECASE)
_SAYS_SKIP = regex(r"skip", re.IGNORECASE)
_MAY_SKIP = (
    r"echo.{0,200}skip|exit 0|\bexit *(?:$|[;}])|\$\(\w*gpu"
    r"|\bif .{0,80}\b(make|ninja|cmake|install|import)\b.{0,200}; *then"
)
_BACKGROUND_LAUNCH = regex(r"(python|uvicorn|\./|\bserve\b).{0,200}[^&]&$", re.MULTILINE)
_ASKS_FOR_NO_GPU = FEATURE_QUERIES | {"--version", "--help", "-h"}
_MAX_TRIALS = 12
_MAX_HELPER_FILES = 20


class _Kind(Enum):
    PROBE = "GPU probe"
    PYTHON_PROBE = "GPU count"
    BUILD = "build"
    IMPORT = "import"
    SERVER = "start of the server"
    TEST = "test"


class _Skip(Struct, frozen=True):
    kind: _Kind
    cause: Run
    branch: Branch
    taken: Arm
    left_out: list[Run]


def shell_skips(view: View) -> Iterator[Defect | Undecided]:
    project = view.project
    names = "|".join(map(re.escape, (*PROBES, *project.options.probes)))
    in_block = re.compile(rf"{names}|{_PYTHON_PROBE.pattern}|{_MAY_SKIP}", re.I | re.M)
    wanted = re.compile(rf"{in_block.pattern}|skip|return 0|continue|\b(make|ninja|cmake)\b", re.I | re.M)
    for path in scripts_affected(view):
        if wanted.search(text := project.text(path) or "") or re.search(r"^\s*(source|\.) ", text, re.M):
            yield from (found for found in _examine(project, path, None) if not _is_run_by_hand(project, path))
    for block, lane in blocks_in(view, in_block):
        yield from _examine(project, block, lane)


def _is_run_by_hand(project: Project, path: str) -> bool:
    """Whoever starts a benchmark reads its word of a skip, and no green is at stake."""
    is_benchmark = roles.is_benchmark(path) and not roles.is_ci(path)
    return is_benchmark and not any(path in lane.reach for lane in ci_lanes(project))


def _examine(project: Project, source: str | Inline, lane: Lane | None) -> Iterator[Defect | Undecided]:
    usual = survey(project, source)
    if usual is None:
        return
    found = False
    for kind, picks in list(_trials(project, usual))[:_MAX_TRIALS]:
        failing = what_if(project, source, lambda run: 1 if picks(run) else None)  # noqa: B023 - called at once
        if failing is None:
            continue
        if skip := _skip_in(project, kind, picks, usual, failing):
            found = True
            yield _defect(project, skip)
        elif lane and isinstance(source, Inline) and kind in (_Kind.PROBE, _Kind.PYTHON_PROBE):
            yield from _switched_off(project, picks, usual, failing, lane)
    if usual.unsure and not found:
        yield Undecided(path=usual.node.place.path, reason=usual.unsure)


def _kind_of(project: Project, run: Run) -> _Kind | None:
    below = [node for node, _ in run.node.walk()] if run.node else []
    if any(node.name in (*PROBES, *project.options.probes) and node.place == run.place for node in below):
        return None if _ASKS_FOR_NO_GPU & {word.data for word in run.argv} else _Kind.PROBE
    if run.name == "python" and len(run.argv) > 1 and run.argv[1].data in ("-c", "-"):
        program = run.argv[2].data if run.argv[2:] and run.argv[1].data == "-c" else run.stdin
        if _PYTHON_PROBE.search(program):
            # Its exit status alone is an honest answer; a count that it failed to print is not.
            return _Kind.PYTHON_PROBE if "print" in program else None
        if re.search(r"exit|assert|raise", program, re.IGNORECASE):
            return None  # it asks the project what it supports
        modules = re.findall(r"(?:^|;)\s*(?:import|from) +(\w+)", program, re.M)
        return _Kind.IMPORT if any(is_own(project, name, run.place.path) for name in modules) else None
    if run.name in ("curl", "wget", "nc") and re.search(r"localhost|127\.0\.0\.1", run.line):
        return _Kind.SERVER if _starts_server(project, run.place.path) else None
    if run.node and runs_tests(run.node):
        return _Kind.TEST
    installs_self = run.node and run.node.name == "pip" and any(re.match(r"\.(/?$|\[)", w.data) for w in run.argv)
    builds = any(is_compile(node) or node.name == "cmake" or _BUILD_SCRIPT.fullmatch(node.name) for node in below)
    is_trial = any(word.data in ("-", "/dev/null", "-E", "-n", "--version") for word in run.argv[1:])
    return _Kind.BUILD if installs_self or (builds and not is_trial) else None


def _starts_server(project: Project, path: str) -> bool:
    return bool(_BACKGROUND_LAUNCH.search(project.text(path, needed=False) or ""))


def _trials(project: Project, usual: Survey) -> Iterator[tuple[_Kind, Callable[[Run], bool]]]:
    """What to let fail. A dead driver fails every probe, so those fail together."""
    tried: set[object] = set()
    for branch in filter(_may_skip, usual.record.branches):
        for run in _deciding(branch):
            kind = _kind_of(project, run)
            together = kind in (_Kind.PROBE, _Kind.PYTHON_PROBE)
            if kind is None or (
                kind is _Kind.TEST
                and not any(arm and arm.leaves == "exit" and arm.status.may_pass for arm in branch.arms)
            ):
                continue
            if (key := kind if together else run.place) not in tried:
                tried.add(key)
                yield kind, _picker(project, kind, None if together else run.place)
    picks, runs = _picker(project, _Kind.PROBE, None), usual.record.runs
    if _Kind.PROBE not in tried and any(map(_is_setting, runs)) and any(map(picks, runs)):
        yield _Kind.PROBE, picks  # the count itself may be what later steps are told


def _may_skip(branch: Branch) -> bool:
    """Whether one arm leaves without failing, runs tests that the other does not, or tells later steps something."""
    first, second = branch.arms
    if first is None or second is None:
        return False
    reports = any(run.name == "echo" and "=" in run.line for run in (*first.runs[:3], *second.runs[:3]))
    leaves = any(arm.leaves and arm.status.may_pass for arm in (first, second))
    return reports or leaves or bool(_tests(first.runs)) != bool(_tests(second.runs))


def _picker(project: Project, kind: _Kind, place: Place | None) -> Callable[[Run], bool]:
    return lambda run: place in (None, run.place) and _kind_of(project, run) is kind


def _deciding(branch: Branch) -> list[Run]:
    runs = (mark.run if isinstance(mark, Output) else mark for mark in branch.status.marks)
    return sorted((run for run in runs if isinstance(run, Run)), key=lambda run: run.place)


def _tests(runs: list[Run] | tuple[Run, ...]) -> list[Run]:
    return [run for run in runs if run.node and any(is_workload(node) for node, _ in run.node.walk())]


def _skip_in(
    project: Project, kind: _Kind, picks: Callable[[Run], bool], usual: Survey, failing: Survey
) -> _Skip | None:
    if failing.broken & failing.reached or not failing.status.may_pass:
        return None
    for decided in failing.record.branches:
        if None not in decided.arms:
            continue
        side = int(decided.arms[0] is None)
        taken = decided.arms[side]
        twins = (b for b in usual.record.branches if b.syntax is decided.syntax and None not in b.arms)
        twin = next((branch for branch in twins if any(map(picks, _deciding(branch)))), None)
        if twin is None or taken is None or _tests(taken.runs) or (taken.leaves and not taken.status.may_pass):
            continue
        cause = next(filter(picks, _deciding(twin)))
        left_out = _left_out(twin, decided, taken, usual, failing)
        if kind is _Kind.TEST:
            if taken.leaves == "exit" and cause in twin.status.marks and cause.output not in twin.status.marks:
                return _Skip(kind, cause, twin, taken, left_out)
        elif any(map(_can_fail, left_out)) and not _only_picks_model(project, kind, cause, twin, failing):
            return _Skip(kind, cause, twin, taken, left_out)
    return None


def _can_fail(run: Run) -> bool:
    return not (run.node and run.node.loss and run.node.loss.cause == "or-true")


def _left_out(twin: Branch, decided: Branch, taken: Arm, usual: Survey, failing: Survey) -> list[Run]:
    """What would have run had the branch gone the other way."""
    other = twin.arms[int(decided.arms[1] is None)]
    runs = list(other.runs) if other else []
    if taken.leaves:
        still = {(run.place, run.line) for run in failing.record.runs[decided.runs_before :] if taken.leaves != "exit"}
        runs += [run for run in usual.record.runs[twin.runs_before :] if (run.place, run.line) not in still]
    says_skip = any(_SAYS_SKIP.search(run.line) for run in taken.runs)
    launched = [run for run in runs if run.node and run.node.name not in ("sleep", "pip", "git", *PROBES)]
    return _tests(runs) or (
        launched if says_skip and taken.leaves == "exit" and roles.is_test(twin.condition.path) else []
    )


def _only_picks_model(project: Project, kind: _Kind, cause: Run, branch: Branch, failing: Survey) -> bool:
    """Tests for one model of card are left out, while others still run and would show a dead driver."""
    if kind not in (_Kind.PROBE, _Kind.PYTHON_PROBE) or cause.output not in branch.status.marks:
        return False
    written = " ".join(project.lines(cause.place.path)[cause.place.line - 1 : cause.place.end_line])
    return bool(_tests(failing.record.runs)) and not _COUNTS.search(written)


def _shown(run: Run) -> str:
    words = [word.data for word in run.argv]
    return code(" ".join(words[: 2 if run.name == "python" and "-c" in words else 4]))


def _test_named(run: Run) -> str:
    below = [node for node, _ in run.node.walk() if node.argv] if run.node else []
    shown = short_form(next(filter(is_test, below), below[-1]))
    return "its tests" if shown == "python" else code(shown)


def _defect(project: Project, skip: _Skip) -> Defect:
    cause, kind, branch = skip.cause, skip.kind, skip.branch
    leaving = skip.taken.left_at or branch.condition
    by_output = cause.output in branch.status.marks
    if kind is _Kind.TEST:
        outcome = f"the script exits with 0 at {code(leaving)}, so the failure counts as a pass"
    else:
        reading = f"{code(branch.condition)} takes that for a machine without the right GPUs, and " if by_output else ""
        reading = reading if kind in (_Kind.PROBE, _Kind.PYTHON_PROBE) else ""
        outcome = f"{reading}the script ends green without running {_test_named(skip.left_out[0])}"
    if kind in (_Kind.PROBE, _Kind.PYTHON_PROBE):
        when, advice = "fails, as it does with a dead driver", _advice(project, cause.symbol)
    else:
        when, advice = "fails", f"Can a failed {kind.value} fail the job?"
    return Defect(
        place=cause.place,
        symbol=cause.symbol,
        subject=f"shell {kind.value} {cause.name}",
        kind=f"shell {kind.value}",
        message=f"If {_shown(cause)} {when}, {outcome}. {advice}",
        gist=f"a failed {kind.value} ends the script green",
        related=(leaving.noted("the skip"), *(run.place.noted("left out") for run in skip.left_out[:1])),
        blame=(branch.condition, leaving),
    )


def _switched_off(
    project: Project, picks: Callable[[Run], bool], usual: Survey, failing: Survey, lane: Lane
) -> Iterator[Defect]:
    """A step that turns a failed probe into an output, on which a later `if` leaves the tests out."""
    if lane.system != "github" or not failing.status.may_pass or not failing.broken:
        return
    outputs, cause = _settings(failing), next(filter(picks, usual.record.runs))
    for written in _conditions_on_tests(lane, cause.place):
        for name, how, value in re.findall(r"(?:outputs|env)\.([\w-]+)\)? *(==|!=|>=|>) *'?(\w+)", written.text or ""):
            if len(given := outputs.get(name, set())) == 1 and given != _settings(usual).get(name):
                got = next(iter(given))
                is_off = {"==": got != value, "!=": got == value}.get(how, got in ("", "0"))
                if is_off and HOLE not in got and "||" not in (written.text or ""):
                    yield Defect(
                        place=cause.place,
                        symbol=cause.symbol,
                        subject=f"shell {_Kind.PROBE.value} {cause.name}",
                        message=f"If {_shown(cause)} fails, as it does with a dead driver, {code(name)} becomes "
                        f"{code(got)}, {code(written.place)} skips the tests and the job is green. "
                        + _advice(project, cause.symbol),
                        gist="a failed GPU probe skips the test step green",
                        related=(written.place.noted("the skip"),),
                        blame=(written.place,),
                    )


def _conditions_on_tests(lane: Lane, after: Place) -> Iterator[Yaml]:
    """The `if`s of the later steps, and of the jobs that need this one, that run tests."""
    for step, _ in root_of(lane).walk():
        written = next((spec["if"] for spec in lane.spec["steps"] if spec.place == step.place), None)
        if written and step.place.line >= after.line and runs_tests(step):
            yield written
    for other in ci_lanes(lane.project):
        if other.path == lane.path and lane.job in other.needs and other.spec["if"] and runs_tests(root_of(other)):
            yield other.spec["if"]


def _is_setting(run: Run) -> bool:
    return run.name == "echo" and len(run.argv) == 2 and "=" in run.argv[1].data


def _settings(seen: Survey) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for run in seen.record.runs:
        if _is_setting(run):
            name, _, value = run.argv[1].data.partition("=")
            found.setdefault(name, set()).add(value)
    return found


def _advice(project: Project, own_function: str) -> str:
    for name, place in project.derived(_strict_probes):
        if name != own_function:
            return f"{code(name)} in {code(place)} fails instead: use it here?"
    return "Can the probe's failure fail the job, so that only a real answer skips?"


def _strict_probes(project: Project) -> list[tuple[str, Place]]:
    """The repository's shell functions that ask about GPUs, and fail when the probe does."""
    found = []
    paths = project.search((*PROBES, *project.options.probes), *(f"*{suffix}" for suffix in SUFFIXES))
    for path in paths[:_MAX_HELPER_FILES]:
        script = project.parsed(path, parse_script, needed=False)
        for function in script.body.items if script else ():
            if isinstance(function, Function) and re.search(r"gpu|device|card", function.name, re.I):
                text = "\n".join(project.lines(path)[function.place.line - 1 : function.place.end_line])
                call = Inline((Snippet(f"{text}\n{function.name}", function.place),), frozenset())
                seen = what_if(project, call, lambda run: 1 if _kind_of(project, run) is _Kind.PROBE else None)
                if seen and seen.broken and not seen.status.may_pass:
                    found.append((function.name, Place.at(path, function.place.line)))
    return found
