"""A log or an artifact on disk, which can be handed to another process to read."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rules.syntax.runs.archive import read_artifact
from rules.syntax.runs.evidence import Results
from rules.syntax.runs.log import read_log

OutputKind = Literal["log", "artifact"]


class Output(Struct, frozen=True):
    kind: OutputKind
    file: Path
    skip_patterns: tuple[str, ...]

    def read(self) -> list[Results]:
        """Raises `UnreadableError`."""
        with self.file.open("rb") as file:
            if self.kind == "log":
                return [read_log(file, self.skip_patterns)]
            return read_artifact(file, self.skip_patterns)
