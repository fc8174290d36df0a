"""`--fix`: writes the suggested fixes to the working tree."""

import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from rules.core.errors import InputError
from rules.core.finding import Edit
from rules.core.prose import printable
from rules.core.text import decode
from rules.engine.report import Report
from rules.repo import edits
from rules.repo.project import Project

_MAX_PASSES = 20


def fix_all(analyse: Callable[[], AbstractContextManager[tuple[Report, Project]]]) -> None:
    """Goes on until nothing is left, since fixes that touch the same lines must be made one after the other."""
    for _ in range(_MAX_PASSES):
        with analyse() as (report, project):
            if not _apply(report, project):
                return


def _apply(report: Report, project: Project) -> bool:
    accepted: list[Edit] = []
    for finding in report.findings:
        if finding.fix and edits.are_disjoint([*accepted, *finding.fix]):
            accepted += finding.fix
            print(printable(f"fixed {finding.rule} at {finding.place}"), file=sys.stderr)
    by_file = defaultdict(list)
    for edit in accepted:
        by_file[edit.path].append(edit)
    for path, changes in by_file.items():
        file = project.snapshot.repo.folder / path
        try:
            data = file.read_bytes()
            if file.resolve() != file or decode(data) != project.text(path):
                raise InputError(f"cannot fix {path}: it is not the file that was reviewed")
            _replace(file, edits.apply(data, changes))
        except OSError as error:
            raise InputError(f"cannot fix {path}: {error.strerror}") from None
    return bool(accepted)


def _replace(file: Path, data: bytes) -> None:
    """All or nothing, so that a full disk leaves the old text."""
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.write_bytes(data)
        shutil.copymode(file, draft)
        draft.replace(file)
