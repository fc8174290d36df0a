"""A simulated clock for real processes, on which every launch runs to its cap. Linux only.

The stub `timeout` logs its cap and stops itself. Once every thread of the lane is waiting, the clock jumps to the
nearest deadline and that launch goes on. So launches overlap exactly where the lane lets them, on any load.
"""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

TIMEOUT = """\
while [[ $1 == -* ]]; do
  case $1 in -k | -s | --kill-after | --signal) shift ;; esac
  shift
done
cap=$1
shift
[[ $cap =~ ^[0-9.]+[smhd]?$ ]] || exit 125
[[ -z ${ORACLE_CAPPED:-} ]] || exec "$@"
echo "$$ $cap" >> "$ORACLE_CAPS"
kill -STOP $$
ORACLE_CAPPED=1 "$@" || exit
[[ -z ${ORACLE_EXPIRE:-} ]] || exit 124
"""
"""Only the outermost of nested caps counts."""

SITECUSTOMIZE = """\
import subprocess

def capped(method, position):
    def wait(self, *args, **kwargs):
        cap = kwargs.pop("timeout", None) if len(args) <= position else args[position]
        result = method(self, *args[:position], **kwargs)
        if cap is not None and subprocess.call(["timeout", str(cap), "true"]):
            raise subprocess.TimeoutExpired(self.args, cap)
        return result
    return wait

subprocess.Popen.wait = capped(subprocess.Popen.wait, 0)
subprocess.Popen.communicate = capped(subprocess.Popen.communicate, 1)
"""
"""Puts Python's `timeout=` on the same clock."""

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def drive(lane: subprocess.Popen[bytes], log: Path, patience: float) -> tuple[float, list[float]]:
    """Runs the leader of a session to its end. Returns the simulated seconds that passed, and each cap."""
    give_up = time.monotonic() + patience
    now, caps, deadlines = 0.0, [], []
    while lane.poll() is None:
        if time.monotonic() > give_up:
            raise subprocess.TimeoutExpired(lane.args, patience)
        lines = log.read_text().splitlines()
        if not (deadlines or lines[len(caps) :]) or not _at_rest(lane.pid):
            time.sleep(0.004)
            continue
        for line in log.read_text().splitlines()[len(caps) :]:
            pid, cap = line.split()
            caps.append(float(cap.rstrip("smhd")) * _UNITS.get(cap[-1], 1))
            deadlines.append((now + caps[-1], int(pid)))
        deadlines.sort()
        now, first = deadlines.pop(0)
        os.kill(first, signal.SIGCONT)
    return now, caps


def _at_rest(session: int) -> bool:
    """One look is not atomic, so it takes two between which no thread was scheduled."""
    threads = _threads(session)
    return all(state.split()[1] in "STZ" for state, *_ in threads.values()) and threads == _threads(session)


def _threads(session: int) -> dict[str, list[str]]:
    found = {}
    for process in Path("/proc").iterdir():
        with suppress(OSError):
            if process.name.isdigit() and os.getsid(int(process.name)) == session:
                for thread in (process / "task").iterdir():
                    lines = (thread / "status").read_text().splitlines()
                    found[thread.name] = [line for line in lines if line.startswith("State:") or "_switches:" in line]
    return found
