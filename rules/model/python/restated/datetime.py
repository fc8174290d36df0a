from typing import Any

from rules.model.python.restated.natives import _is_known, _unknown

_SECONDS = {"days": 86400, "seconds": 1, "microseconds": 1e-6, "milliseconds": 1e-3, "minutes": 60, "hours": 3600}


class timedelta:
    def __init__(self, days: Any = 0, seconds: Any = 0, *, weeks: Any = 0, **parts: Any) -> None:
        self._total = (weeks * 7 + days) * 86400 + seconds + sum([_SECONDS[name] * parts[name] for name in parts])

    def _identity_(self) -> Any:
        return self._total

    _order_ = _identity_

    def total_seconds(self) -> float:
        return float(self._total)

    @property
    def days(self) -> int:
        return int(self._total // 86400)

    @property
    def seconds(self) -> int:
        return int(self._total % 86400)

    def _with(self, other: Any, operation: Any) -> Any:
        if not (_is_known(other) and isinstance(other, timedelta)):
            return _unknown("the time is not known", other)
        return operation(self._total, other._total)

    def __add__(self, other: Any) -> Any:
        return self._with(other, lambda a, b: timedelta(seconds=a + b))

    def __sub__(self, other: Any) -> Any:
        return self._with(other, lambda a, b: timedelta(seconds=a - b))

    def __eq__(self, other: object) -> Any:
        return self._with(other, lambda a, b: a == b)

    def __lt__(self, other: Any) -> Any:
        return self._with(other, lambda a, b: a < b)

    def __le__(self, other: Any) -> Any:
        return self._with(other, lambda a, b: a <= b)

    def __mul__(self, factor: Any) -> Any:
        return timedelta(seconds=self._total * factor)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return self._total / other._total if isinstance(other, timedelta) else timedelta(seconds=self._total / other)
