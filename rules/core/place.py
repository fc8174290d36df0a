"""Where something is written."""

from msgspec import Struct

MAX_LINES = 12
"""The most that one comment covers."""
DESCRIPTION_PATH = "(pull request description)"
"""The path of a place in the pull request's own text."""


class Place(Struct, frozen=True, order=True):
    """Lines of a file, 1-based and inclusive."""

    path: str
    line: int
    end_line: int
    note: str = ""
    """A remark for the reader. It does not make two places differ."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Place)
            and self.line == other.line
            and self.end_line == other.end_line
            and self.path == other.path
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.path, self.line, self.end_line))

    @classmethod
    def at(cls, path: str, line: int, note: str = "") -> "Place":
        return cls(path, line, line, note)

    def noted(self, note: str) -> "Place":
        return Place(self.path, self.line, self.end_line, note)

    def overlaps(self, other: "Place") -> bool:
        return self.path == other.path and self.line <= other.end_line and other.line <= self.end_line

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"
