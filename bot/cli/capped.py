"""Runs an analysis in a child process, under the caps of the server's workers."""

import math
import os
import pickle
import select
import signal
import sys
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from msgspec import Struct

from bot import caps
from rules.api import InputError, Repository, Unread, printable, watching, within

T = TypeVar("T")
WHOLE_TREE_SECONDS = 10 * caps.DEFAULT_SECONDS
"""The server only ever reviews a change, which is a small part of a tree."""
CORES = min(os.cpu_count() or 1, 4)
"""Each process may take as much memory as its cap allows."""
_TICK = 0.2
_SECONDS, _MEMORY = "SKIPJACK_ANALYSIS_SECONDS", "SKIPJACK_ANALYSIS_MEMORY_MB"
_LONGEST = 10**8  # the most that every system's timer takes


def capped(
    repo: Repository, analyse: Callable[[], T], instead: Callable[[Unread], T], seconds: float = caps.DEFAULT_SECONDS
) -> T:
    """`analyse()`. If a cap ends it, the cause is printed, and the answer is `instead` of what was left unread."""
    return capped_each(repo, [analyse], instead, seconds)[0]


def capped_each(
    repo: Repository,
    analyses: Sequence[Callable[[], T]],
    instead: Callable[[Unread], T],
    seconds: float,
    waiting: Callable[[int], None] = lambda finished: None,
) -> list[T]:
    """Likewise for several, `CORES` at a time, each under caps of its own. `waiting` is called a few times a second."""
    seconds = _setting(_SECONDS, seconds, least=0.001)
    memory_mb = int(_setting(_MEMORY, caps.DEFAULT_MEMORY_MB, least=caps.LEAST_MEMORY_MB))
    if not hasattr(os, "fork"):
        return [analyse() for analyse in analyses]
    repo.close()  # a child must not share a pipe to git
    queue, answers = deque(enumerate(analyses)), dict[int, T]()
    running: dict[int, _Child] = {}
    try:
        while queue or running:
            while queue and len(running) < CORES:
                child = _start(repo, *queue.popleft(), seconds, memory_mb)
                running[child.pipe] = child
            for pipe in select.select(running, (), (), _TICK)[0]:
                running[pipe].output += (chunk := os.read(pipe, caps.MEGABYTE))
                if not chunk:
                    child = running.pop(pipe)
                    left = (status := child.wait()) and _cut_short(status, child.slate.read(), seconds, memory_mb)
                    answers[child.number] = instead(left) if left else _opened(child.output)
            waiting(len(answers))
    finally:
        for child in running.values():
            os.kill(child.process, signal.SIGKILL)
            child.wait()
    return [answers[number] for number in range(len(analyses))]


class _Child(Struct):
    number: int
    process: int
    pipe: int
    slate: caps.Slate
    output: bytearray

    def wait(self) -> int:
        os.close(self.pipe)
        return os.waitstatus_to_exitcode(os.waitpid(self.process, 0)[1])


def _start(repo: Repository, number: int, analyse: Callable[[], object], seconds: float, memory_mb: int) -> _Child:
    (reading, writing), slate = os.pipe(), caps.Slate(-1)
    if not (process := os.fork()):
        os.close(reading)
        _answer(repo, analyse, writing, slate, seconds, memory_mb)
    os.close(writing)
    return _Child(number, process, reading, slate, bytearray())


def _opened(data: bytearray) -> Any:
    if isinstance(answer := pickle.loads(data), Exception):
        raise answer
    return answer


def _setting(name: str, default: float, least: float) -> float:
    text = os.environ.get(name, "").strip()
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise InputError(f"{name} must be a number from {least:g}, not {text!r}")
    return value


def _answer(
    repo: Repository, analyse: Callable[[], object], pipe: int, slate: caps.Slate, seconds: float, memory_mb: int
) -> NoReturn:
    """The child's whole life. It never returns, or it would run its parent's clean-up."""
    status = 1
    try:
        caps.cap_memory(memory_mb)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which ends the process even inside a parser's C code
        signal.setitimer(signal.ITIMER_REAL, min(seconds, _LONGEST))
        with watching(slate.write, {}), within(seconds), repo:
            data = pickle.dumps(_outcome(analyse))
        signal.setitimer(signal.ITIMER_REAL, 0)
        with os.fdopen(pipe, "wb") as out:
            out.write(data)
        status = 0
    except MemoryError:
        status = caps.OUT_OF_MEMORY
    finally:
        os._exit(status)


def _outcome(analyse: Callable[[], object]) -> object:
    try:
        return analyse()
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001 - the parent raises it
        from traceback import format_exc

        error.add_note(format_exc())
        return error


def _cut_short(status: int, path: str, seconds: float, memory_mb: int) -> Unread:
    is_late = status == -signal.SIGALRM
    cause = f"over the time limit of {seconds:g} s" if is_late else caps.cause_of_death(status, memory_mb)
    hint = f"; {_SECONDS if is_late else _MEMORY} raises it" if is_late or status == caps.OUT_OF_MEMORY else ""
    where = f" after reading {path}" if path else ""
    print(printable(f"skipjack: the analysis was cut short{where}: {cause}{hint}"), file=sys.stderr)
    return Unread(path or ".", f"the analysis was cut short: {cause}")
