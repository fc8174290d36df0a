from typing import Any

from rules.model.python.restated.natives import _parse


class YAMLError(Exception):
    pass


def load(stream: Any, Loader: Any = None) -> Any:
    return _parse(stream if isinstance(stream, str | bytes) else stream.read())


safe_load = full_load = load
