"""The server's handle on one worker process."""

import asyncio
import os
import pickle
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from bot.caps import Slate, cause_of_death
from bot.workers.protocol import LENGTH, Order, Reply, frame

FILE_SHARE = 0.25
"""Of an analysis's time, what one file may take."""
_CHECKS_PER_FILE = 10
_LAST_WORDS_BYTES = 2000
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONUTF8")


class WorkerKilledError(Exception):
    def __init__(self, reason: str, path: str = "", stderr: str = "") -> None:
        super().__init__(reason)
        self.stderr = stderr
        self.path = path
        """The file to blame; empty where there is none."""


class Worker:
    def __init__(self, process: asyncio.subprocess.Process, slate: Slate, stderr: IO[bytes], memory_mb: int) -> None:
        self._process = process
        self._stderr = stderr
        self._slate = slate
        self._memory_mb = memory_mb
        self.last_folder: Path | None = None

    @classmethod
    async def start(cls, module: str, memory_mb: int) -> Self:
        stderr = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 - `stop` closes it
        with tempfile.TemporaryFile() as shared:
            shared.truncate(Slate.SIZE)
            process = await asyncio.create_subprocess_exec(
                # -P keeps the working folder off sys.path.
                *(sys.executable, "-P", "-m", module, str(shared.fileno()), str(memory_mb)),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                pass_fds=[shared.fileno()],
                env=_environment(),
                cwd="/",
                start_new_session=True,
            )
            return cls(process, Slate(shared.fileno()), stderr, memory_mb)

    @property
    def alive(self) -> bool:
        return self._process.returncode is None

    async def ask(self, order: Order) -> Reply:
        """Raises `WorkerKilledError` where no reply came in time. The caller then stops the worker."""
        self.last_folder = order.folder or self.last_folder
        self._slate.write("")
        exchange = asyncio.create_task(self._exchange(order))
        try:
            await self._supervise(exchange, order.seconds)
            reply = exchange.result()
        except (asyncio.IncompleteReadError, ConnectionError):
            cause = cause_of_death(await self._process.wait(), self._memory_mb)
            raise WorkerKilledError(cause, self._slate.read(), self._last_words()) from None
        finally:
            exchange.cancel()
        self._stderr.truncate(0)
        return reply

    def _last_words(self) -> str:
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
        return self._stderr.read().decode(errors="replace")

    async def _exchange(self, order: Order) -> Reply:
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(frame(order))
        await self._process.stdin.drain()
        header = await self._process.stdout.readexactly(LENGTH.size)
        reply: Reply = pickle.loads(await self._process.stdout.readexactly(*LENGTH.unpack(header)))
        return reply

    async def _supervise(self, exchange: asyncio.Task[Reply], seconds: float) -> None:
        file_seconds = seconds * FILE_SHARE
        started = since = time.monotonic()
        path = ""
        while not (await asyncio.wait([exchange], timeout=file_seconds / _CHECKS_PER_FILE))[0]:
            if (current := self._slate.read()) != path:
                path, since = current, time.monotonic()
            if path and time.monotonic() - since > file_seconds:
                raise WorkerKilledError(f"over the time limit of {file_seconds:g} s for one file", path)
            if time.monotonic() - started > seconds:
                raise WorkerKilledError(f"over the time limit of {seconds:g} s")

    async def stop(self) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # the group holds its git processes too
        await self._process.communicate()
        self._stderr.close()


def _environment() -> dict[str, str]:
    """Only what is listed: the server's own environment holds the App's key."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    search_path = os.pathsep.join(entry for entry in sys.path if Path(entry).is_absolute())
    return inherited | {"PYTHONPATH": search_path, "GIT_CONFIG_GLOBAL": os.devnull}
