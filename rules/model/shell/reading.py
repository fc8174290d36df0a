"""The builtins that take input or arguments apart: `read`, `mapfile` and `getopts`."""

import re
from typing import TYPE_CHECKING

from rules.core.marks import NO_MARKS
from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.shell.patterns import TooHardError, field_separator, short_options
from rules.model.shell.variables import Variable
from rules.model.world.texts import MANY, PASSED, UNKNOWN, Status, Text, derived

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell


def read(shell: "Shell", args: list[Text], place: Place) -> Status:
    state = shell.state
    try:
        options, operands = short_options(args, "rse", "adnNptu")
    except TooHardError:
        options, operands = {"n": HOLE}, args
    names, lines = [word.data for word in operands], state.stdin
    is_plain = options.keys().isdisjoint("nN") and not options.get("d")
    if lines is None or not is_plain or (lines and lines[0].data == HOLE):
        line, status = derived(HOLE, lines or ()).marked([MANY]), Status.of(None, state.silence)
    else:
        line, state.stdin = lines[0] if lines else Text(""), lines[1:]
        status = Status.of(len(lines) > state.ragged, state.silence)
    line = line.marked(state.silence)
    if "r" not in options and "\\" in line.data:
        line = line.reading(HOLE)
    if "a" in options:
        words = _split(line.data, shell.separators, 0)
        shell.assign_list(options["a"], [line.reading(word).marked([MANY] if word == HOLE else []) for word in words])
    elif not names:
        shell.assign("REPLY", line)
    else:
        values = _split(line.data, shell.separators, len(names))
        known = next((index for index, value in enumerate(values) if HOLE in value), len(names))
        for index, name in enumerate(names):
            shell.assign(name, line.reading(values[index] if index < len(values) else "" if index < known else HOLE))
    return status


def _split(line: str, separators: str, most: int) -> list[str]:
    """The last of `most` fields takes the rest of the line."""
    separator = field_separator(separators)
    rest = line.strip("".join(char for char in separators if char in " \t\n"))
    pieces = separator.split(rest)
    words = pieces[::2] if pieces[-1] else pieces[:-1:2]
    return [*words[: most - 1], "".join(pieces[2 * most - 2 :])] if 0 < most < len(words) else words


def mapfile(shell: "Shell", args: list[Text], place: Place) -> Status:
    try:
        options, operands = short_options(args, "t", "dnOsuCc")
    except TooHardError:
        options, operands = {"n": HOLE}, args[-1:]
    lines = (UNKNOWN,) if shell.state.stdin is None else shell.state.stdin
    if not options.keys().isdisjoint("nOsC") or options.get("d"):
        lines = (derived(HOLE, lines),)
    ending = "" if "t" in options or "d" in options else "\n"
    items = [line.marked([MANY]) if line.data == HOLE else line.reading(line.data + ending) for line in lines]
    name = operands[0].data if operands else "MAPFILE"
    shell.assign_list(name, items, shell.state.silence)
    shell.note_assignment(name, place, literal=False)
    return PASSED


def getopts(shell: "Shell", args: list[Text], place: Place) -> Status:
    given, position = shell.variable("@"), (shell.variable("OPTIND") or Variable({"0": Text("1")})).text.number
    words = list(given.items.values())[position - 1 :] if given and position and len(args) == 2 else [UNKNOWN]
    flag = words[0].data if words else ""
    if position and (flag in ("-", "--") or not flag.startswith(("-", HOLE))):
        shell.assign("OPTIND", Text(str(position + (flag == "--"))))
        return shell.verdict(False, NO_MARKS, f"getopts {position}")
    letter = flag[1:2]
    takes_value = f"{letter}:" in args[0].data if args else False
    value = words[0].reading(flag[2:]) if flag[2:] or not takes_value else (*words, UNKNOWN)[1]
    is_plain = re.fullmatch(r"-\w.*" if takes_value else r"-\w", flag) and letter in args[0].data
    if not (position and is_plain) or MANY in value.marks:
        for name in (*(arg.data for arg in args[1:2]), "OPTARG", "OPTIND"):
            shell.assign(name, UNKNOWN)
        return Status()
    shell.assign(args[1].data, words[0].reading(letter))
    shell.assign("OPTARG", value)
    shell.assign("OPTIND", Text(str(position + 1 + (takes_value and not flag[2:]))))
    return shell.verdict(True, NO_MARKS, f"getopts {position}")
