"""Skips that hold on every lane that selects the test, for want of a package or a GPU."""

from collections.abc import Hashable
from typing import Any

from rules.core.finding import Severity
from rules.core.prose import code, counted, listed
from rules.core.regex import regex
from rules.facts.device_needs import skip_for_want_of_devices
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.suites.conditions import CAPABILITY, GPU_COUNT, GPU_PRESENT, MAJOR, MINOR, SM
from rules.legacy.suites.coverage import Run, coverage_of
from rules.legacy.suites.formulas import CUDA, HIP, Package, always_holds, atoms_of, either
from rules.legacy.suites.guards import Guard
from rules.legacy.suites.machines import hardware_of, lacks_package, visible_gpus
from rules.legacy.suites.model import Test
from rules.legacy.suites.reach import mentions_of
from rules.model.ci.devices import declared_devices
from rules.repo.project import Project

_HARDWARE = (GPU_PRESENT, GPU_COUNT, CAPABILITY, MAJOR, MINOR, SM, HIP, CUDA)
_SAY_NO_NEED = ("parametrize", "timeout", "skipif", "skipunless", "xfail")
_ASKS_FOR_SEVERAL = regex(r"(?i)multi|\(.*\b([2-9]|[1-9]\d)\b|[2-9]_?(gpu|card|device)")
"""Whether a decorator is worth a play."""
HABIT = 3
"""With more files than this behind one skip, the project knows about it."""


def _doubts(guards: list[Guard]) -> set[str]:
    """The subjects of the verdicts that these guards would get on lanes that were known well enough."""
    subjects = [subject for guard in guards for subject in _subjects(guard) if _is_about_machine(subject)]
    return {f"package {subject.name}" if isinstance(subject, Package) else "hardware" for subject in subjects}


def skipped_on_every_lane(test: Test, guards: list[Guard]) -> Verdict | set[str] | None:
    """A verdict; or where a lane cannot be read, the subjects that are in doubt."""
    guards = [guard for guard in guards if any(map(_is_about_machine, _subjects(guard)))]
    if not guards:
        return None
    project = test.module.project
    coverage = coverage_of(project)
    culprits: dict[Guard, None] = {}
    missing: dict[str, None] = {}
    runs = []
    for run, _ in coverage.reaching(test.path):
        if run.selection.of_test(test).selected is False:
            continue
        world = _world(run, guards)
        if not always_holds(either(*(guard.formula for guard in guards)), world):
            return None
        holding = next(([guard] for guard in guards if always_holds(guard.formula, world)), guards)
        culprits |= dict.fromkeys(holding)
        packages = (subject for guard in holding for subject in _subjects(guard) if isinstance(subject, Package))
        missing |= dict.fromkeys(package.name for package in packages if package in world)
        runs.append(run)
    if not runs or _may_run_elsewhere(test):
        return _doubts(guards)
    if missing:
        return _for_package(list(missing), list(culprits), runs)
    return _for_hardware(project, list(culprits), runs)


def _may_run_elsewhere(test: Test) -> bool:
    project = test.module.project
    coverage = coverage_of(project)
    if next(coverage.blind_spots(test.path), None):
        return True
    read = {node.place.path for run, _ in coverage.reaching(test.path) for node in (run.node, *run.above)}
    return any(place.path not in read and not place.path.endswith(".py") for place in mentions_of(project, test.path))


def short_of_devices(test: Test) -> Verdict | set[str] | None:
    """Plays a test whose own marks or decorators ask for several GPUs, on the most that its lanes have."""
    project = test.module.project
    plain = {mark.place for mark in test.marks if mark.name in _SAY_NO_NEED}
    decorators = map(test.module.source.place, test.function.decorator_list)
    own = [p for p in (*decorators, *test.unknown_decorators, *(mark.place for mark in test.marks)) if p not in plain]
    lines = {place: project.lines(place.path, needed=False)[place.line - 1 : place.end_line] for place in own}
    asking = next((place for place, text in lines.items() if _ASKS_FOR_SEVERAL.search(" ".join(text))), None)
    runs, most = list[Run](), 0
    for run, _ in coverage_of(project).reaching(test.path) if asking else ():
        if run.selection.of_test(test).selected is not False:
            if not (count := hardware_of(run).get(GPU_COUNT)):
                return None
            runs, most = [*runs, run], max(most, count)
    if not (
        asking
        and runs
        and (skip := skip_for_want_of_devices(project, test.path, test.node_id.partition("::")[2], most))
    ):
        return None
    written = " ".join(lines[asking]).strip()
    if _may_run_elsewhere(test):
        return {"hardware"}
    if len(project.search([written], "*.py")) > HABIT:
        return None
    return Verdict(
        subject="hardware",
        place=asking,
        outcome="skipped in every CI run",
        cause=f"{code(written)} needs more than the {counted(most, 'GPU')} of {_lanes(runs)}",
        advice="Is there a lane with enough of them?",
        related=(skip.noted("the skip"), *dict.fromkeys(run.lane.place.noted("selects the tests") for run in runs[:3])),
        severity=Severity.LOW,
        convention=written,
        is_file_wide=True,
    )


def _subjects(guard: Guard) -> list[Hashable]:
    return [atom.subject for atom in atoms_of(guard.formula)]


def _is_about_machine(subject: Hashable) -> bool:
    return isinstance(subject, Package) or subject in _HARDWARE


def _world(run: Run, guards: list[Guard]) -> dict[Hashable, Any]:
    packages = {subject for guard in guards for subject in _subjects(guard) if isinstance(subject, Package)}
    return hardware_of(run) | {package: False for package in packages if lacks_package(run, package.name)}


def _lanes(runs: list[Run]) -> str:
    titles = list(dict.fromkeys(code(run.lane.title) for run in runs))
    return f"the {'lanes' if titles[1:] else 'lane'} {listed(titles, most=2)}"


def _for_package(names: list[str], guards: list[Guard], runs: list[Run]) -> Verdict:
    atoms = [atom for guard in guards for atom in atoms_of(guard.formula) if atom.subject == Package(names[0])]
    others = [atom for guard in guards for atom in atoms_of(guard.formula) if atom.subject in (HIP, CUDA)]
    packages = listed([code(name) for name in names])
    rest = (
        f", or else {code(others[0].module.source.lines[others[0].place.line - 1].strip())} rules it out"
        if others
        else ""
    )
    return Verdict(
        subject=f"package {names[0]}",
        place=guards[0].place,
        outcome="skipped in every CI run",
        cause=f"{packages} must be importable, and nothing installs it in {_lanes(runs)}{rest}",
        advice="Install it in one lane, or check against something that CI has?",
        related=(
            *(atom.place.noted("the condition") for atom in (atoms[0], *others[:1])),
            *dict.fromkeys(run.lane.place.noted("selects the tests") for run in runs[:3]),
        ),
        is_file_wide=True,
    )


def _machine(run: Run) -> str:
    visible = visible_gpus(run)
    if not visible and (declared := declared_devices(run.lane, run.above)):
        return f"{code(run.lane.title)}, which asks for {counted(declared, 'GPU')}"
    return code(", ".join(run.lane.runner)) + (f" with {counted(visible, 'GPU')} made visible" if visible else "")


def _for_hardware(project: Project, guards: list[Guard], runs: list[Run]) -> Verdict | None:
    alike = (run for run in coverage_of(project).runs() if run.selection.runner == runs[0].selection.runner)
    if not any(hardware_of(run).get(GPU_PRESENT) or "gpu" in " ".join(run.lane.runner).lower() for run in alike):
        return None  # such tests get their GPUs by hand, or in a CI that lives elsewhere
    written = guards[0].text.partition("\n")[0]
    if len(project.search([written], "*.py")) > HABIT and any(hardware_of(run).get(GPU_PRESENT) for run in runs):
        return None  # the project knows that it has tests for cards that CI lacks
    labels = listed(list(dict.fromkeys(map(_machine, runs))), most=2)
    return Verdict(
        subject="hardware",
        place=guards[0].place,
        outcome="skipped in every CI run",
        cause=f"{listed([code(guard.text) for guard in guards], conjunction='or')} holds on each runner that selects "
        f"it ({labels})",
        advice="Is there a lane with the GPU that it needs?",
        related=(
            *(guard.place.noted("skips on the other lanes") for guard in guards[1:]),
            *dict.fromkeys(run.lane.place.noted("selects the tests") for run in runs[:3]),
        ),
        severity=Severity.LOW,
        convention=written,
        is_file_wide=True,
    )
