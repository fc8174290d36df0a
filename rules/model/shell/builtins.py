"""The builtins that change the shell's own state or its course."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, merged
from rules.model.shell import calls, conditions, expansion, processes, programs, reading
from rules.model.shell.assignments import arguments
from rules.model.shell.files import shell_flags
from rules.model.shell.variables import Variable
from rules.model.world.texts import FAILED, MANY, PASSED, UNKNOWN, Status, Text, joined, marks_of
from rules.syntax.shell import tree as sh
from rules.syntax.shell.parser import parse_script, parse_snippet

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

Builtin = Callable[["Shell", list[Text], Place], Status]
_SETS_UP_ENVIRONMENT = regex(r"activate|conda|profile|bashrc|env|vars|modules|lmod|^/(etc|opt|usr)/|^/dev/fd", re.I)


def _exit_status(shell: "Shell", args: list[Text]) -> Status:
    if not args:
        return shell.trapped or shell.state.status
    code = args[0].number
    if code is None or shell.doubts(args[0].marks):
        return shell.caused(Status(fails_with=args[0].marks))
    return shell.caused(Status(False, True, args[0].marks, code=code % 256)) if code % 256 else PASSED


def _ending(shell: "Shell", how: str, args: list[Text]) -> Status:
    status, control = _exit_status(shell, args), shell.state.control
    if status.may_fail or shell.play.fault not in control:
        return status
    return replace(status, passes_with=status.passes_with | shell.traced(control, f"{how} 0"))


def _exit(shell: "Shell", args: list[Text], place: Place) -> Status:
    shell.leave("exit", place, _ending(shell, "exit", args), shell.process.exits)
    return PASSED


def _return(shell: "Shell", args: list[Text], place: Place) -> Status:
    status = _ending(shell, "return", args)
    shell.leave("return", place, status, shell.frames[-1].returns if shell.frames else shell.process.exits)
    return PASSED


def _jump(how: str) -> Builtin:
    def jump(shell: "Shell", args: list[Text], place: Place) -> Status:
        if shell.loops:
            loop = shell.loops[-min(len(shell.loops), max(1, (args and args[0].number) or 1))]
            shell.leave(how, place, PASSED, loop.breaks if how == "break" else loop.continues)
        return PASSED

    return jump


def _set(shell: "Shell", args: list[Text], place: Place) -> Status:
    shell.state.options, _, used = shell_flags([arg.data for arg in args], shell.state.options)
    if args and args[0].data != "--" and not all(arg.known for arg in args[: used + 1]):
        shell.lose_track("its options are unknown")
    if used < len(args) or (args and args[-1].data == "--"):
        shell.assign_list("@", args[used:])
    return PASSED


def _shopt(shell: "Shell", args: list[Text], place: Place) -> Status:
    names = {arg.data for arg in args}
    shell.state.options = shell.state.options - names if "-u" in names else shell.state.options | names
    return PASSED


def _shift(shell: "Shell", args: list[Text], place: Place) -> Status:
    count, given = args[0].number if args else 1, shell.variable("@")
    if given is None:
        return shell.assumed()
    words = list(given.items.values())
    if count is None or any(MANY in word.marks for word in words[:count]):
        shell.state.variables["@"] = given.blurred()
        return shell.assumed()
    if count > len(words):
        return FAILED
    shell.assign_list("@", words[count:])
    return PASSED


def _unset(shell: "Shell", args: list[Text], place: Place) -> Status:
    for arg in args:
        name, bracket, index = arg.data.removesuffix("]").partition("[")
        name, old = shell.resolved(name), shell.variable(name)
        if args[0].data == "-f":
            shell.record.functions.pop(name, None)
        elif not (bracket and old):
            shell.state.variables[name] = Variable()
        elif index in old.items and not old.is_open:
            shell.state.variables[name] = replace(old, items={k: v for k, v in old.items.items() if k != index})
        else:
            shell.state.variables[name] = old.blurred()
    return PASSED


def _cd(shell: "Shell", args: list[Text], place: Place) -> Status:
    target = next((arg for arg in args if arg.data not in ("--", "-P", "-L")), UNKNOWN)
    if target.data == "-":
        target = (shell.variable("OLDPWD") or Variable({"0": UNKNOWN})).text
    shell.assign("OLDPWD", (shell.variable("PWD") or Variable()).text)
    shell.state.cwd = shell.here.folder(target.data)
    return PASSED if shell.state.cwd in shell.context.project.snapshot.folders else shell.assumed()


def _pushd(shell: "Shell", args: list[Text], place: Place) -> Status:
    stack = shell.variable("DIRSTACK") or Variable()
    shell.assign_list("DIRSTACK", [(shell.variable("PWD") or Variable()).text, *stack.items.values()])
    return _cd(shell, args, place)


def _popd(shell: "Shell", args: list[Text], place: Place) -> Status:
    stack = list((shell.variable("DIRSTACK") or Variable()).items.values())
    shell.assign_list("DIRSTACK", stack[1:])
    return _cd(shell, stack[:1], place)


def script_variables(path: str) -> dict[str, Variable | None]:
    return {"BASH_SOURCE": Variable({"0": Text(f"{ROOT}/{path}")})}


def _source(shell: "Shell", args: list[Text], place: Place) -> Status:
    path = shell.here.locate(args[0].data) if args else None
    inner = shell.context.entering(path) if path else None
    script = shell.context.project.parsed(path, parse_script, needed=not shell.rehearsing) if path and inner else None
    if not (path and inner and script):
        if path or (args and not _SETS_UP_ENVIRONMENT.search(args[0].data)):
            shell.lose_track(reason := "it sources a file that could not be read")
            shell.root.opaque = shell.root.opaque or reason
        return shell.assumed()
    own = script_variables(path) | ({"@": arguments(args[1:])} if args[1:] else {})
    with shell.having(context=inner, reasons=merged(shell.reasons, [place]), substituted=()):
        return calls.in_frame(shell, script.body, own)


def _eval(shell: "Shell", args: list[Text], place: Place) -> Status:
    text = joined(args, " ")
    if not text.data.strip(f"{HOLE} "):
        # Mostly `eval "$(conda shell.bash hook)"`, but a variable may hold any command.
        is_generated = shell.substitution_status is not None
        return shell.assumed() if is_generated or not text.data else programs.run_program(shell, [text], place)
    with shell.having(substituted=tuple(origin for origin in text.origins if origin != place)):
        shell.run(parse_snippet(text.data, place).body)
    return shell.state.status


def _exec(shell: "Shell", args: list[Text], place: Place) -> Status:
    if args:
        shell.leave("exit", place, programs.run_program(shell, args, place), shell.process.exits)
    return PASSED


def _command(shell: "Shell", args: list[Text], place: Place) -> Status:
    if args and args[0].data in ("-v", "-V"):
        return _look_up(shell, args[1:], place)
    if args and args[0].data in BUILTINS:
        return BUILTINS[args[0].data](shell, args[1:], place)
    return programs.run_program(shell, args, place) if args else PASSED


def _look_up(shell: "Shell", args: list[Text], place: Place) -> Status:
    status = PASSED
    for name in (arg for arg in args if not arg.data.startswith("-")):
        if name.data in shell.record.functions or name.data in BUILTINS:
            shell.emit((name.reading(HOLE),))
        else:
            status = status.and_then(programs.look_up(shell, name))
    return status


def _trap(shell: "Shell", args: list[Text], place: Place) -> Status:
    args = args[1:] if args and args[0].data == "--" else args
    for signal in args[1:]:
        name = "EXIT" if signal.data == "0" else signal.data.upper()
        if args[0].data in ("-", ""):
            shell.process.traps.pop(name, None)
        else:
            shell.process.traps[name] = parse_snippet(args[0].data, place).body
    return PASSED


def _let(shell: "Shell", args: list[Text], place: Place) -> Status:
    result = UNKNOWN
    for arg in args:
        result = expansion.calculate(shell, sh.Phrase((sh.Literal(arg.data, quoted=True),), arg.data, place))
    return Status.of(None if result.number is None else result.number != 0, result.marks | marks_of(args))


def _wait(shell: "Shell", args: list[Text], place: Place) -> Status:
    status = processes.wait(shell, args, place)
    return replace(status, fails_with=status.fails_with | shell.state.control) if args else status


BUILTINS: dict[str, Builtin] = {
    ":": lambda shell, args, place: PASSED,
    "true": lambda shell, args, place: PASSED,
    "false": lambda shell, args, place: shell.caused(FAILED),
    "[": lambda shell, args, place: conditions.test(shell, args[:-1]),
    "test": lambda shell, args, place: conditions.test(shell, args),
    "break": _jump("break"),
    "continue": _jump("continue"),
    "exit": _exit,
    "return": _return,
    "set": _set,
    "shopt": _shopt,
    "shift": _shift,
    "unset": _unset,
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "source": _source,
    ".": _source,
    "eval": _eval,
    "exec": _exec,
    "command": _command,
    "builtin": _command,
    "which": _look_up,
    "type": _look_up,
    "hash": _look_up,
    "trap": _trap,
    "read": reading.read,
    "mapfile": reading.mapfile,
    "readarray": reading.mapfile,
    "let": _let,
    "getopts": reading.getopts,
    "wait": _wait,
    "kill": processes.kill,
}
