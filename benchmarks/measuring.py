"""The memory and time that a whole Python process costs, its children included."""

import json
import subprocess
import sys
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
