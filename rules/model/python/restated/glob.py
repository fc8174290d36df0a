import os
from typing import Any

from rules.model.python.restated.natives import _glob


def glob(pathname: Any, *, recursive: bool = False) -> Any:
    folder, pattern = os.path.split(pathname)
    while "*" in folder:
        folder, step = os.path.split(folder)
        pattern = f"{step}/{pattern}"
    pattern = pattern if recursive else pattern.replace("**", "*")
    return [os.path.join(folder, found) for found in _glob(folder or ".", pattern)]


iglob = glob
