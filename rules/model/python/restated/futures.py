from typing import Any

from rules.model.python.restated.natives import _aside, _side_by_side, _watch


class Future:
    """Its task has run by the time that it exists. The executor puts what tasks launched side by side."""

    def __init__(self, task: Any) -> None:
        self._result = None
        self._error: Any = None
        self._launched = _aside(lambda: self._run(task))

    def _run(self, task: Any) -> None:
        try:
            self._result = task()
        except BaseException as error:
            self._error = error

    def result(self, timeout: Any = None) -> Any:
        _watch("result", "timeout", timeout)
        if self._error is not None:
            raise self._error
        return self._result

    def exception(self, timeout: Any = None) -> Any:
        return self._error

    def done(self) -> bool:
        return True


class ThreadPoolExecutor:
    _never_swallows_ = True

    def __init__(self, max_workers: Any = None, *rest: Any, **options: Any) -> None:
        self._workers = max_workers
        self._launched: list[Any] = []

    def __enter__(self) -> "ThreadPoolExecutor":
        return self

    def __exit__(self, *error: Any) -> None:
        self.shutdown()

    def shutdown(self, *rest: Any, **options: Any) -> None:
        _side_by_side(self._launched, self._workers)
        self._launched = []

    def submit(self, function: Any, /, *args: Any, **named: Any) -> Future:
        future = Future(lambda: function(*args, **named))
        self._launched.append(future._launched)
        return future

    def map(self, function: Any, *iterables: Any, **options: Any) -> Any:
        futures = [self.submit(function, *row) for row in zip(*iterables, strict=False)]
        return (future.result() for future in futures)


ProcessPoolExecutor = ThreadPoolExecutor


def as_completed(futures: Any, timeout: Any = None) -> Any:
    _watch("as_completed", "timeout", timeout)
    return iter(list(futures))


def wait(futures: Any, timeout: Any = None, *rest: Any, **options: Any) -> Any:
    _watch("wait", "timeout", timeout)
    return set(futures), set()
