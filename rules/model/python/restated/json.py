from typing import Any

from rules.model.python.restated.natives import dumps, loads


class JSONDecodeError(ValueError):
    pass


def load(file: Any) -> Any:
    return loads(file.read())


def dump(thing: Any, file: Any, **options: Any) -> None:
    file.write(dumps(thing, **options))
