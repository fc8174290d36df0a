from typing import Any

from rules.model.python.restated.natives import _rows


def reader(lines: Any, **options: Any) -> Any:
    return iter(_rows(lines, **options))


class DictReader:
    def __init__(self, lines: Any, fieldnames: Any = None, restval: Any = None, **options: Any) -> None:
        self._rows, self._missing = reader(lines, **options), restval
        self.fieldnames: Any = next(self._rows, None) if fieldnames is None else fieldnames

    def __iter__(self) -> Any:
        names = self.fieldnames
        return (dict(zip(names, row + [self._missing] * len(names), strict=False)) for row in self._rows if row)
