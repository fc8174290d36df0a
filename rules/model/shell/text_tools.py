"""Small programs that launch nothing. What they print is worked out where their input is known."""

import posixpath
import re
from collections.abc import Callable
from typing import TYPE_CHECKING
from zlib import crc32

from rules.core.marks import Mark, Marks
from rules.core.prose import code
from rules.core.values import HOLE, ROOT
from rules.model.shell import arithmetic, disk, filters, streams
from rules.model.shell.jq import query
from rules.model.shell.patterns import MAX_MATCHES, TooHardError, glob_matches, listing
from rules.model.shell.printing import echo, printf
from rules.model.shell.record import Run
from rules.model.world.texts import MANY, PASSED, UNKNOWN, Lines, Status, Text, derived, marks_of

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_ALWAYS_PASS = ("echo", "printf", "pwd", "dirname", "basename", "date", "hostname", "wc", "tr", "tee", "seq")
_JUDGES = ("grep", "egrep", "diff", "cmp", "awk", "jq")
_QUIET = ("mkdir", "rmdir", "rm", "cp", "mv", "ln", "touch", "chmod", "chown", "sync")
_UNMODELLED = (
    "date hostname uptime uname whoami id df du free ps top nproc lscpu mkdir rmdir rm cp mv ln chmod chown "
    "touch tar gzip zip unzip kill pkill killall ulimit umask printenv sync stat diff cmp bc "
    "column tac comm shuf tput module alias disown jobs export"
)


def is_tool(word: str) -> bool:
    name = word.rpartition("/")[2]
    return name in NAMES and word.startswith((name, "/usr/", "/bin/"))


def run_tool(shell: "Shell", run: Run) -> Status:
    args, state = list(run.argv[1:]), shell.state
    _change_files(shell, run.name, args)
    if run.name == "printf" and len(args) > 2 and args[0].data == "-v":
        try:
            shell.assign(args[1].data, streams.text_of(printf(args[2:])))
        except TooHardError:
            shell.assign(args[1].data, derived(HOLE, args))
        return PASSED
    is_quiet = run.name in _QUIET and not any(arg.data.startswith("-") and "v" in arg.data for arg in args)
    if is_quiet or (state.stdout is None and run.name not in ("tee", *_JUDGES)):
        return PASSED if run.name in _ALWAYS_PASS else shell.assumed()
    given = marks_of([*args, *(line for arg in args for line in shell.written(arg) or ())])
    if run.name not in _PRINTERS:
        given |= marks_of(state.stdin or ()) | state.silence
    given -= {streams.NO_LINE, streams.UNENDED}
    found = _print(shell, run, given)
    is_filter = found is None and run.name.endswith("grep") and any(re.fullmatch(r"-\w*v\w*", arg.data) for arg in args)
    if run.name in _JUDGES and not is_filter:
        is_search = run.name.endswith("grep") or any(re.fullmatch(r"-\w*e\w*", arg.data) for arg in args)
        outcome = found if is_search or found is None else True
        return shell.verdict(outcome, given, shown=run.line[:60])
    return PASSED if found is not None or run.name in _ALWAYS_PASS else shell.assumed()


def _change_files(shell: "Shell", name: str, args: list[Text]) -> None:
    files = [arg for arg in args if not arg.data.startswith("-")]
    if name == "touch":
        for file in files:
            disk.write(shell, file.data, file, (), appends=True, creates=True)
    elif name in ("cp", "mv") and len(files) == 2 and (lines := shell.written(files[0])) is not None:
        disk.write(shell, files[1].data, files[1], lines, appends=False)
    elif name in ("cp", "mv", "ln") and files:
        disk.blur_file(shell, files[-1])
    if name == "rm" or (name == "sed" and any(re.match(r"-\w*i|--in-place", arg.data) for arg in args)):
        for file in files:
            disk.blur_file(shell, file)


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
    if run.name == "jq" and lines and any(re.fullmatch(r"-\w*e\w*", arg.data) for arg in args):
        return lines[-1].data not in ("null", "false")
    return bool(lines) and not (run.name.endswith("grep") and filters.counted_none(args, lines))


def _output(shell: "Shell", name: str, args: list[Text]) -> Lines:
    if name in _PRINTERS:
        return _PRINTERS[name](shell, args)

    def read(files: list[Text]) -> Lines:
        if files:
            return streams.said(tuple(line for file in files for line in disk.file_lines(shell, file)))
        return (UNKNOWN,) if shell.state.stdin is None else shell.state.stdin

    if name == "tee":
        for file in (arg for arg in args if not arg.data.startswith("-")):
            disk.write(shell, file.data, file, read([]), appends=any(arg.data == "-a" for arg in args))
        return read([])
    if name in ("jq", "yq"):
        return query(shell, name, args)
    if name in ("wc", "tr") and shell.state.ragged and shell.state.stdin:
        return filters.FILTERS[name](args, lambda files: read(files) if files else streams.unended(read([])))
    if name in filters.FILTERS:
        return filters.FILTERS[name](args, read)
    raise TooHardError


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


def _expr(shell: "Shell", args: list[Text]) -> Lines:
    if len(args) < 3 or not all(arg.number is not None or arg.data in tuple("+-*/%()") for arg in args):
        raise TooHardError
    source = " ".join(arg.data if arg.number is None else str(arg.number) for arg in args)
    try:
        value = arithmetic.evaluate(source, lambda name: None, lambda name, value: None)
    except arithmetic.ArithmeticSyntaxError:
        raise TooHardError from None
    return (derived(HOLE if value is None else str(value), args),)


def _mktemp(shell: "Shell", args: list[Text]) -> Lines:
    """The name is a stand-in."""
    if any(arg.data not in ("-d", "-q") for arg in args):
        raise TooHardError
    origin = f"{shell.place} {shell.reasons} {shell.temporaries}"
    name, shell.temporaries = Text(f"/tmp/tmp.{crc32(origin.encode(errors='replace')):08x}"), shell.temporaries + 1
    if not args:
        disk.put_file(shell, name.data, ())
    return (name,)


def _operands(args: list[Text]) -> list[Text]:
    return [arg for arg in args if not arg.data.startswith("-")] or [UNKNOWN]


def _dirname(shell: "Shell", args: list[Text]) -> Lines:
    path = _operands(args)[0]
    folder = posixpath.dirname(path.data.rstrip("/"))
    return (path.reading(HOLE if HOLE in posixpath.basename(path.data) or path.data == ROOT else folder or "."),)


def _basename(shell: "Shell", args: list[Text]) -> Lines:
    if any(arg.data.startswith("-") and arg.data != "--" for arg in args):
        raise TooHardError
    path, *suffix = _operands(args)
    name = posixpath.basename(path.data.rstrip("/"))
    return (path.reading(HOLE if path.data == ROOT else name.removesuffix(suffix[0].data if suffix else "") or name),)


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
    "echo": lambda shell, args: echo(args),
    "printf": lambda shell, args: printf(args),
    "mktemp": _mktemp,
    "expr": _expr,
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
