"""All of a project's lanes, or just those that a change concerns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from rules.core import roles
from rules.core.options import CONFIG_PATH
from rules.core.regex import regex
from rules.facts.plays import play_lane
from rules.facts.view import View
from rules.model.ci import lists, scripts
from rules.model.ci.azure import pipeline as azure
from rules.model.ci.buildkite import pipeline as buildkite
from rules.model.ci.github import workflows
from rules.model.ci.gitlab import pipeline as gitlab
from rules.model.ci.jenkins import jenkinsfile, matrix
from rules.model.ci.lane import Lane, Trigger, unreadable_lane
from rules.model.ci.mentions import reached_from, text_of
from rules.model.world.tree import Kind
from rules.repo.project import Project

__all__ = ["Lane", "Trigger", "all_lanes", "ci_lanes", "lanes_in"]

TEST_RUNNERS = ("pytest", "py.test", "unittest", "ctest", "tox", "nox")

_OTHER_SYSTEMS = (
    *(".circleci/config.yml", ".travis.yml", ".drone.yml", ".cirrus.yml", ".woodpecker.yml", ".appveyor.yml"),
    *("appveyor.yml", "bitbucket-pipelines.yml", "cloudbuild.yaml", "buildspec.yml", ".pfnci/config.pbtxt"),
)
_NEVER_LAUNCHED = (
    *(".md", ".rst", ".html", ".css", ".png", ".jpg", ".svg", ".ipynb", ".lock", ".pyi"),
    *(".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip", ".inc", ".rs", ".go", ".java", ".jinja"),
)
_REQUIREMENTS = regex(r"(requirements|constraints)[^.]*\.txt$")


class _System(Struct, frozen=True):
    files: Callable[[Project], Iterable[str]]
    read: Callable[[Project, str], list[Lane]]
    names_its_files: bool = True
    """Whatever an entry file leads to is named in its text, so that it need not be parsed to rule it out."""


def _other_files(project: Project) -> list[str]:
    return [path for path in _OTHER_SYSTEMS if path in project]


def _read_other(project: Project, path: str) -> list[Lane]:
    return [unreadable_lane(project, "other", path, "no reader knows this CI system")]


_SYSTEMS = (
    _System(workflows.workflow_files, workflows.read_workflow),
    _System(buildkite.pipeline_files, buildkite.read_pipeline),
    _System(gitlab.pipeline_files, gitlab.read_pipeline, names_its_files=False),
    _System(azure.pipeline_files, azure.read_pipeline),
    _System(jenkinsfile.jenkinsfiles, jenkinsfile.read_jenkinsfile),
    _System(matrix.matrix_files, matrix.read_matrix),
    _System(lists.list_files, lists.read_list),
    _System(_other_files, _read_other),
)


def all_lanes(project: Project) -> list[Lane]:
    """Reads the CI files. What the lanes run is interpreted only when they are played."""
    return [*_declared_lanes(project), *_script_lanes(project, project.derived(scripts.script_files))]


def ci_lanes(project: Project) -> list[Lane]:
    """The lanes that a CI system runs, without the scripts that nothing launches."""
    return [lane for lane in _declared_lanes(project) if lane.system != "script"]


def lanes_spelling(project: Project, word: str) -> Iterator[Lane]:
    """The CI lanes whose own text holds the word. A file is read only when its turn comes."""
    for system, path in project.derived(_entry_files):
        if word in (project.text(path, needed=False) or ""):
            lanes = project.derived(system.read, path)
            yield from (lane for lane in lanes if lane.system != "script" and word in text_of(project, lane.spec))


def _declared_lanes(project: Project) -> list[Lane]:
    return [lane for system, path in project.derived(_entry_files) for lane in project.derived(system.read, path)]


def lanes_in(view: View, *, tests: bool = False) -> list[Lane]:
    """The lanes that may use a file in focus.

    A test runner finds files that no script names. With `tests`, a test file in focus concerns every lane that
    mentions one. Where the view has a base, a job that an edit of its CI file left alone is not concerned.
    """
    if view.focus is None or CONFIG_PATH in view.focus:
        return all_lanes(view.project)
    focus = frozenset(path for path in view.focus if _may_be_launched(view.project, path))
    named = view.project.derived(_lanes_reaching, focus) if focus else []
    if view.base:
        named = view.project.derived(_changed_lanes, focus, view.base) if named else []
    if not tests or not any(map(_steers_tests, focus)):
        return named
    already = set(named)
    return [lane for lane in all_lanes(view.project) if lane in already or lane.mentions(*TEST_RUNNERS)]


def _may_be_launched(project: Project, path: str) -> bool:
    if path.endswith(".py"):
        in_package = f"{path.rpartition('/')[0]}/__init__.py" in project
        return project.is_harness(path) or not in_package or path.startswith(("scripts/", "tools/", "build_tools/"))
    return not (path.lower().endswith(_NEVER_LAUNCHED) or _REQUIREMENTS.search(path))


def _steers_tests(path: str) -> bool:
    configures = path.endswith(("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini", "CMakeLists.txt", ".cmake"))
    return configures or (path.endswith(".py") and roles.is_test(path))


def _entry_files(project: Project) -> list[tuple[_System, str]]:
    return [(system, path) for system in _SYSTEMS for path in system.files(project)]


def _lanes_reaching(project: Project, focus: frozenset[str]) -> list[Lane]:
    candidates = project.derived(scripts.script_files)
    concerned = [path for path in candidates if not focus.isdisjoint(reached_from(project, path))]
    return [*_ci_lanes_reaching(project, focus), *_script_lanes(project, concerned)]


def _changed_lanes(project: Project, focus: frozenset[str], base: Project) -> list[Lane]:
    lanes = project.derived(_lanes_reaching, focus)
    paths = {lane.path for lane in lanes if not focus.isdisjoint((lane.path, *lane.declared_in))}
    before = defaultdict(list)
    for system, path in base.derived(_entry_files) if paths else ():
        for old in base.derived(system.read, path) if path in paths else ():
            before[path, old.id].append(old)
    return [lane for lane in lanes if not any(lane.is_like(old, focus) for old in before[lane.path, lane.id])]


def _ci_lanes_reaching(project: Project, focus: frozenset[str]) -> list[Lane]:
    return [
        lane
        for system, path in project.derived(_entry_files)
        if not (system.names_its_files and focus.isdisjoint(reached_from(project, path)))
        for lane in project.derived(system.read, path)
        if not focus.isdisjoint(lane.reach)
    ]


def _script_lanes(project: Project, paths: Iterable[str]) -> list[Lane]:
    return [project.derived(scripts.script_lane, path) for path in paths if not project.derived(_is_launched, path)]


def _is_launched(project: Project, path: str) -> bool:
    """A mention settles it for a plain script. A batch file holds a limit, so there the launch must be seen."""
    callers = [
        other
        for other in project.derived(_callers).get(path, ())
        if other not in reached_from(project, path) or _rank(project, other) > _rank(project, path)
    ]
    if not scripts.is_batch_file(project, path):
        return bool(callers) or path in project.derived(_reached_by_ci)
    lanes = [
        *_ci_lanes_reaching(project, frozenset([path])),
        *(project.derived(scripts.script_lane, other) for other in callers),
    ]
    trees = (play_lane(project, lane, wanted=frozenset()).root for lane in lanes)
    return any(node.kind is Kind.ALLOCATION and node.name == path for tree in trees for node, _ in tree.walk())


def _rank(project: Project, path: str) -> tuple[bool, str]:
    """Of scripts that name each other, one is the root."""
    return scripts.is_batch_file(project, path), path


def _callers(project: Project) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for caller in project.derived(scripts.script_files):
        for path in reached_from(project, caller) - {caller}:
            found.setdefault(path, []).append(caller)
    return found


def _reached_by_ci(project: Project) -> frozenset[str]:
    reached: set[str] = set()
    for system, path in project.derived(_entry_files):
        reached |= reached_from(project, path)
        if not system.names_its_files:
            reached.update(*(lane.reach for lane in project.derived(system.read, path)))
    return frozenset(reached)
