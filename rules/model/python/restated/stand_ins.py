"""What a timed play calls in place of the library calls in `effects.STAND_INS`."""

import importlib.util
import multiprocessing
import sys
from concurrent.futures import Future
from typing import Any

from rules.model.python.restated.natives import (
    _join,
    _limit,
    _may_wait,
    _remotely,
    _side_by_side,
    _start_ranks,
    _stop,
    _unknown,
    _watch,
)

_future: Any = Future
_importing: Any = importlib.util
Process, get_context = multiprocessing.Process, multiprocessing.get_context
_MODAL_SECONDS = 300


class _Ranks:
    def __init__(self, name: str, fn: Any, args: Any = (), nprocs: Any = 1, join: Any = True, *rest: Any, **more: Any):
        self._launch = _start_ranks(f"torch.multiprocessing.{name}", nprocs)
        if _may_wait(fn):
            _side_by_side([_future(lambda: fn(0, *args))._launched], None)
        if join:
            self.join()

    def join(self, timeout: Any = None, grace_period: Any = None) -> Any:
        _join(self._launch, timeout)
        return timeout is None or _unknown("whether they have ended is not known")

    @property
    def processes(self) -> Any:
        _stop(self._launch)
        return _unknown("the processes are not known")


def spawn(*args: Any, **options: Any) -> Any:
    return _Ranks("spawn", *args, **options)


def start_processes(*args: Any, **options: Any) -> Any:
    return _Ranks("start_processes", *args, **options)


def _group_maker(name: str) -> Any:
    def make(*args: Any, timeout: Any = None, **options: Any) -> Any:
        _watch(name, "timeout", timeout)
        return _unknown("the process group is not known")

    return make


init_process_group = _group_maker("init_process_group")
new_group = _group_maker("new_group")
init_distributed = _group_maker("init_distributed")
InitProcessGroupKwargs = _group_maker("InitProcessGroupKwargs")


def alarm(seconds: Any) -> None:
    _watch("alarm", "signal.alarm", seconds)


def dump_traceback_later(timeout: Any, *rest: Any, exit: Any = False, **options: Any) -> None:
    _watch("dump_traceback_later", "timeout", timeout if exit else None)


_entry_points: list[Any] = []
_functions: list[Any] = []


class _Function:
    def __init__(self, function: Any, limit: Any) -> None:
        self.local, self.__name__, self._limit = function, function.__name__, limit

    def remote(self, *args: Any, **named: Any) -> Any:
        task = _future(lambda: self.local(*args, **named))
        _remotely(task._launched, self.__name__, self._limit)
        return task.result()

    __call__ = remote

    def map(self, *iterables: Any, **options: Any) -> Any:
        return [self.remote()]

    starmap = for_each = map


class App:
    def __init__(self, *args: Any, **options: Any) -> None:
        pass

    def function(self, *args: Any, timeout: Any = None, **options: Any) -> Any:
        limit = _limit(timeout, _MODAL_SECONDS)
        return lambda function: _kept(_functions, _Function(function, limit))

    def local_entrypoint(self, **options: Any) -> Any:
        return lambda function: _kept(_entry_points, function)


Stub = App


def _kept(known: list[Any], function: Any) -> Any:
    known.append(function)
    return function


def run_app() -> None:
    """`modal run`, given the app's file, its name as a module, and the function's name if there is one."""
    path, module, name = sys.argv[1:]
    _importing._run_path(path, module)
    for function in [each for each in (*_entry_points, *_functions) if not name or each.__name__ == name][:1]:
        function()
