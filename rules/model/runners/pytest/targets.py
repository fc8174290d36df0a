"""The files, folders and node ids that a test command names."""

import posixpath

from msgspec import Struct

from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.runners.pytest.globs import existing, is_match
from rules.model.world.context import Context
from rules.model.world.tree import Word


class Target(Struct, frozen=True):
    path: str
    """A file or a folder; where it is not sure, a pattern for one."""
    test: str = ""
    """The rest of a node id."""
    place: Place | None = None
    is_sure: bool = True

    def reaches(self, path: str) -> bool:
        if self.is_sure:
            return path == self.path or not self.path or path.startswith(f"{self.path}/")
        return is_match(f"/{path}", self.path) or is_match(f"/{path}", f"{self.path}/*")


def targets_of(context: Context, word: Word) -> list[Target]:
    name, _, test = (word.data, "", "") if word.data in context.project else word.data.partition("::")
    project, place = context.project, next(iter(word.origins), None)
    folder = context.folder(f"/{posixpath.normpath(name)}" if context.cwd is None and _is_relative(name) else name)
    path = folder if folder == "" or folder in project.snapshot.folders else context.locate(name)
    paths = [path] if path is not None else existing(project, folder) if folder else []
    if not paths and folder and place and context.cwd == "":  # a script that is meant to be run from its own folder
        paths = existing(project, posixpath.normpath(posixpath.join(posixpath.dirname(place.path), folder)))
    return [Target(path, test, place) for path in paths] or [Target(_pattern(context, name), test, place, False)]


def _is_relative(word: str) -> bool:
    return word.removeprefix("./")[:1].isalnum()


def _pattern(context: Context, text: str) -> str:
    """Whatever the word might mean. It errs on the wide side, since a checkout may be mounted or copied anywhere."""
    known = context.path(text.replace(HOLE, "*"))
    if context.cwd is None and _is_relative(text):
        return f"*/{posixpath.normpath(text.replace(HOLE, '*'))}"
    if HOLE in text and known is not None and not text.startswith(HOLE):
        return f"*/{known.removeprefix(f'{context.cwd}/')}"
    name = posixpath.basename(posixpath.normpath(text.replace(HOLE, "*")))
    is_any_folder = name in ("", ".", "..") or (known is None and not name.endswith(".py") and "test" not in name)
    return "*" if is_any_folder else f"*/{name}"
