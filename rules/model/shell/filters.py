"""The everyday uses of grep, sed, awk and their like. Anything else raises `TooHardError`."""

import re
from collections.abc import Callable
from itertools import islice

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.shell import streams
from rules.model.shell.patterns import Regex, TooHardError, short_options
from rules.model.world.texts import MAX_TEXT, Lines, Text, derived
from rules.syntax.shell.lexer import unescaped

Read = Callable[[list[Text]], Lines]
"""The lines of these files, or of standard input when there are none."""
_MAX_PROGRAM = 400
_SED_COMMAND = regex(
    r"\s*(?:/(?P<address>(?:[^/\\]|\\.)++)/|(?P<line>[1-9]\d{0,5}|\$))?\s*(?:(?P<action>[pd])|s(?P<mark>[^\w\\\s])"
    r"(?P<old>(?:(?!(?P=mark))[^\\]|\\.)++)(?P=mark)(?P<new>(?:(?!(?P=mark))[^\\]|\\.)*+)(?P=mark)(?P<flags>[gp]*))"
    r" *(?:[;\n]|\Z)"
)
_AWK_PRINT = regex(r"(?:/([^/]*)/)? ?\{ ?print (\$(?:\d{1,3}|NF)(?:, ?\$(?:\d{1,3}|NF))*) ?(; ?exit)?;? ?\}")
_CLASSES = {"space": " \t\n\r", "blank": " \t", "digit": "0-9", "upper": "A-Z", "lower": "a-z", "alpha": "A-Za-z"}


def _known(lines: Lines) -> Lines:
    if not all(line.known for line in lines):
        raise TooHardError
    return lines


def _number(text: str) -> int:
    if (number := Text(text).number) is None or number < 0:
        raise TooHardError
    return number


def _cat(args: list[Text], read: Read) -> Lines:
    return read(short_options(args, "")[1])


def _grep(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "EPFivocqshwx", "em")
    if "e" not in options and not operands:
        raise TooHardError
    source = options["e"] if "e" in options else operands.pop(0).data
    extended = bool(options.keys() & set("EPF"))
    choices = [re.escape(choice) if "F" in options else choice for choice in source.split("\n")]
    source = ("|" if extended else "\\|").join(choices)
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
        expression = Regex(source, extended=extended, ignore_case="i" in options, perl="P" in options or "F" in options)
        found = [line for line in lines if bool(expression.search(line.data)) != ("v" in options)]
    found = found[: _number(options["m"])] if "m" in options else found
    if "c" in options:
        return (derived(str(len(found)), found),)
    if "o" in options:
        matches = ((line, match) for line in found for match in expression.checked(line.data).finditer(line.data))
        return tuple(line.reading(match.groupdict().get("kept", match[0])) for line, match in matches if match[0])
    return tuple(found)


def counted_none(args: list[Text], lines: Lines) -> bool:
    return any(re.fullmatch(r"-\w*c\w*", arg.data) for arg in args) and lines[0].data == "0"


def _sed(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "nEr", "e")
    program = options["e"] if "e" in options else operands.pop(0).data if operands else HOLE
    lines, extended = _known(read(operands)), bool(options.keys() & set("Er"))
    commands = _sed_commands(program, extended) if lines else []
    printed: list[Text] = []
    for number, line in enumerate(lines, start=1):
        text: str | None = line.data
        for address, action, expression, replacement, flags in commands:
            is_last = number == len(lines)
            if text is None or not (
                address.search(text) if isinstance(address, Regex) else address in (None, number, -is_last)
            ):
                continue
            text, shows = _substituted(expression, replacement, flags, text) if expression else (text, action == "p")
            printed += line.reading(text).lines if shows else ()
            text = None if action == "d" else text
        printed += line.reading(text).lines if text is not None and "n" not in options else ()
    return tuple(printed)


def _sed_commands(program: str, extended: bool) -> list[tuple[Regex | int | None, str, Regex | None, str, str]]:
    """Each with its address, in which -1 is the last line."""
    commands: list[tuple[Regex | int | None, str, Regex | None, str, str]] = []
    while program.strip():
        match = _SED_COMMAND.match(program)
        if not match or HOLE in program or len(program) > _MAX_PROGRAM:
            raise TooHardError
        line = -1 if match["line"] == "$" else int(match["line"]) if match["line"] else None
        address = Regex(match["address"], extended=extended) if match["address"] else line
        expression = Regex(match["old"], extended=extended) if match["old"] else None
        commands.append((address, match["action"] or "s", expression, match["new"] or "", match["flags"] or ""))
        program = program[match.end() :]
    return commands


def _substituted(expression: Regex, replacement: str, flags: str, text: str) -> tuple[str, bool]:
    """The line, and whether to print it."""

    def filled(match: re.Match[str]) -> str:
        def part(token: re.Match[str]) -> str:
            escaped = token[1] or "0"
            if escaped.isdecimal() and int(escaped) <= pattern.groups:
                return match[int(escaped)] or ""
            if escaped.isalnum() and escaped not in "nt":
                raise TooHardError
            return {"n": "\n", "t": "\t"}.get(escaped, escaped)

        return re.sub(r"\\(.)|&", part, replacement)

    pattern, pieces, end = expression.checked(text), [], None
    if len(text) * len(replacement) > MAX_TEXT:
        raise TooHardError
    for match in islice(pattern.finditer(text), None if "g" in flags else 1):
        if match[0] or match.start() != end:
            pieces += [text[end or 0 : match.start()], filled(match)]
            end = match.end()
    return "".join(pieces) + text[end or 0 :], end is not None and "p" in flags


def _awk(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "", "F")
    program, lines = " ".join((operands[0].data if operands else HOLE).split()), _known(read(operands[1:]))
    if re.fullmatch(r"END ?\{ ?print NR ?;? ?\}", program):
        return (derived(str(len(lines)), lines),)
    if not lines and "BEGIN" not in program:
        if re.search(r"END\s*\{\s*print\s+\(?(NR|\w+\s*\+\s*0)\)?\s*;?\s*\}", program):
            return (Text("0"),)
        if re.search(r"END\s*\{\s*print\s+[a-z_]\w*\s*;?\s*\}", program):
            return (Text(""),)
        if "END" not in program:
            return ()
    match = _AWK_PRINT.fullmatch(program)
    separator = unescaped(options.get("F", " "))
    if not match or not re.fullmatch(r".|[\w =:,-]+", separator):
        raise TooHardError
    expression, printed = Regex(match[1] or "^"), []
    for line in (line for line in lines if expression.search(line.data)):
        fields = [line.data, *line.data.split(None if separator == " " else separator)]
        wanted = (len(fields) - 1 if name == "NF" else int(name) for name in re.findall(r"\w+", match[2]))
        printed.append(line.reading(" ".join("".join(fields[index : index + 1]) for index in wanted)))
    return tuple(printed[:1] if match[3] else printed)


def _cut(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "", "dfc")
    separator = "" if "c" in options else options.get("d") or "\t"
    bounds = (part.partition("-") for part in (options.get("f") or options.get("c", "")).split(",")[:20])
    spans = [
        range(_number(low or "1" * bool(dash)), _number(high or (str(MAX_TEXT) if dash else low)) + 1)
        for low, dash, high in bounds
    ]

    def kept(line: str) -> str:
        fields = line.split(separator) if separator else list(line)
        return separator.join(field for index, field in enumerate(fields, 1) if any(index in span for span in spans))

    return tuple(line.reading(kept(line.data)) if separator in line.data else line for line in _known(read(operands)))


def _tr(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "dcs")
    sets = [_characters(operand.data) for operand in _known(tuple(operands))]
    lines = _known(read([]))
    if not lines:
        return ()
    if not sets or not all(sets) or ("c" in options and "d" not in options):
        raise TooHardError
    is_by_line = "\n" not in sets[0] and "c" not in options and not streams.is_ragged(lines)
    texts = [line.reading(f"{line.data}\n") for line in lines] if is_by_line else [streams.text_of(lines)]

    def translated(text: str) -> str:
        if "d" in options:
            text = "".join(char for char in text if (char in sets[0]) == ("c" in options))
        elif sets[1:]:
            text = text.translate(str.maketrans(sets[0], sets[1].ljust(len(sets[0]), sets[1][-1])[: len(sets[0])]))
        return re.sub(f"([{re.escape(sets[-1])}])\\1+", r"\1", text) if "s" in options else text

    return tuple(
        line for text in _known(tuple(texts)) for line in streams.lines_of(text.reading(translated(text.data)))
    )


def _characters(spelled: str) -> str:
    text = unescaped(spelled[:_MAX_PROGRAM])
    for name, members in _CLASSES.items():
        text = text.replace(f"[:{name}:]", members)
    if "[:" in text or not text.isascii():
        raise TooHardError
    return re.sub(r"(.)-(.)", lambda span: "".join(map(chr, range(ord(span[1]), ord(span[2]) + 1))), text)


def _paste(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "s", "d")
    separator = unescaped(options.get("d", "\t"))
    if "s" not in options or len(separator) != 1 or [operand.data for operand in operands] not in ([], ["-"]):
        raise TooHardError
    lines = _known(read([]))
    return (derived(separator.join(line.data for line in lines), lines),)


def _end(args: list[Text], read: Read, *, last: bool) -> Lines:
    spelled = [Text(f"-n{arg.data[1:]}") if re.fullmatch(r"-\d+", arg.data) else arg for arg in args]
    options, operands = short_options(spelled, "", "n")
    wanted, lines = options.get("n", "10"), _known(read(operands))
    if last and wanted.startswith("+"):
        return lines[max(0, _number(wanted[1:]) - 1) :]
    return lines[max(0, len(lines) - _number(wanted)) :] if last else lines[: _number(wanted)]


def _sort(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "urzVn")
    lines = _known(read(operands))
    if "n" in options and any(line.number is None for line in lines):
        raise TooHardError

    def rank(line: Text) -> tuple[int, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), line.data) if "V" in options else line.data
        return line.number or 0 if "n" in options else 0, padded

    lines = tuple({line.data: line for line in lines}.values()) if "u" in options else lines
    return tuple(sorted(lines, key=rank, reverse="r" in options))


def _uniq(args: list[Text], read: Read) -> Lines:
    lines = _known(read(short_options(args, "")[1]))
    return tuple(line for index, line in enumerate(lines) if not index or lines[index - 1].data != line.data)


def _wc(args: list[Text], read: Read) -> Lines:
    options, operands = short_options(args, "lw")
    if operands or len(options) != 1:
        raise TooHardError
    lines = _known(read([]))
    count = len(lines) - streams.is_ragged(lines) if "l" in options else sum(len(line.data.split()) for line in lines)
    return (derived(str(count), streams.said(lines)),)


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
    "paste": _paste,
    "sort": _sort,
    "uniq": _uniq,
    "wc": _wc,
}
