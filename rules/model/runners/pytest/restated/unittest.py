import contextlib
import operator
import re
import subprocess
import sys
import types
from typing import Any

import pytest

from rules.model.python.restated.natives import _is_known, _run_module, _unknown

_pytest: Any = pytest


class SkipTest(Exception):
    pass


def skipIf(condition: Any, reason: Any) -> Any:
    return _pytest.mark.skipif(condition, reason=reason, of_unittest=True)


def skipUnless(condition: Any, reason: Any) -> Any:
    return skipIf(not condition, reason)


def skip(reason: Any) -> Any:
    return skipIf(True, "")(reason) if _is_known(reason) and callable(reason) else skipIf(True, reason)


def expectedFailure(test: Any) -> Any:
    return _pytest.mark.xfail(of_unittest=True)(test)


def main(*args: Any, exit: bool = True, **options: Any) -> Any:
    failed = _run_module()
    if exit:
        raise SystemExit(failed)
    return types.SimpleNamespace(result=TextTestRunner().run(None))


class TestResult:
    def __init__(self, status: Any) -> None:
        self.failures = [_unknown("which test fails is not known")] if status else []
        self.errors: list[Any] = []

    def wasSuccessful(self) -> bool:
        return not self.failures


class TestSuite:
    """Each part is the arguments by which `python -m unittest` would run it."""

    def __init__(self, tests: Any = ()) -> None:
        self._parts: list[Any] = []
        self.addTests(tests)

    def addTest(self, test: Any) -> None:
        self._parts = [*self._parts, *_parts_of(test)]

    def addTests(self, tests: Any) -> None:
        for test in [tests] if _is_known(tests) and isinstance(tests, TestSuite) else tests:
            self.addTest(test)

    def __iter__(self) -> Any:
        return iter(_unknown("the tests of a suite are not known"))


def _parts_of(test: Any) -> Any:
    return test._parts if _is_known(test) and isinstance(test, TestSuite) else [[_unknown("the suite is not modelled")]]


def _suite(*words: Any) -> TestSuite:
    suite = TestSuite()
    suite._parts = [words]
    return suite


class TestLoader:
    def discover(self, start_dir: Any, pattern: Any = "test*.py", top_level_dir: Any = None) -> TestSuite:
        return _suite("discover", "-s", str(start_dir), "-p", pattern)

    def loadTestsFromName(self, name: Any) -> TestSuite:
        return _suite(name)

    def loadTestsFromNames(self, names: Any) -> TestSuite:
        return _suite(*names)

    def loadTestsFromModule(self, module: Any) -> TestSuite:
        return _suite(module.__file__)

    def loadTestsFromTestCase(self, case: Any) -> TestSuite:
        home = f"{sys.argv[0]}::" if case.__module__ == "__main__" else f"{case.__module__}."
        return _suite(home + case.__name__)


defaultTestLoader = TestLoader()


class TextTestRunner:
    def __init__(self, *args: Any, **options: Any) -> None:
        pass

    def run(self, suite: Any) -> TestResult:
        status = 0
        for words in _parts_of(suite):
            status = subprocess.call(["python", "-m", "unittest", *words]) or status
        return TestResult(status)


def _check(holds: Any, arity: int) -> Any:
    def check(self: Any, *args: Any, **options: Any) -> None:
        assert holds(*args[:arity]) if len(args[:arity]) == arity else _unknown("it is not known", *options.values())

    return check


class TestCase:
    failureException = AssertionError

    def __init__(self, methodName: str = "runTest") -> None:
        self._testMethodName = methodName

    def setUp(self) -> None:
        pass

    tearDown = setUp

    @classmethod
    def setUpClass(cls) -> None:
        pass

    tearDownClass = setUpClass

    def skipTest(self, reason: Any) -> None:
        raise SkipTest(reason)

    def fail(self, msg: Any = None) -> None:
        raise AssertionError(msg)

    def addCleanup(self, function: Any, /, *args: Any, **named: Any) -> None:
        vars(self)["_cleanups"] = [lambda: function(*args, **named), *vars(self).get("_cleanups", ())]

    def subTest(self, msg: Any = None, **params: Any) -> Any:
        return contextlib.nullcontext()

    def assertRaises(self, expected: Any, *call: Any, **options: Any) -> Any:
        return _pytest.raises(expected)

    assertRaisesRegex = assertRaises
    assertTrue = _check(lambda a: a, 1)
    assertFalse = _check(operator.not_, 1)
    assertIsNone = _check(lambda a: a is None, 1)
    assertIsNotNone = _check(lambda a: a is not None, 1)
    assertEqual = assertListEqual = assertDictEqual = assertTupleEqual = assertSetEqual = _check(operator.eq, 2)
    assertNotEqual = _check(operator.ne, 2)
    assertIs = _check(lambda a, b: a is b, 2)
    assertIsNot = _check(lambda a, b: a is not b, 2)
    assertIn = _check(lambda a, b: a in b, 2)
    assertNotIn = _check(lambda a, b: a not in b, 2)
    assertLess = _check(operator.lt, 2)
    assertLessEqual = _check(operator.le, 2)
    assertGreater = _check(operator.gt, 2)
    assertGreaterEqual = _check(operator.ge, 2)
    assertIsInstance = _check(isinstance, 2)
    assertRegex = _check(lambda text, pattern: re.search(pattern, text), 2)
    assertNotRegex = _check(lambda text, pattern: not re.search(pattern, text), 2)
    assertCountEqual = assertSequenceEqual = _check(lambda a, b: _unknown("it is not known", a, b), 2)

    def assertAlmostEqual(
        self, first: Any, second: Any, places: Any = None, msg: Any = None, delta: Any = None
    ) -> None:
        bound = 0.5 * 10 ** -(7 if places is None else places) if delta is None else delta
        assert first == second or abs(first - second) <= bound


IsolatedAsyncioTestCase = TestCase
