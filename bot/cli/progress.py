"""A progress bar on standard error, for work that child processes do."""

import mmap
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[int, int], None]
"""Takes how much is done, and how much there is."""


@contextmanager
def progress_bar(title: str) -> Iterator[Show]:
    """Only a terminal gets one. It is drawn on each call and not by a thread, whose locks a fork would copy."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None, refresh=True)


def shared_counts(how_many: int) -> memoryview:
    """Numbers that forked children can set for their parent to read."""
    return memoryview(mmap.mmap(-1, 8 * how_many)).cast("Q")
