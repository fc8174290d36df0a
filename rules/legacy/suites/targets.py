"""The files, folders and node ids that a test command names."""

import posixpath
import re
from fnmatch import fnmatchcase

from msgspec import Struct

from rules.core.place import Place
from rules.core.values import HOLE, ROOT
from rules.model.runners.pytest.globs import existing
from rules.model.world.tree import Word
from rules.repo.project import Project, repository_path


class Target(Struct, frozen=True):
    path: str
    """A file or a folder; where it is not `certain`, a pattern for one."""
    place: Place | None = None
    names: tuple[str, ...] = ()
    """The rest of a node id: classes, then the test with its case."""
    certain: bool = True

    def reaches(self, path: str) -> bool:
        if self.certain:
            return path == self.path or not self.path or path.startswith(f"{self.path}/")
        return fnmatchcase(f"/{path}", self.path) or fnmatchcase(f"/{path}", f"{self.path}/*")


def targets_of(project: Project, word: Word, cwd: str | None) -> list[Target]:
    text, _, rest = word.data.partition("::")
    head, bracket, case = rest.partition("[")
    names = head.split("::") if rest else []
    if names:
        names[-1] += bracket + case
    place = next(iter(word.origins), None)
    beside = (
        posixpath.dirname(word.origins[0].path) if word.origins else cwd
    )  # a script that is run from its own folder
    if paths := resolve_paths(project, text, cwd) or (resolve_paths(project, text, beside) if cwd == "" else []):
        return [Target(path, place, tuple(names)) for path in paths]
    return [Target(_pattern(text, cwd), place, tuple(names), certain=False)]


def resolve_paths(project: Project, text: str, cwd: str | None) -> list[str]:
    """The files or folders that a word stands for; none where that is not known."""
    exact = repository_path(text, cwd)
    if exact is not None:
        return existing(project, exact)
    if text.endswith(HOLE) or not re.fullmatch(rf"[^{HOLE}]*|.*{HOLE}/[^{HOLE}]*|{HOLE}[^{HOLE}]*", text, re.DOTALL):
        return []
    if "/" in text.rpartition(HOLE)[0].removeprefix(ROOT).lstrip("/") and not text.startswith(("/", HOLE)):
        return []  # a folder in the middle is unknown
    found = project.locate(text, cwd) or _locate_folder(project, text)
    return [found] if found else []


def _locate_folder(project: Project, text: str) -> str | None:
    ending = "/" + _tail(text)
    folders = [folder for folder in project.snapshot.folders if folder]
    if whole := [folder for folder in folders if ending.endswith(f"/{folder}")]:
        longest = max(whole, key=len)
        return longest if f"/{longest}" == ending or text.startswith("/") else None
    partial = [folder for folder in folders if folder.endswith(ending)]
    return partial[0] if len(partial) == 1 else None


def _tail(text: str) -> str:
    return "/".join(part for part in text.rpartition(HOLE)[2].split("/") if part not in ("", ".", ".."))


def _pattern(text: str, cwd: str | None) -> str:
    """Whatever the word might mean. It errs on the wide side, since a checkout may be mounted or copied anywhere."""
    known = repository_path(text.replace(HOLE, "*"), cwd)
    if HOLE in text and known is not None and not text.startswith(HOLE):
        return f"*/{known.removeprefix(f'{cwd}/')}"
    name = posixpath.basename(posixpath.normpath(text.replace(HOLE, "*")))
    is_any_folder = name in ("", ".", "..") or (known is None and not name.endswith(".py") and "test" not in name)
    return "*" if is_any_folder else f"*/{name}"
