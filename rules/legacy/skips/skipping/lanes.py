"""Skips that hold on every lane that selects the test, for want of a package or a GPU."""

from collections.abc import Hashable
from typing import Any

from rules.core.finding import Severity
from rules.core.prose import code, counted, listed
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.suites.conditions import CAPABILITY, GPU_COUNT, GPU_PRESENT, MAJOR, MINOR, SM
from rules.legacy.suites.coverage import Run, coverage_of
from rules.legacy.suites.formulas import CUDA, HIP, Package, always_holds, atoms_of, either
from rules.legacy.suites.guards import Guard
from rules.legacy.suites.machines import hardware_of, lacks_package, visible_gpus
from rules.legacy.suites.model import Test
from rules.legacy.suites.reach import mentions_of
from rules.repo.project import Project

_HARDWARE = (GPU_PRESENT, GPU_COUNT, CAPABILITY, MAJOR, MINOR, SM, HIP, CUDA)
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
    if not runs or next(coverage.blind_spots(test.path), None):
        return _doubts(guards)
    read = {node.place.path for run, _ in coverage.reaching(test.path) for node in (run.node, *run.above)}
    if any(place.path not in read and not place.path.endswith(".py") for place in mentions_of(project, test.path)):
        return _doubts(guards)
    if missing:
        return _for_package(list(missing), list(culprits), runs)
    return _for_hardware(project, list(culprits), runs)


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
