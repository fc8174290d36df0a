from typing import Any

from rules.model.python.restated.natives import loads


class TOMLDecodeError(ValueError):
    pass


def load(file: Any) -> Any:
    return loads(file.read())
