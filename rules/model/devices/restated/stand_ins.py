"""Each follows its library's reference. A timer runs two rounds, which stand for all."""

import time
from typing import Any

from rules.model.python.restated.natives import _in_child, _torch, _unknown


def _timed(function: Any, args: Any = (), kwargs: Any = None, rounds: Any = 2, waits: bool = False) -> Any:
    start = time.perf_counter()
    result = function(*args, **(kwargs or {}))
    if rounds is not True and rounds != 1:
        function(*args, **(kwargs or {}))
    if waits:
        _torch.cuda.synchronize()
    return time.perf_counter() - start, result


def timeit(stmt: Any = None, setup: Any = None, timer: Any = None, number: Any = 2, **rest: Any) -> Any:
    return _timed(stmt, rounds=number)[0]


def repeat(stmt: Any = None, setup: Any = None, *rest: Any, number: Any = 2, **options: Any) -> Any:
    return [_timed(stmt, rounds=number)[0]]


class Timer:
    def __init__(self, stmt: Any = None, *rest: Any, **options: Any) -> None:
        self._stmt = stmt

    def timeit(self, number: Any = 2) -> Any:
        return timeit(self._stmt, number=number)

    def repeat(self, repeat: Any = 5, number: Any = 2) -> Any:
        return [self.timeit(number)]


def do_bench(fn: Any, *rest: Any, **options: Any) -> Any:
    return _timed(fn, waits=True)[0]


def cupy_benchmark(func: Any, args: Any = (), kwargs: Any = None, *rest: Any, **options: Any) -> Any:
    return _timed(func, args, kwargs, waits=True)[0]


class Benchmark:
    """pytest-benchmark's fixture."""

    def __call__(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _timed(function, args, kwargs)[1]

    def pedantic(self, target: Any, args: Any = (), kwargs: Any = None, setup: Any = None, **options: Any) -> Any:
        if setup is not None:
            args, kwargs = setup() or (args, kwargs)
        is_once = options.get("rounds", 1) == options.get("iterations", 1) == 1
        return _timed(target, args, kwargs, 1 if setup is not None or is_once else 2)[1]


def spawn(fn: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
    _in_child(lambda index: fn(index, *args))
    return _unknown("the processes are not modelled")


class Module:
    def __init__(self, *rest: Any, **options: Any) -> None:
        self.training = _unknown("the model's mode is not modelled")

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.forward(*args, **named)  # type: ignore[attr-defined]

    def cuda(self, *args: Any, **named: Any) -> Any:
        _torch.empty(0).cuda(*args, **named)
        return self

    def to(self, *args: Any, **named: Any) -> Any:
        _torch.empty(0).to(*args, **named)
        return self

    def train(self, *rest: Any, **options: Any) -> Any:
        return self

    eval = half = bfloat16 = float = zero_grad = requires_grad_ = train


class Function:
    @classmethod
    def apply(cls: Any, *args: Any) -> Any:
        return cls.forward(_unknown("autograd's context is not modelled"), *args)
