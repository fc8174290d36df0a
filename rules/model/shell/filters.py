"""The everyday uses of grep, sed, awk and their like. Anything else raises `TooHardError`."""

import re
from collections.abc import Callable

from rules.core.values import HOLE
from rules.model.shell.patterns import Regex, TooHardError
from rules.model.world.texts import Lines, Text, derived
from rules.syntax.shell.lexer import unescaped

Read = Callable[[list[Text]], Lines]
"""The lines of these files, or of standard input when there are none."""


def _options(args: list[Text], switches: str, valued: str = "") -> tuple[dict[str, str], list[Text]]:
    options: dict[str, str] = {}
    operands, words = [], iter(args)
    for word in words:
        if not word.data.startswith("-") or word.data == "-":
            operands.append(word)
            continue
        for index, letter in enumerate(word.data[1:], start=2):
            if letter in valued and letter not in options:
                options[letter] = word.data[index:] or next(words, Text("")).data
                break
            if letter not in switches:
                raise TooHardError
            options[letter] = ""
    return options, operands


def _known(lines: Lines) -> Lines:
    if not all(line.known for line in lines):
        raise TooHardError
    return lines


def _number(text: str) -> int:
    if (number := Text(text).number) is None or number < 0:
        raise TooHardError
    return number


def _cat(args: list[Text], read: Read) -> Lines:
    return read(_options(args, "")[1])


def _grep(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "EPFivocqshwx", "em")
    if "e" not in options and not operands:
        raise TooHardError
    source = options["e"] if "e" in options else operands.pop(0).data
    extended = bool(options.keys() & set("EPF"))
    source = re.escape(source) if "F" in options else source
    source = (
        (f"^({source})$" if extended else f"^{source}$")
        if "x" in options
        else rf"\b{source}\b"
        if "w" in options
        else source
    )
    lines = _known(read(operands))
    found = []
    if lines:
        regex = Regex(source, extended=extended, ignore_case="i" in options, perl="P" in options or "F" in options)
        found = [line for line in lines if bool(regex.search(line.data)) != ("v" in options)]
    found = found[: _number(options["m"])] if "m" in options else found
    if "c" in options:
        return (derived(str(len(found)), found),)
    if "o" in options:
        matches = ((line, match) for line in found for match in regex.checked(line.data).finditer(line.data))
        return tuple(line.reading(match.groupdict().get("kept", match[0])) for line, match in matches if match[0])
    return tuple(found)


def counted_none(args: list[Text], lines: Lines) -> bool:
    return any(re.fullmatch(r"-\w*c\w*", arg.data) for arg in args) and lines[0].data == "0"


def _sed(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "nEr", "e")
    program = options["e"] if "e" in options else operands.pop(0).data if operands else HOLE
    lines, extended = _known(read(operands)), bool(options.keys() & set("Er"))
    if not lines:
        return ()
    if deleted := re.fullmatch(r"/([^/]*)/d", program):
        regex = Regex(deleted[1], extended=extended)
        return tuple(line for line in lines if not regex.search(line.data))
    parts = re.split(rf"(?<!\\){re.escape(program[1:2] or '/')}", program)
    if len(parts) != 4 or parts[0] != "s" or not set(parts[3]) <= set("gp") or len(parts[2]) > 100:
        raise TooHardError
    regex, replacement = Regex(parts[1], extended=extended), re.sub(r"(?<!\\)&", r"\\g<0>", parts[2])
    printed = []
    for line in lines:
        try:
            text, count = regex.checked(line.data).subn(replacement, line.data, count=0 if "g" in parts[3] else 1)
        except (ValueError, LookupError):
            raise TooHardError from None
        if "n" not in options or (count and "p" in parts[3]):
            printed.append(line.reading(text))
    return tuple(printed)


def _awk(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "", "F")
    program, lines = operands[0].data if operands else HOLE, _known(read(operands[1:]))
    if not lines and "BEGIN" not in program:
        if re.search(r"END\s*\{\s*print\s+(NR|\w+\s*\+\s*0)\s*;?\s*\}", program):
            return (Text("0"),)
        if "END" not in program:
            return ()
    match = re.fullmatch(r"(?:/([^/]*)/)? ?\{ ?print \$(\d|NF) ?(; ?exit)?;? ?\}", " ".join(program.split()))
    separator = unescaped(options.get("F", " "))
    if not match or len(separator) != 1:
        raise TooHardError
    regex, printed = Regex(match[1] or "^"), []
    for line in (line for line in lines if regex.search(line.data)):
        fields = [line.data, *line.data.split(None if separator == " " else separator)]
        printed.append(line.reading(fields[-1] if match[2] == "NF" else "".join(fields[int(match[2]) :][:1])))
    return tuple(printed[:1] if match[3] else printed)


def _cut(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "", "df")
    separator, field = options.get("d") or "\t", _number(options.get("f", ""))
    return tuple(
        line.reading("".join(line.data.split(separator)[field - 1 : field])) if separator in line.data else line
        for line in _known(read(operands))
    )


def _tr(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "d")
    sets = [unescaped(operand.data).replace("[:space:]", " \t\n") for operand in _known(tuple(operands))]
    lines = _known(read([]))
    if not lines:
        return ()
    if not sets or re.search(r".-.|\[:", "".join(sets)) or ("\n" in sets[0] and len(lines) > 1):
        raise TooHardError
    if "d" in options:
        return tuple(line.reading(line.data.translate(dict.fromkeys(map(ord, sets[0])))) for line in lines)
    if len(sets) != 2 or len(sets[0]) != len(sets[1]):
        raise TooHardError
    return tuple(row for line in lines for row in line.reading(line.data.translate(str.maketrans(*sets))).lines)


def _end(args: list[Text], read: Read, *, last: bool) -> Lines:
    spelled = [Text(f"-n{arg.data[1:]}") if re.fullmatch(r"-\d+", arg.data) else arg for arg in args]
    options, operands = _options(spelled, "", "n")
    wanted, lines = options.get("n", "10"), _known(read(operands))
    if last and wanted.startswith("+"):
        return lines[max(0, _number(wanted[1:]) - 1) :]
    return lines[max(0, len(lines) - _number(wanted)) :] if last else lines[: _number(wanted)]


def _sort(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "urzV")
    lines = _known(read(operands))
    lines = tuple({line.data: line for line in lines}.values()) if "u" in options else lines
    return tuple(sorted(lines, key=lambda line: line.data, reverse="r" in options))


def _uniq(args: list[Text], read: Read) -> Lines:
    lines = _known(read(_options(args, "")[1]))
    return tuple(line for index, line in enumerate(lines) if not index or lines[index - 1].data != line.data)


def _wc(args: list[Text], read: Read) -> Lines:
    options, operands = _options(args, "lw")
    if operands or len(options) != 1:
        raise TooHardError
    lines = _known(read([]))
    return (derived(str(len(lines) if "l" in options else sum(len(line.data.split()) for line in lines)), lines),)


FILTERS: dict[str, Callable[[list[Text], Read], Lines]] = {
    "cat": _cat,
    "grep": _grep,
    "egrep": lambda args, read: _grep([Text("-E"), *args], read),
    "sed": _sed,
    "awk": _awk,
    "cut": _cut,
    "tr": _tr,
    "head": lambda args, read: _end(args, read, last=False),
    "tail": lambda args, read: _end(args, read, last=True),
    "sort": _sort,
    "uniq": _uniq,
    "wc": _wc,
}
