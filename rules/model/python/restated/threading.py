import contextlib
from concurrent.futures import Future
from typing import Any

from rules.model.python.restated.natives import _side_by_side, _watch

_future: Any = Future
_started: list[Any] = []
Lock = RLock = contextlib.nullcontext


class Thread:
    def __init__(self, group: Any = None, target: Any = None, name: Any = None, args: Any = (), **options: Any) -> None:
        self._target, self._args, self._named = target, args, options.get("kwargs") or {}
        self._task: Any = None

    def run(self) -> None:
        self._target(*self._args, **self._named)

    def start(self) -> None:
        self._task = _future(self.run)
        _started.append(self._task._launched)

    def join(self, timeout: Any = None) -> None:
        _watch("join", "timeout", timeout)
        _side_by_side(_started, None)
        _started.clear()
