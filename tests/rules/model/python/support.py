"""Runs a program on the model, and under CPython."""

import subprocess
import sys
from textwrap import dedent

from rules.core.options import Options
from rules.core.place import Place
from rules.facts.plays import play_command
from rules.model.machine import new_context
from rules.model.world.texts import Text
from rules.repo.project import Project
from rules.repo.snapshot import Snapshot


class _Files(Snapshot):
    """Needs no git, which would take longer than the play."""

    def __init__(self, files):
        super().__init__(None, "", files)
        self._entries = dict.fromkeys(sorted(files), "100644 blob")


def project_with(files):
    return Project(_Files({path: text.encode(errors="surrogatepass") for path, text in files.items()}), Options())


def modelled(files, *argv, **options):
    files = {"main.py": files} if isinstance(files, str) else files
    options.setdefault("healthy", True)
    project = project_with({path: dedent(text).removeprefix("\n") for path, text in files.items()})
    return play_command(project, argv or ("python", "main.py"), Place.at("ci.sh", 1), **options)


def on_fuel(project, program, fuel):
    """Plays `main.py` with only so many of a play's steps."""
    context = new_context(project)
    context.play.fuel = fuel
    return context.play.spawn([Text(program), Text("main.py")], Place.at("ci.sh", 1), context), context.play


def printed(files, *argv, **options):
    return [line.data for line in modelled(files, *argv, **options).stdout]


def really(folder, files, *arguments, env=None):
    files = {"main.py": files} if isinstance(files, str) else files
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(dedent(text).lstrip("\n"))
    command = [sys.executable, "-B", *(arguments or ["main.py"])]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=env, check=False)
