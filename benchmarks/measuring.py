"""The memory and time that a whole Python process costs, its children included."""

import json
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager
from typing import NamedTuple

CHECK = "import sys; from bot.cli.main import main; main()"
# A child's own figure would start from its parent's peak, so a small process in between does the measuring.
_MEASURE = """
import json, resource, subprocess, sys
printed = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True).stdout
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([peak / 1e6, used.ru_utime + used.ru_stime, json.loads(printed or "null")]))
"""


class Cost(NamedTuple):
    megabytes: float
    """The peak resident memory of the largest process."""
    cpu_seconds: float
    report: dict | None
    """The JSON that it printed; None if it died first."""


def cost_of(program, *arguments):
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-c", program, *map(str, arguments)]
    return Cost(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


class TooSlowError(BaseException):
    """Nothing in the code that is measured may catch it."""


@contextmanager
def cpu_limit(seconds):
    def stop(number, frame):
        raise TooSlowError(f"over {seconds} CPU s")

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def described(error):
    """An error, with the innermost lines that it came through."""
    frames = traceback.extract_tb(error.__traceback__)[:-5:-1]
    return f"{error!r:.100} at " + " < ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames)
