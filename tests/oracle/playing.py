"""Runs one revision's lane on one stub machine, under the real bash, CPython and pytest."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.oracle import clock
from tests.oracle.program import Files, Machine

_PATIENCE = 600
_PYTHON = f'exec {shlex.quote(sys.executable)} "$@"'
_BUILD = '[[ -n ${ORACLE_CAPPED:-} ]] || echo "uncapped build" >> "$ORACLE_CALLS"'
_ALWAYS = Machine(
    programs={
        "python": _PYTHON,
        "python3": _PYTHON,
        "pytest": f'exec {shlex.quote(sys.executable)} -P -m pytest "$@"',
        "timeout": clock.TIMEOUT,
        "pip": "",
        "cmake": _BUILD,
        "make": _BUILD,
        "srun": 'while [[ $1 == -* ]]; do shift; done; exec "$@"',
    },
    modules={"sitecustomize.py": clock.SITECUSTOMIZE},
)


@dataclass(frozen=True)
class Played:
    green: bool
    output: str
    calls: list[str]
    """The name of each stub that was started."""
    caps: list[float]
    seconds: float
    """The simulated time, with every launch run to its cap."""

    @property
    def skipped(self) -> int:
        """By the summary lines of pytest and unittest."""
        return sum(int(a or b) for a, b in re.findall(r"(\d+) skipped\b.* in \d|\bskipped=(\d+)", self.output))

    @property
    def uncapped_build(self) -> bool:
        return "uncapped build" in self.calls


def write(root: Path, files: Files) -> None:
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if text.startswith("#!"):
            path.chmod(0o755)


def play(files: Files, lane: str, machine: Machine, *, expire: bool = False) -> Played:
    """With `expire`, each capped launch is killed at its cap; without, it succeeds at the last moment."""
    machine = _ALWAYS | machine
    with tempfile.TemporaryDirectory(prefix="oracle-") as name:
        root = Path(name)
        write(root / "repo", files | machine.files)
        write(root / "site", machine.modules)
        write(root, {"calls": "", "caps": ""})
        for program, text in machine.programs.items():
            stub = f'#!/bin/bash\necho {program} >> "$ORACLE_CALLS"\n{text}\n'
            write(root / ("repo" if "/" in program else "bin"), {program: stub})
        environment = {
            "PATH": f"{root / 'bin'}:{os.defpath}",
            "HOME": name,
            "TMPDIR": name,
            "LC_ALL": "C.UTF-8",
            "PYTHONPATH": str(root / "site"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "ORACLE_CALLS": str(root / "calls"),
            "ORACLE_CAPS": str(root / "caps"),
            "ORACLE_EXPIRE": "1" if expire else "",
        }
        with (root / "output").open("wb") as output:
            process = subprocess.Popen(
                ["bash", "-ec", _script(files, lane)],
                cwd=root / "repo",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            seconds, caps = clock.drive(process, root / "caps", _PATIENCE)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        calls = (root / "calls").read_text().splitlines()
        return Played(process.returncode == 0, (root / "output").read_text(), calls, caps, seconds)


def limit(files: Files, lane: str) -> int:
    """The seconds that the lane is allowed."""
    if found := re.search(r"^#SBATCH --time=(\d+)(?::(\d\d):(\d\d))?$", files[lane], re.MULTILINE):
        first, minutes, seconds = found.groups()
        return int(first) * 3600 + int(minutes) * 60 + int(seconds) if minutes else int(first) * 60
    (job,) = yaml.safe_load(files[lane])["jobs"].values()
    return int(job.get("timeout-minutes", 360)) * 60


def _script(files: Files, lane: str) -> str:
    if not lane.endswith((".yml", ".yaml")):
        return shlex.join(["bash", lane])
    workflow = yaml.safe_load(files[lane])
    (job,) = workflow["jobs"].values()
    commands = []
    for step in job["steps"]:
        if "run" in step:
            variables = workflow.get("env", {}) | job.get("env", {}) | step.get("env", {})
            shell = ["bash", "-eo", "pipefail"] if step.get("shell") == "bash" else ["bash", "-e"]
            commands.append(shlex.join(["env", *(f"{k}={v}" for k, v in variables.items()), *shell, "-c", step["run"]]))
    return "\n".join(commands)
