import copy
import multiprocessing
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rules.model.python.restated.natives import (
    _is_known,
    _is_timed,
    _join,
    _may_wait,
    _poll,
    _rank_of,
    _start_ranks,
    _stop,
    _unknown,
)

_threads: Any = threading


class Process(_threads.Thread):  # type: ignore[misc]
    _launch = None

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._status = subprocess.call(["multiprocessing.Process"])  # by this a fault can end it

    def start(self) -> None:
        self._args: Any = copy.deepcopy(self._args)
        rank = _rank_of(self._target, self._args, self._named) if _is_timed() else None
        if rank is not None and not (_is_known(rank) and rank == 0):
            self._launch = _start_ranks("multiprocessing.Process", None)
        if _is_timed() and self._target is not None and not _may_wait(self._target):
            self._target: Any = lambda *args, **named: None
        super().start()

    def join(self, timeout: Any = None) -> None:
        _join(self._launch, timeout)
        super().join()

    def is_alive(self) -> Any:
        _poll(self._launch)
        return _unknown("whether it has ended is not known")

    def kill(self) -> None:
        _stop(self._launch)

    terminate = kill

    @property
    def exitcode(self) -> Any:
        error = self._task.exception()
        if isinstance(error, SystemExit):
            return (error.args[0] or 0) if error.args else 0
        return self._status if error is None else 1


class Pool:
    _never_swallows_ = True

    def __init__(self, processes: Any = None, *rest: Any, **options: Any) -> None:
        self._workers = processes

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def starmap(self, function: Any, rows: Any, chunksize: Any = None) -> Any:
        with ThreadPoolExecutor(self._workers) as executor:
            return list(executor.map(lambda row: function(*row), rows))

    def map(self, function: Any, items: Any, chunksize: Any = None) -> Any:
        return self.starmap(function, [(item,) for item in items])

    imap = imap_unordered = map


def get_context(method: Any = None) -> Any:
    return multiprocessing
