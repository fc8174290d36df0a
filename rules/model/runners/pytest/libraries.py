"""All the libraries that Python code finds: the standard ones, and the test frameworks."""

from pathlib import Path

from rules.model.python.library import standard
from rules.model.python.library.crossing import status_value
from rules.model.python.objects import Arguments, Module, Native
from rules.model.python.values import Val
from rules.model.python.walker import Library, Walker
from rules.model.runners.pytest import natives
from rules.model.runners.pytest.suite import SESSION, Suite

_RESTATED = Path(__file__).parent / "restated"


def _run_module(it: Walker, given: Arguments) -> Val:
    """`unittest.main`."""
    module: Module = it.shown_frame.module
    suite = Suite(it, of_pytest=False)
    suite.collect(module)
    return status_value(suite.run())


_MOCK = Library(source=str(_RESTATED / "mock.py"))
LIBRARIES = standard.LIBRARIES | {
    "pytest": Library(natives.FOR_PYTEST, str(_RESTATED / "pytest.py")),
    "unittest": Library({"_run_module": Native(_run_module)}, str(_RESTATED / "unittest.py")),
    "unittest.mock": _MOCK,
    "mock": _MOCK,
    SESSION: Library(natives.FOR_SESSION, str(_RESTATED / "session.py")),
}
