"""`echo` and `printf`."""

import re
from collections.abc import Iterator

from rules.core.regex import regex
from rules.model.shell.patterns import TooHardError
from rules.model.shell.streams import lines_of
from rules.model.world.texts import MANY, MAX_TEXT, UNKNOWN, Lines, Text, joined
from rules.syntax.shell.lexer import unescaped

_FORMAT = regex(r"(%[-+0 ]{0,3}\d{0,3}(?:\.\d{1,2})?.?)")


def echo(args: list[Text]) -> Lines:
    flags = ""
    while args and re.fullmatch(r"-[neE]+", args[0].data):
        flags, args = flags + args[0].data, args[1:]
    text = joined(args, " ")
    text = text.reading(unescaped(text.data)) if "e" in flags else text
    return lines_of(text) if "n" in flags else text.lines


def printf(args: list[Text]) -> Lines:
    template, *values = (args[1:] if args and args[0].data == "--" else args) or [UNKNOWN]
    if template.data in ("%s\\n", "%s\n", "%s\\0"):
        return tuple(line for value in values or [Text("")] for line in value.lines)
    if not template.known or any(MANY in value.marks for value in values):
        raise TooHardError
    pieces = _FORMAT.split(template.data)
    width = sum(slot != "%%" for slot in pieces[1::2])
    starts = range(0, len(values), width) if width and values else [0]
    if len(starts) * len(template.data) > MAX_TEXT:
        raise TooHardError
    rounds = [joined(_filled(template, pieces, iter(values[start : start + width]))) for start in starts]
    if all(text.data.endswith("\n") for text in rounds):
        return tuple(line for text in rounds for line in lines_of(text))
    return lines_of(joined(rounds))


def _filled(template: Text, pieces: list[str], values: Iterator[Text]) -> Iterator[Text]:
    for index, piece in enumerate(pieces):
        if index % 2 == 0 or piece == "%%":
            yield Text("%" if index % 2 else unescaped(piece), marks=template.marks)
        else:
            yield _formatted(piece, next(values, Text("")))
    yield template.reading("")


def _formatted(slot: str, value: Text) -> Text:
    if slot == "%s" or (slot == "%q" and re.fullmatch(r"[\w./=:@+-]+", value.data)):
        return value
    if slot == "%b":
        return value.reading(unescaped(value.data))
    if slot[-1] == "s" and value.known:
        return value.reading(slot % value.data)
    if slot[-1] in "di" and re.fullmatch(r"0?|-?[1-9]\d{0,17}", value.data):
        return value.reading(slot % int(value.data or 0))
    return value.reading(UNKNOWN.data)
