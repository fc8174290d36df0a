import functools
import os
import sys
from typing import Any

from rules.model.python.restated.natives import _as_manager, _enter, _is_plain_instance


def contextmanager(function: Any) -> Any:
    @functools.wraps(function)
    def manager(*args: Any, **named: Any) -> Any:
        return _as_manager(function(*args, **named))

    return manager


asynccontextmanager = contextmanager


class AbstractContextManager:
    def __enter__(self) -> Any:
        return self


class ContextDecorator:
    def __call__(self: Any, function: Any) -> Any:
        @functools.wraps(function)
        def inside(*args: Any, **named: Any) -> Any:
            with self:
                return function(*args, **named)

        return inside


class suppress(AbstractContextManager):
    def __init__(self, *errors: Any) -> None:
        self._errors = errors

    def __exit__(self, kind: Any, error: Any, trace: Any) -> Any:
        if kind is None:
            return False
        try:
            raise error
        except self._errors:
            return True
        except BaseException:
            return False


class nullcontext:
    _never_swallows_ = True

    def __init__(self, enter_result: Any = None) -> None:
        self._result = enter_result

    def __enter__(self) -> Any:
        return self._result

    def __exit__(self, *error: Any) -> None:
        pass


closing = nullcontext


class ExitStack(AbstractContextManager):
    def __init__(self) -> None:
        self._exits: list[Any] = []

    def enter_context(self, manager: Any) -> Any:
        self._exits.append(lambda *error: _is_plain_instance(manager) and manager.__exit__(*error))
        return _enter(manager)

    def callback(self, function: Any, *args: Any, **named: Any) -> Any:
        self._exits.append(lambda *error: function(*args, **named) and False)
        return function

    def __exit__(self, *error: Any) -> Any:
        swallowed, exits, self._exits = False, self._exits, []
        for leave in reversed(exits):
            swallowed = leave(*((None, None, None) if swallowed else error)) or swallowed
        return swallowed

    def close(self) -> None:
        self.__exit__(None, None, None)


@contextmanager
def _redirected(name: str, target: Any) -> Any:
    before = getattr(sys, name)
    setattr(sys, name, target)
    try:
        yield target
    finally:
        setattr(sys, name, before)


def redirect_stdout(target: Any) -> Any:
    return _redirected("stdout", target)


def redirect_stderr(target: Any) -> Any:
    return _redirected("stderr", target)


@contextmanager
def chdir(path: Any) -> Any:
    before = os.getcwd()
    os.chdir(path)
    try:
        yield
    finally:
        os.chdir(before)
