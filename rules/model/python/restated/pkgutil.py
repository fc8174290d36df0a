import collections
from typing import Any

from rules.model.python.restated.natives import _glob, _unknown

ModuleInfo = collections.namedtuple("ModuleInfo", "module_finder name ispkg")


def iter_modules(path: Any = None, prefix: str = "") -> Any:
    if path is None:
        yield from _unknown("what is installed is not known")
        return
    for folder in path:
        for found in _glob(folder, "*.py"):
            if found != "__init__.py":
                yield ModuleInfo(None, prefix + found.removesuffix(".py"), False)
