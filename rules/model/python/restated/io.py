import builtins
from typing import Any

_files: Any = builtins
open = builtins.open


class StringIO(_files._File):  # type: ignore[misc]
    def __init__(self, text: Any = "", newline: Any = None) -> None:
        super().__init__("")
        self._text = text

    def _content(self) -> Any:
        return self._text

    def write(self, text: Any) -> None:
        self._text += text

    def getvalue(self) -> Any:
        return self._text


class BytesIO(StringIO):
    def __init__(self, data: Any = b"") -> None:
        super().__init__(data.decode())
        self._is_binary = True

    def write(self, text: Any) -> None:
        self._text += text.decode()

    def getvalue(self) -> Any:
        return self._text.encode()
