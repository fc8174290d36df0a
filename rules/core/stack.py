"""Room for deep recursion.

CPython keeps frames in chunks of 16 kB, and maps and unmaps a chunk each time that a call crosses the edge of one. A
tree walker crosses all the time, which can double its cost. A chunk is at least as large as its first frame, rounded
up to a power of two, so one outsize frame leaves room below it for thousands of others.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_STACK = 8_000


def with_room(work: Callable[[], T]) -> T:
    return work()


with_room.__code__ = with_room.__code__.replace(co_stacksize=1 << 17)


@contextmanager
def deep_stack() -> Iterator[None]:
    """Each call of the reviewed program takes dozens of ours, and each retry makes a launch tree deeper."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _STACK))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
