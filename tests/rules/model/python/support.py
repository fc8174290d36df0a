"""Runs a program on the model, and under CPython."""

import subprocess
import sys
from textwrap import dedent

from rules.core.place import Place
from rules.facts.plays import play_command
from tests.repos import project_of


def modelled(files, *argv, **options):
    files = {"main.py": files} if isinstance(files, str) else files
    options.setdefault("healthy", True)
    with project_of(files) as project:
        return play_command(project, argv or ("python", "main.py"), Place.at("ci.sh", 1), **options)


def printed(files, *argv, **options):
    return [line.data for line in modelled(files, *argv, **options).stdout]


def really(folder, files, *arguments, env=None):
    files = {"main.py": files} if isinstance(files, str) else files
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(dedent(text).lstrip("\n"))
    command = [sys.executable, "-B", *(arguments or ["main.py"])]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, env=env, check=False)
