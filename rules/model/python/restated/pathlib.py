import os
from typing import Any

from rules.model.python.restated.natives import _glob, _is_known, _unknown


class Path:
    def __init__(self, *parts: Any) -> None:
        text = os.path.join(*parts) if parts else "."
        self._text: Any = os.path.normpath(text) if _is_known(text) and ".." not in text else text

    def _identity_(self) -> Any:
        return self._text

    def _order_(self) -> Any:
        return self._text.split("/")

    __str__ = __fspath__ = as_posix = _identity_

    def __eq__(self, other: object) -> Any:
        return isinstance(other, Path) and self._text == other._text

    def __lt__(self, other: "Path") -> Any:
        return self._order_() < other._order_()

    def __truediv__(self, other: Any) -> "Path":
        return Path(self._text, other)

    def __rtruediv__(self, other: Any) -> "Path":
        return Path(other, self._text)

    def joinpath(self, *parts: Any) -> "Path":
        return Path(self._text, *parts)

    @classmethod
    def cwd(cls) -> "Path":
        return Path(os.getcwd())

    @classmethod
    def home(cls) -> "Path":
        return Path(os.path.expanduser("~"))

    @property
    def parent(self) -> "Path":
        return Path(os.path.dirname(self._text))

    @property
    def parents(self) -> Any:
        if not _is_known(self._text):
            return _unknown("the path is not known", self._text)
        found, path = [], self
        while path._text not in ("/", "."):
            path = path.parent
            found.append(path)
        return found

    @property
    def parts(self) -> Any:
        return tuple(part or "/" for part in self._text.split("/"))

    @property
    def name(self) -> Any:
        return os.path.basename(self._text)

    @property
    def stem(self) -> Any:
        return os.path.splitext(self.name)[0]

    @property
    def suffix(self) -> Any:
        return os.path.splitext(self.name)[1]

    def with_name(self, name: str) -> "Path":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Path":
        return self.with_name(self.stem + suffix)

    def relative_to(self, other: Any) -> "Path":
        start = f"{Path(other)}/"
        if not _is_known(self._text + start):
            return Path(_unknown("the path is not known", self._text, start))
        if not f"{self._text}/".startswith(start):
            raise ValueError(self._text)
        return Path(self._text[len(start) :])

    def resolve(self, strict: bool = False) -> "Path":
        return Path(os.path.abspath(self._text))

    absolute = resolve

    def expanduser(self) -> "Path":
        return Path(os.path.expanduser(self._text))

    def is_absolute(self) -> Any:
        return os.path.isabs(self._text)

    def exists(self) -> Any:
        return os.path.exists(self._text)

    def is_file(self) -> Any:
        return os.path.isfile(self._text)

    def is_dir(self) -> Any:
        return os.path.isdir(self._text)

    def glob(self, pattern: str) -> Any:
        return (self / found for found in _glob(self._text, pattern))

    def rglob(self, pattern: str) -> Any:
        return self.glob(f"**/{pattern}")

    def iterdir(self) -> Any:
        return self.glob("*")

    def open(self, mode: str = "r", *rest: Any, **options: Any) -> Any:
        return open(self._text, mode)

    def read_text(self, *rest: Any, **options: Any) -> Any:
        return self.open().read()

    def read_bytes(self) -> Any:
        return self.open("rb").read()

    def write_text(self, text: str, *rest: Any, **options: Any) -> None:
        self.open("w").write(text)

    def write_bytes(self, data: bytes) -> None:
        self.open("wb").write(data)

    def mkdir(self, *rest: Any, **options: Any) -> None:
        pass

    chmod = touch = unlink = mkdir


PurePath = PosixPath = PurePosixPath = Path
