from typing import Any

from rules.model.python.restated.natives import _unknown

_made = 0


def mkdtemp(*rest: Any, **options: Any) -> str:
    global _made
    _made += 1
    return f"{_unknown('it is a temporary folder')}/temporary-{_made}"


class TemporaryDirectory:
    _never_swallows_ = True

    def __init__(self, *rest: Any, **options: Any) -> None:
        self.name = mkdtemp()

    def __enter__(self) -> str:
        return self.name

    def __exit__(self, *error: Any) -> None:
        pass


def NamedTemporaryFile(mode: str = "w+b", *rest: Any, **options: Any) -> Any:
    return open(mkdtemp() + (options.get("suffix") or ""), mode)


TemporaryFile = NamedTemporaryFile
