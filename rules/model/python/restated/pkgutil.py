import collections
from typing import Any

from rules.model.python.restated.natives import _glob

ModuleInfo = collections.namedtuple("ModuleInfo", "module_finder name ispkg")


def iter_modules(path: Any, prefix: str = "") -> Any:
    for folder in path:
        for found in _glob(folder, "*.py"):
            if found != "__init__.py":
                yield ModuleInfo(None, prefix + found.removesuffix(".py"), False)
