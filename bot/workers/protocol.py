"""What passes between the server and a worker."""

import os
import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from mmap import mmap
from pathlib import Path

from bot.review.analysis import AnalysisRequest
from rules.engine.report import Report
from rules.syntax.runs.evidence import Results
from rules.syntax.runs.files import Output

LENGTH = struct.Struct("!I")
OUT_OF_MEMORY = 12
"""A worker's exit status."""


@dataclass(frozen=True)
class Order:
    request: AnalysisRequest | Output
    refused: Mapping[str, str]
    """The files that killed earlier tries, each with the reason to give."""
    seconds: float

    @property
    def folder(self) -> Path | None:
        return None if isinstance(self.request, Output) else self.request.folder


@dataclass(frozen=True, kw_only=True)
class Reply:
    report: Report | None = None
    results: list[Results] | None = None
    """Of reading an `Output`."""
    refusal: str | None = None
    """The message of an `InputError` or an `UnreadableError`."""
    traceback: str | None = None
    worn_out: bool = False
    """The worker's memory is too full for it to be used again."""


def frame(message: Order | Reply) -> bytes:
    data = pickle.dumps(message)
    return LENGTH.pack(len(data)) + data


class Slate:
    """Shared memory that names the file a worker is reading. Writing costs no system call, and outlasts a crash."""

    SIZE = 8192

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap(descriptor, self.SIZE)

    def write(self, path: str) -> None:
        name = os.fsencode(path)[: self.SIZE - 1] + b"\0"
        self._memory[: len(name)] = name

    def read(self) -> str:
        return os.fsdecode(self._memory[: self._memory.find(b"\0", 0)])
