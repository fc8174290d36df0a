"""The file system: the repository's files, and what the play has written. The real one is never touched."""

import fnmatch
import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.values import HOLE, ROOT
from rules.model.python import texts
from rules.model.python.library.crossing import text_of, whole_of
from rules.model.python.library.strings import WHOLE_FILE, place_lines
from rules.model.python.notices import says
from rules.model.python.objects import Arguments, Native
from rules.model.python.paths import maybe
from rules.model.python.plain import bounded, too_large
from rules.model.python.record import Opened
from rules.model.python.subscripts import limit_size
from rules.model.python.values import ABSENT, NONE, Many, Val, is_counted, is_partial, present, union, unknown_from
from rules.model.python.walker import Walker
from rules.model.world.context import Context
from rules.model.world.faults import FileFault

STREAMS = ("<stdout>", "<stderr>")
STDIN = "<stdin>"
MAX_GLOB = 256
_MAX_MAGIC = 8
_MAX_PATH = 4096


def here(it: Walker) -> Context:
    """The context in the folder that the program is in now."""
    folder = texts.piece(it.process.content["cwd"])
    return replace(it.context, cwd=it.context.folder(folder) if folder != HOLE else None)


def _key(it: Walker, word: str) -> str:
    return word if word in (*STREAMS, STDIN) else here(it).file_key(word)


def _earlier(it: Walker, key: str) -> list[Val] | None:
    """What this program or one before it wrote there."""
    if (own := present(it.files.content.get(key, ABSENT))) is not ABSENT:
        return list(it.items(own))
    lines = it.context.stdin if key == STDIN else it.context.written.get(key)
    return None if lines is None else [whole_of(it, lines)]


def read(it: Walker, given: Arguments) -> Val:
    name = text_of(it, given.get(0))
    like = Val(None, (), name.marks)
    if name.data != HOLE and (pieces := _earlier(it, _key(it, name.data))) is not None:
        parts = [piece if is_counted([piece]) else unknown_from(piece) for piece in pieces]
        return texts.concatenated(it, parts or [Val("")])
    path = here(it).locate(name.data) if name.data != STDIN else None
    text = it.project.text(path, needed=False) if path else None
    if HOLE in posixpath.basename(name.data):
        it.note(Opened(Gap(it.place, "which file is read is not known")))
    if path is None or text is None:
        # Whatever the faulty program should have written, it has not.
        return it.unknown(f"`{posixpath.basename(name.data)}` is not in the repository", like, kind=str).marked(
            it.struck
        )
    return bounded(it, Val(text, (Place(path, 1, text.count("\n") + 1, WHOLE_FILE),), name.marks))


def write(it: Walker, name: str, piece: Val, *, appends: bool = True) -> None:
    key = _key(it, name)
    held = it.files.content.get(key)
    if not (appends and held and hasattr(held.data, "items")):
        it.context.note_writing(key, it.place)
        kept = _earlier(it, key) if appends else None
        it.heap.edit(it.files)[key] = held = it.new_list(kept or [])
    if key in STREAMS:
        says(it, piece)
    if piece.data != "":
        it.heap.edit(held.data).append(piece.marked(it.control))
        limit_size(it, held.data)


def _write(it: Walker, given: Arguments) -> Val:
    if (name := text_of(it, given.get(0)).data) != HOLE:
        write(it, name, given.get(1), appends=given.get(2).data is not False)
    return NONE


def _print(it: Walker, given: Arguments) -> Val:
    separator, end = (given.get(None, name) for name in ("sep", "end"))
    parts: list[Val] = []
    for value in (*given.positional, *([given.others] if given.others else [])):
        parts += [Val(" ") if separator.data is None else separator, it.text(value)]
    line = it.through_here(texts.concatenated(it, [*parts[1:], Val("\n") if end.data is None else end]))
    target = given.get(None, "file")
    if target.data is None and "sys" in it.modules:
        target = it.library("sys", "stdout")
    if target.data is None:
        write(it, STREAMS[0], line)
    else:
        it.method(target, "write", line)
    return NONE


def _lines(it: Walker, given: Arguments) -> Val:
    """As a file gives them, with their ends."""
    text = given.get(0)
    if type(text.data) is not str:
        return text.reading((Val(Many(), (), text.marks),))
    *whole, rest = text.data.split("\n")
    rows = [*(f"{row}\n" for row in whole), *([rest] if rest else [])]
    it.spend(len(rows))
    lines = it.new_list(
        [Val(Many(), (), text.marks) if row.strip() == HOLE else text.reading(row) for row in rows], text
    )
    place_lines(text, lines)
    return lines


def _exists(it: Walker, given: Arguments, *, file: bool, folder: bool) -> Val:
    name = text_of(it, given.get(0))
    if type(fault := it.play.fault) is FileFault and posixpath.basename(name.data) in fault.names:
        return Val(False, (), it.strike(fault))
    context = here(it)
    path = context.path(name.data)
    if path is not None:
        context.note(path)
    if path in it.project or (name.data != HOLE and _earlier(it, context.file_key(name.data)) is not None):
        return Val(file, (), name.marks)
    if path == "" or path in it.project.snapshot.folders:
        return Val(folder, (), name.marks)
    # Where the fault is in what a program reports, the programs have been built.
    if getattr(it.play.fault, "code", None) == 0 and file and "." not in posixpath.basename(name.data):
        return Val(True, (), name.marks) if HOLE not in posixpath.basename(name.data) else maybe(it.struck)
    marks = it.unknown(
        f"whether `{posixpath.basename(name.data)}` exists is not known", Val(None, (), name.marks)
    ).marks
    if it.files_asked.get(name.data) is None or HOLE in name.data or it.launches != it.files_asked[name.data][0]:
        it.files_asked[name.data] = it.launches, maybe(union(marks, it.struck))
    return it.files_asked[name.data][1]


def _glob(it: Walker, given: Arguments) -> Val:
    """The matches below a folder, each as the path from there."""
    folder, pattern = text_of(it, given.get(0)), text_of(it, given.get(1))
    base = here(it).path(folder.data)
    parts = [part for part in pattern.data.split("/") if part not in ("", ".")]
    found: list[str] = []
    is_modest = pattern.data.count("*") <= _MAX_MAGIC and parts.count("**") <= 2 and len(pattern.data) <= MAX_GLOB
    if base is not None and HOLE not in pattern.data and is_modest:
        it.context.note(f"{base}/")
        below = [path.removeprefix(f"{base}/") if base else path for path in it.project.below(base)]
        it.spend(len(pattern.data) + len(below))
        entries = {"/".join(steps[:end]) for steps in (p.split("/") for p in below) for end in range(1, len(steps) + 1)}
        found = sorted(entry for entry in entries if _matches(entry.split("/"), parts))
    if found:
        return it.new_list([Val(entry, (Place.at(posixpath.join(base or "", entry), 1),)) for entry in found])
    marks = it.unknown("which files match is not known", given.get(0), given.get(1)).marks
    sample = Val(pattern.data.replace("**/", "").replace("*", HOLE), (), marks)
    return it.new_list([Val(Many(sample if sample.data.strip(HOLE) else None), (), union(marks, it.struck))])


def _matches(steps: list[str], parts: list[str]) -> bool:
    if not parts or not steps:
        return not parts and not steps
    if parts[0] == "**":
        return any(_matches(steps[start:], parts[1:]) for start in range(len(steps))) or len(parts) == 1
    return fnmatch.fnmatchcase(steps[0], parts[0]) and _matches(steps[1:], parts[1:])


def _on_path(function: Callable[[str], object], needs: Callable[[str], bool]) -> Native:
    """A function of `os.path`, which works on a path that is known in part where `needs` holds."""

    def run(it: Walker, given: Arguments) -> Val:
        path = text_of(it, given.get(0))
        like = Val(None, path.origins, path.marks)
        if HOLE in path.data and not needs(path.data):
            return unknown_from(like, kind=str if function is not posixpath.splitext else None)
        result = function(path.data)
        if isinstance(result, tuple):
            return like.reading(tuple(texts.text_value(it, part, [like]) for part in result))
        return texts.text_value(it, result, [like]) if isinstance(result, str) else like.reading(result)

    return Native(run)


def _has_known_name(path: str) -> bool:
    return "/" in path.rpartition(HOLE)[2]


def _join(it: Walker, given: Arguments) -> Val:
    parts = [text_of(it, value) for value in given.values] or [text_of(it, Val(""))]
    sources = [Val(None, part.origins, part.marks) for part in parts]
    if sum(len(part.data) for part in parts) > _MAX_PATH:
        return too_large(it, *sources)
    return texts.text_value(it, posixpath.join(*(part.data for part in parts)), sources)


def _absolute(it: Walker, given: Arguments) -> Val:
    whole = _join(it, Arguments([it.process.content["cwd"], given.get(0)]))
    if type(whole.data) is not str or (is_partial(whole.data) and ".." in whole.data):
        return unknown_from(whole, kind=str)
    path = posixpath.normpath(whole.data)
    is_above_root = whole.data.startswith(ROOT) and not path.startswith(ROOT)
    return it.unknown("what lies above the repository is not known", kind=str) if is_above_root else whole.reading(path)


def _change_folder(it: Walker, given: Arguments) -> Val:
    it.heap.edit(it.process)["cwd"] = _absolute(it, given)
    return NONE


FOR_BUILTINS = {"print": Native(_print, "print", splits=False), "_read": Native(read), "_lines": Native(_lines)}
FOR_BUILTINS |= {"_write": Native(_write, splits=False), "_glob": Native(_glob)}
FOR_OS = {"getcwd": Native(lambda it, given: it.process.content["cwd"]), "chdir": Native(_change_folder)}
FOR_PATH = {
    "join": Native(_join),
    "abspath": Native(_absolute),
    "realpath": Native(_absolute),
    "exists": Native(lambda it, given: _exists(it, given, file=True, folder=True)),
    "isfile": Native(lambda it, given: _exists(it, given, file=True, folder=False)),
    "isdir": Native(lambda it, given: _exists(it, given, file=False, folder=True)),
    "basename": _on_path(posixpath.basename, lambda path: "/" in path),
    "dirname": _on_path(posixpath.dirname, _has_known_name),
    "split": _on_path(posixpath.split, _has_known_name),
    "splitext": _on_path(posixpath.splitext, _has_known_name),
    "normpath": _on_path(posixpath.normpath, lambda path: ".." not in path),
    "isabs": _on_path(posixpath.isabs, lambda path: not path.startswith(HOLE)),
    "expanduser": _on_path(lambda path: HOLE + path[1:] if path.startswith("~") else path, lambda path: True),
    "expandvars": _on_path(lambda path: HOLE if "$" in path else path, lambda path: True),
}
