"""The caps on a process that analyses code, be it a worker of the server or the child of a command."""

import os
import signal
from contextlib import suppress
from mmap import mmap

DEFAULT_SECONDS = 60
DEFAULT_MEMORY_MB = 2000
LEAST_MEMORY_MB = 200
MEGABYTE = 1 << 20
OUT_OF_MEMORY = 12
"""The exit status of such a process."""


def cap_memory(megabytes: int) -> None:
    import resource  # Windows has none, and runs commands without caps

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Unlike the address space, the data segment leaves out the pack files that git maps. macOS refuses the limit.
    with suppress(ValueError, OSError, OverflowError):
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * MEGABYTE, megabytes * MEGABYTE))


def cause_of_death(status: int, memory_mb: int) -> str:
    if status == OUT_OF_MEMORY:
        return f"over the memory limit of {memory_mb} MB"
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return f"the analysis process died: {how}"


class Slate:
    """Shared memory that names the file a worker is reading. Writing costs no system call, and outlasts a crash."""

    SIZE = 8192

    def __init__(self, descriptor: int) -> None:
        """-1 gives memory that is shared with forked children."""
        self._memory = mmap(descriptor, self.SIZE)

    def write(self, path: str) -> None:
        name = os.fsencode(path)[: self.SIZE - 1] + b"\0"
        self._memory[: len(name)] = name

    def read(self) -> str:
        return os.fsdecode(self._memory[: self._memory.find(b"\0", 0)])
