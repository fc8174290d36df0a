"""Small programs that launch nothing. What they print is worked out where their input is known."""

import posixpath
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from rules.core.marks import Mark, Marks
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.shell import filters, processes, streams
from rules.model.shell.patterns import MAX_MATCHES, TooHardError, glob_matches, listing
from rules.model.shell.record import Run
from rules.model.world.texts import MANY, PASSED, UNKNOWN, Lines, Status, Text, derived, joined, marks_of
from rules.syntax.shell.lexer import unescaped

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_MAX_FILE_LINES = 5000
_FORMAT = regex(r"%[-\d.]*[a-zA-Z]")
_ALWAYS_PASS = ("echo", "printf", "pwd", "dirname", "basename", "date", "hostname", "wc", "tr", "tee", "seq")
_JUDGES = ("grep", "egrep", "diff", "cmp", "awk", "jq")
_UNMODELLED = (
    "date hostname uptime uname whoami id df du free ps top nproc lscpu mktemp mkdir rmdir rm cp mv ln chmod chown "
    "touch tar gzip zip unzip kill pkill killall ulimit umask printenv sync stat diff cmp bc paste "
    "column tac comm shuf tput module alias disown jobs export expr"
)


def file_lines(shell: "Shell", name: Text) -> Lines:
    if (written := shell.written(name)) is not None:
        return written
    path = shell.here.locate(name.data) if name.data != "/dev/null" else None
    lines = shell.context.project.lines(path, needed=False) if path else []
    if not path or not lines or len(lines) > _MAX_FILE_LINES:
        return () if name.data == "/dev/null" else (UNKNOWN.marked(name.marks | {MANY}),)
    shell.context.spend(len(lines) // 50)
    return tuple(Text(line, (Place.at(path, number),)) for number, line in enumerate(lines, start=1))


def is_tool(word: str) -> bool:
    name = word.rpartition("/")[2]
    return name in NAMES and word.startswith((name, "/usr/", "/bin/"))


def run_tool(shell: "Shell", run: Run) -> Status:
    args, state = list(run.argv[1:]), shell.state
    if run.name == "touch":
        shell.escaped |= state.control
    if run.name == "printf" and len(args) > 2 and args[0].data == "-v":
        try:
            shell.assign(args[1].data, joined(streams.said(_printf(shell, args[2:])), "\n"))
        except TooHardError:
            shell.assign(args[1].data, derived(HOLE, args))
        return PASSED
    if state.stdout is None and run.name not in ("tee", *_JUDGES):
        return PASSED if run.name in _ALWAYS_PASS else shell.assumed()
    given = marks_of([*args, *(line for arg in args for line in shell.written(arg) or ())])
    if run.name not in _PRINTERS:
        given |= marks_of(state.stdin or ()) | state.silence
    given -= {streams.NO_LINE, streams.UNENDED}
    found = _print(shell, run, given)
    if run.name in _JUDGES and not any(re.fullmatch(r"-\w*v\w*", arg.data) for arg in args):
        is_search = run.name.endswith("grep")
        outcome = found if is_search or found else None
        marks = given | (shell.broken if state.stdin == () else frozenset())
        return shell.verdict(outcome, marks, shown=run.line[:60])
    return PASSED if found or run.name in _ALWAYS_PASS else shell.assumed()


def _print(shell: "Shell", run: Run, given: Marks) -> bool | None:
    """Returns whether the tool has found anything. None where its output is unknown."""
    args = list(run.argv[1:])
    try:
        lines = _output(shell, run.name, args)
    except TooHardError:
        unknown = Text(HOLE, (run.place,), given | {run.output, MANY})
        shell.emit((shell.explained(unknown, run.place, lambda: f"what {code(run.name)} prints is not worked out"),))
        return None
    marks: set[Mark] = {run.output} if run.name in filters.FILTERS or run.name in ("jq", "yq") else set()
    if shell.play.fault in given and run.name not in _PRINTERS:
        marks |= given - {MANY}
        shell.emit(() if lines else (streams.nothing(frozenset(marks)),))
    shell.emit(tuple(line.marked(marks) for line in lines))
    return bool(lines) and not (run.name.endswith("grep") and filters.counted_none(args, lines))


def _output(shell: "Shell", name: str, args: list[Text]) -> Lines:
    if name in _PRINTERS:
        return _PRINTERS[name](shell, args)

    def read(files: list[Text]) -> Lines:
        if files:
            return streams.said(tuple(line for file in files for line in file_lines(shell, file)))
        return (UNKNOWN,) if shell.state.stdin is None else shell.state.stdin

    if name == "tee":
        for file in (arg for arg in args if not arg.data.startswith("-")):
            processes.write(shell, file.data, file, read([]), appends=any(arg.data == "-a" for arg in args))
        return read([])
    if name in ("jq", "yq"):
        from rules.model.shell.jq import query

        return query(shell, name, args)
    if name in filters.FILTERS:
        return filters.FILTERS[name](args, read)
    raise TooHardError


def listed_by_script(shell: "Shell", run: Run) -> Lines | None:
    """What a small Python program prints about a data file."""
    if run.name != "python" and not run.name.endswith(".py"):
        return None
    from rules.model.shell.listers import printed_by

    return printed_by(shell, run)


def _echo(shell: "Shell", args: list[Text]) -> Lines:
    flags = ""
    while args and re.fullmatch(r"-[neE]+", args[0].data):
        flags += args.pop(0).data
    text = joined(args, " ")
    return (text.reading(unescaped(text.data)) if "e" in flags else text).lines


def _printf(shell: "Shell", args: list[Text]) -> Lines:
    template, *values = [arg for arg in args if arg.data != "--"] or [UNKNOWN]
    if template.data in ("%s\\n", "%s\n", "%s\\0"):
        return tuple(line for value in values for line in value.lines)
    pieces = _FORMAT.split(unescaped(template.data))
    if not set(_FORMAT.findall(template.data)) <= {"%s", "%d"} or any(MANY in value.marks for value in values):
        raise TooHardError
    width, texts = len(pieces) - 1, []
    for start in range(0, max(1, len(values) if width else 1), max(1, width)):
        filled = [*(value.data for value in values[start : start + width]), *[""] * len(pieces)]
        texts.append(Text("".join(piece + value for piece, value in zip(pieces, filled, strict=False))))
    return derived(joined(texts).data.removesuffix("\n"), args).lines


def sequence(args: list[Text]) -> range | None:
    numbers = [number for arg in args if (number := arg.number) is not None and abs(number) < 2**40]
    if not 0 < len(numbers) == len(args) < 4:
        return None
    first, step = numbers[0] if len(numbers) > 1 else 1, numbers[1] if len(numbers) > 2 else 1
    return range(first, numbers[-1] + (1 if step > 0 else -1), step) if step else None


def _seq(shell: "Shell", args: list[Text]) -> Lines:
    numbers = sequence(args)
    if numbers is None or len(numbers) > MAX_MATCHES:
        raise TooHardError
    history = derived("", reversed(args))
    return tuple(history.reading(str(number)) for number in numbers)


def _operands(args: list[Text]) -> list[Text]:
    return [arg for arg in args if not arg.data.startswith("-")] or [UNKNOWN]


def _dirname(shell: "Shell", args: list[Text]) -> Lines:
    path = _operands(args)[0]
    folder = posixpath.dirname(path.data.rstrip("/"))
    return (path.reading(HOLE if HOLE in posixpath.basename(path.data) or path.data == ROOT else folder or "."),)


def _basename(shell: "Shell", args: list[Text]) -> Lines:
    path, *suffix = _operands(args)
    name = posixpath.basename(path.data.rstrip("/"))
    return (path.reading(HOLE if path.data == ROOT else name.removesuffix(suffix[0].data if suffix else "")),)


def _realpath(shell: "Shell", args: list[Text]) -> Lines:
    word = _operands(args)[0]
    path = shell.here.path(word.data)
    return (word if path is None else word.reading(f"{ROOT}/{path}".rstrip("/")),)


def _pwd(shell: "Shell", args: list[Text]) -> Lines:
    return _realpath(shell, [Text(".")]) if shell.state.cwd is not None else (UNKNOWN,)


def _ls(shell: "Shell", args: list[Text]) -> Lines:
    paths = [arg for arg in args if arg.data not in ("-1", "-d")]
    if paths and all(shell.here.path(path.data) in shell.context.project for path in paths):
        return tuple(paths)
    raise TooHardError


def _find(shell: "Shell", args: list[Text]) -> Lines:
    first_test = next((index for index, arg in enumerate(args) if arg.data.startswith(("-", "!", "("))), len(args))
    tests = [arg.data for arg in args[first_test:] if arg.data not in ("-print", "-print0")]
    found, history = [], derived("", args)
    for start in args[:first_test] or [Text(".")]:
        folder = shell.here.folder(start.data)
        if folder is None or folder not in shell.context.project.snapshot.folders:
            raise TooHardError
        for path, is_folder in listing(folder, shell.here):
            spelled = f"{start.data.rstrip('/')}/{path}"
            if _passes(tests, spelled, path.count("/") + 1, is_folder):
                found.append(history.reading(spelled))
    if not found or len(found) > MAX_MATCHES:
        raise TooHardError  # it may be looking for something that is built
    return tuple(found)


def _passes(tests: list[str], path: str, depth: int, is_folder: bool) -> bool:
    words = iter(tests)
    for word in words:
        negated = word in ("!", "-not")
        test, value = next(words, "") if negated else word, next(words, "")
        name = posixpath.basename(path)
        if test in ("-name", "-path", "-wholename"):
            holds = glob_matches(name if test == "-name" else path.replace(HOLE, "_"), value)
        elif test in ("-maxdepth", "-mindepth") and (limit := Text(value).number) is not None:
            holds = depth <= limit if test == "-maxdepth" else depth >= limit
        else:
            holds = is_folder == (value == "d") if test == "-type" and value in ("d", "f") else None
        if holds is None:
            raise TooHardError
        if holds == negated and "-o" not in tests:
            return False
    return True


_PRINTERS: dict[str, Callable[["Shell", list[Text]], Lines]] = {
    "echo": _echo,
    "printf": _printf,
    "seq": _seq,
    "dirname": _dirname,
    "basename": _basename,
    "realpath": _realpath,
    "readlink": _realpath,
    "pwd": _pwd,
    "ls": _ls,
    "find": _find,
}
NAMES = frozenset((*_PRINTERS, *filters.FILTERS, "tee", "jq", "yq", *_UNMODELLED.split()))
