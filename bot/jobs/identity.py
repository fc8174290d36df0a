"""Names this run of the server, and the run that it replaces."""

import fcntl
import itertools
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Replica:
    id: str
    predecessor: str
    """Known to have ended, so that its jobs need not wait for its heartbeat to run out. Empty on a first run."""


@contextmanager
def new_replica(data_dir: Path) -> Iterator[Replica]:
    """Locks the first free seat in the folder. The kernel frees it when we end, however that happens."""
    for number in itertools.count():
        with (data_dir / f"replica-{number}.lock").open("a+", errors="replace") as seat:
            try:
                fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            seat.seek(0)
            replica = Replica(f"{socket.gethostname()}-{uuid.uuid4().hex[:12]}", seat.read().strip("\0\n"))
            seat.truncate(0)
            seat.write(replica.id)
            seat.flush()
            yield replica
            return
