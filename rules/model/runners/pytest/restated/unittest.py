import contextlib
import operator
import re
import subprocess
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


class TextTestRunner:
    """What a loader has put into a suite is not modelled, so running it is like running an unknown module's tests."""

    def __init__(self, *args: Any, **options: Any) -> None:
        pass

    def run(self, suite: Any) -> TestResult:
        return TestResult(subprocess.call(["python", "-m", "unittest", _unknown("the suite is not modelled")]))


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
