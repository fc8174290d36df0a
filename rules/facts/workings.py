"""What each affected test, script and helper does with its values, step by step. One healthy play serves all rules."""

from collections.abc import Callable, Iterator

from msgspec import Struct

from rules.core import roles
from rules.core.place import Place
from rules.facts.parts import affected_names
from rules.facts.stages import Names, Stage, Way, opened, users_of
from rules.facts.view import View
from rules.model.python.operations import Operation
from rules.model.python.record import Exhausted, Trial
from rules.repo.project import Project
from rules.syntax.python.source import Source

_STEPS_OF_REVIEW = 40_000
Lines = tuple[Place, ...] | None


class Working(Struct, frozen=True, eq=False):
    stage: Stage
    trial: Trial | None
    """A test, a script, or a function that neither enters and that is tried on unknown values. None for the import."""
    operations: list[Operation]


def workings_in(view: View, may_matter: Callable[[Project, str], bool]) -> Iterator[Working]:
    """Of the Python files in view, and of some tests that use its helpers. `may_matter` spares a file its play."""
    project, steps = view.project, 0
    paths = list(view.harness_files(".py"))
    edited = (path for path in paths if view.focus is not None and not roles.is_test_module(path))
    helpers = [path for path in edited if may_matter(project, path) and names_in(view, path) != frozenset()]
    users = [user for path in helpers for user in project.derived(users_of, path)]
    for path in dict.fromkeys((*paths, *users)):
        if not (path in users or may_matter(project, path)) or (only := names_in(view, path)) == frozenset():
            continue
        if view.base is None or steps <= _STEPS_OF_REVIEW:
            stages = stages_of(project, path, only, needed=path in paths)
            steps += sum(stage.healthy.steps for stage in stages)
            for exhausted in (one for stage in stages for one in stage.healthy.all_seen(Exhausted)):
                if path in paths and view.concerns([exhausted.gap.place.path]):
                    project.give_up_on(exhausted.gap.place.path, exhausted.gap.reason.replace("`", ""))
            yield from (working for stage in stages for working in project.derived(_workings, stage))
        elif path in paths:
            project.give_up_on(path, "the change has more tests than one review can follow")


def names_in(view: View, path: str) -> Names:
    """The top-level names of a file that the change bears on."""
    return affected_names(view.project, view.base, path) if view.base and path in view.base else None


def workings_of(project: Project, path: str, only: Names, cases_at: Lines = None) -> list[Working]:
    """With `cases_at`, a sample of each test's cases is run one by one, with the rows on those lines."""
    stages = stages_of(project, path, only, cases_at)
    return [working for stage in stages for working in project.derived(_workings, stage)]


def stages_of(project: Project, path: str, only: Names, cases_at: Lines = None, *, needed: bool = False) -> list[Stage]:
    return project.derived(_stages, path, only, cases_at) if project.parsed(path, Source, needed=needed) else []


def _stages(project: Project, path: str, only: Names, cases_at: Lines) -> list[Stage]:
    text = project.text(path, needed=False) or ""
    is_script = "__main__" in text and "pytest.main" not in text and "unittest.main" not in text
    script = Stage(project, Way.SCRIPT, path, lists_operations=True) if is_script else None
    tests = Stage(
        project, Way.TESTS, path, only=only, affected=only, lists_operations=True, cases_at=cases_at, after=script
    )
    return [*([script] if script else []), opened(tests)]


def _workings(project: Project, stage: Stage) -> list[Working]:
    played = stage.healthy
    trials = [trial for trial in played.all_seen(Trial) if trial.kind != "file" and trial.name.startswith(stage.path)]
    found = [Working(stage, trial, [one for one in trial.seen if type(one) is Operation]) for trial in trials]
    taken = {operation for working in found for operation in working.operations}
    on_import = [] if stage.after else [one for one in played.all_seen(Operation) if one not in taken]
    return [Working(stage, None, on_import), *found] if stage.way is Way.TESTS else found
