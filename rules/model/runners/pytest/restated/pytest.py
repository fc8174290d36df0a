"""What tests import."""

import importlib
import subprocess
from typing import Any

from rules.model.python.restated.natives import _decided, _here, _is_known, _is_test_or_class, _unknown


class Skipped(BaseException):
    pass


class Failed(BaseException):
    pass


class Exit(Exception):
    pass


class UsageError(Exception):
    pass


def skip(reason: Any = "", *, allow_module_level: bool = False, msg: Any = None) -> None:
    raise Skipped(reason)


def fail(reason: Any = "", pytrace: bool = True, msg: Any = None) -> None:
    raise Failed(reason)


def exit(reason: Any = "", returncode: Any = None) -> None:
    raise Skipped(reason) if returncode == 0 else Exit(reason)


def xfail(reason: Any = "") -> None:
    raise Skipped(reason)


setattr(skip, "Exception", Skipped)
setattr(fail, "Exception", Failed)


def importorskip(modname: str, minversion: Any = None, reason: Any = None, **options: Any) -> Any:
    try:
        return importlib.import_module(modname)
    except ImportError:
        raise Skipped(reason or "") from None


def main(args: Any = (), plugins: Any = None) -> int:
    return subprocess.call(["pytest", *args])


class ExitCode:
    OK, TESTS_FAILED, INTERRUPTED, INTERNAL_ERROR, USAGE_ERROR, NO_TESTS_COLLECTED = range(6)


class Mark:
    def __init__(self, name: str, args: Any = (), kwargs: Any = None, at: Any = None) -> None:
        self.name, self.args, self.kwargs, self.at = name, args, kwargs or {}, at or _here()
        self.mark = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and _is_test_or_class(args[0]):
            args[0].pytestmark = [*marks_of(args[0]), self]
            return args[0]
        return self.with_args(*args, **kwargs)

    def with_args(self, *args: Any, **kwargs: Any) -> "Mark":
        made = Mark(self.name, (*self.args, *args), {**self.kwargs, **kwargs})
        if self.name == "skipif":
            _decided(made.at, args[0] if args else kwargs.get("condition"), kwargs.get("reason"))
        return made


def as_marks(given: Any) -> list[Any]:
    if not _is_known(given):
        return [given]
    return list(given) if isinstance(given, list | tuple) else [given]


def marks_of(holder: Any) -> list[Any]:
    return as_marks(vars(holder).get("pytestmark", []))


class _Marks:
    def __getattr__(self, name: str) -> Mark:
        return Mark(name)


mark = _Marks()


class ParameterSet:
    def __init__(self, *values: Any, marks: Any = (), id: Any = None) -> None:
        self.values, self.marks, self.id = values, as_marks(marks), id


param = ParameterSet


def fixture(function: Any = None, **options: Any) -> Any:
    if function is None:
        return lambda function: fixture(function, **options)
    if _is_test_or_class(function):
        function._pytest_fixture = options
    return function


yield_fixture = fixture


def hookimpl(function: Any = None, **options: Any) -> Any:
    return (lambda function: function) if function is None else function


class raises:
    """What is unknown in its body is taken to raise as expected."""

    _never_swallows_ = True

    def __init__(self, expected: Any = Exception, *call: Any, **options: Any) -> None:
        self._expected = expected

    def __enter__(self) -> Any:
        return _unknown("what was raised is not known")

    def __exit__(self, kind: Any, error: Any, trace: Any) -> Any:
        assert _unknown("what was raised is not known")
        if kind is None:
            return False
        try:
            raise error
        except self._expected:
            return True
        except BaseException:
            return False
