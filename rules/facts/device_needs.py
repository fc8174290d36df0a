"""Whether a test skips on a machine with so many GPUs, however its marks, fixtures and hooks come to that."""

from rules.core.place import Place
from rules.model.machine import new_context
from rules.model.python.record import Result, Trial
from rules.model.runners.pytest.standalone import run_alone
from rules.repo.project import Project

_PLENTY = 64


def skip_for_want_of_devices(project: Project, path: str, test: str, devices: int) -> Place | None:
    """Where the test, such as `TestA::test_b`, is skipped in every case, though it would run with more."""
    endings = [ending for trial in _trials(project, path, test, devices) for ending in trial.endings]
    if not endings or any(ending.result is not Result.SKIPPED for ending in endings):
        return None
    runs_with_more = any(trial.may(Result.PASSED) for trial in _trials(project, path, test, _PLENTY))
    return (endings[0].place or Place.at(path, 1)) if runs_with_more else None


def _trials(project: Project, path: str, test: str, devices: int) -> list[Trial]:
    context = new_context(project, healthy=True, wanted=frozenset())
    context.play.devices = devices
    run_alone(context, path, test)
    return [trial for trial in context.play.all_seen(Trial) if trial.kind in ("test", "file")]
