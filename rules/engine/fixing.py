"""Writes the suggested fixes to the working tree."""

from collections import defaultdict
from pathlib import Path

from rules.core.errors import InputError
from rules.core.finding import Edit, Finding
from rules.core.text import decode
from rules.engine.report import Report
from rules.repo import edits
from rules.repo.git import Repository


def apply_fixes(repo: Repository, report: Report) -> list[Finding]:
    """Returns the findings that it mends. Of fixes that touch the same lines, it makes only the first."""
    accepted: list[Edit] = []
    mended = []
    for finding in report.findings:
        if finding.fix and edits.are_disjoint([*accepted, *finding.fix]):
            accepted += finding.fix
            mended.append(finding)
    by_file = defaultdict(list)
    for edit in accepted:
        by_file[edit.path].append(edit)
    for path, changes in by_file.items():
        file = repo.folder / path
        try:
            data = file.read_bytes()
            if file.resolve() != file or decode(data) != report.fixable_texts[path]:
                raise InputError(f"cannot fix {path}: it is not the file that was reviewed")
            _replace(file, edits.apply(data, changes))
        except OSError as error:
            raise InputError(f"cannot fix {path}: {error.strerror}") from None
    return mended


def _replace(file: Path, data: bytes) -> None:
    """All or nothing, so that a full disk leaves the old text."""
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.write_bytes(data)
        shutil.copymode(file, draft)
        draft.replace(file)
