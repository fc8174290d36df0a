"""The files that a script reads and writes."""

import re
from typing import TYPE_CHECKING

from rules.core.marks import Mark
from rules.core.place import Place
from rules.model.shell import streams
from rules.model.shell.patterns import glob_matches, is_glob
from rules.model.shell.record import Run
from rules.model.shell.state import FILE
from rules.model.shell.variables import decided_by, file_of
from rules.model.world.flags import assignments
from rules.model.world.texts import MANY, UNKNOWN, Lines, Text, marks_of

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

RUNNER_FOLDER = "/runner/"
"""Holds the files through which a CI step talks to later ones."""
_ONLY_SHOWN = ("/dev/", "GITHUB_STEP_SUMMARY")
_MAX_FILE_LINES = 5000


class Setting(Mark, eq=True):
    """The line may set this name for later steps. Where paths have joined, the line itself may be unknown."""

    name: str

    def __hash__(self) -> int:
        return hash(self.name)


def file_lines(shell: "Shell", name: Text) -> Lines:
    if (written := shell.written(name)) is not None:
        return written
    path = shell.here.locate(name.data) if name.data != "/dev/null" else None
    lines = shell.context.project.lines(path, needed=False) if path else []
    if not path or not lines or len(lines) > _MAX_FILE_LINES:
        return () if name.data == "/dev/null" else (UNKNOWN.marked(name.marks | {MANY}),)
    shell.context.spend(len(lines) // 50)
    return tuple(Text(line, (Place.at(path, number),)) for number, line in enumerate(lines, start=1))


def write(shell: "Shell", spelled: str, name: Text, lines: Lines, *, appends: bool, creates: bool = False) -> None:
    """Another step may read the file, so a failure that is written down is not lost."""
    if name.data.isdigit() or (any(word in spelled for word in _ONLY_SHOWN)):
        return
    if not ("GITHUB_OUTPUT" in spelled and _are_unread_outputs(shell, lines)):
        shell.escaped |= {mark for mark in marks_of(lines) | shell.state.control if isinstance(mark, Run)}
    key = shell.file_key(name)
    shell.context.note_writing(key.removeprefix(FILE), shell.place)
    lines = tuple(decided_by(line, shell.state.control) for line in lines)
    if name.data.startswith(RUNNER_FOLDER):
        lines = tuple(line.marked([Setting(line.data.partition("=")[0])] if "=" in line.data else []) for line in lines)
    old = shell.state.variables.get(key)
    if creates and not old and name.known and shell.here.path(name.data) not in shell.context.project:
        lines = (streams.nothing(shell.state.control),)
    elif appends or (old and not name.known):  # a name with an unknown part may be another file each time
        lines = streams.continued(tuple(old.items.values()) if old else (UNKNOWN.marked([MANY]),), lines)
    put_file(shell, key.removeprefix(FILE), lines)


def put_file(shell: "Shell", key: str, lines: Lines) -> None:
    shell.files.add(FILE + key)
    shell.state.variables[FILE + key] = file_of(lines)


def _are_unread_outputs(shell: "Shell", lines: Lines) -> bool:
    """Only its own workflow can read a step's outputs."""
    path, names = shell.root.place.path, assignments([line.word for line in lines])
    text = shell.context.project.text(path, needed=False) if path.startswith(".github/workflows/") else None
    if not text or not names or re.search(r"outputs\s*[\[)]|toJSON\(steps", text, re.I):
        return False
    return not any(f"outputs.{name}" in text for name in names)


def blur_file(shell: "Shell", name: Text) -> None:
    """Something has changed or removed it."""
    key = shell.file_key(name)
    for other in sorted(shell.files) if is_glob(name.data) else [key]:
        if (old := shell.state.variables.get(other)) and (other == key or glob_matches(other, key) is not False):
            shell.state.variables[other] = old.blurred()
    if shell.here.path(name.data) in shell.context.project:
        put_file(shell, key.removeprefix(FILE), (UNKNOWN.marked([MANY]),))
