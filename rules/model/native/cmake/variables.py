"""CMake's variables: expansion, conditions and the commands that compute values. An unknown value is `HOLE`."""

import math
import operator
import posixpath
import re
from collections.abc import Callable, Container, Sequence

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.world.patterns import compiled, found
from rules.syntax.cmake import Argument

Variables = dict[str, str]

_MAX_LENGTH = 400_000
_REFERENCE = regex(r"\$(ENV|CACHE)?\{([^${}]*)\}")
_FALSE = regex(r"|0|off|no|false|n|ignore|(.*-)?notfound", re.I)
_TRUE = regex(r"[1-9]\d*|on|yes|true|y", re.I)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_ORDERS = {"EQUAL": operator.eq, "LESS": operator.lt, "GREATER": operator.gt}
_ORDERS |= {"LESS_EQUAL": operator.le, "GREATER_EQUAL": operator.ge}


def expand(arguments: Sequence[Argument], variables: Variables) -> list[str]:
    words = []
    for argument in arguments:
        text = expand_one(argument, variables)
        words += [text] if argument.quoted else items(text)
    return words


def expand_one(argument: Argument, variables: Variables) -> str:
    if argument.literal or not ("$" in argument.text or "\\" in argument.text):
        return argument.text
    text = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), argument.text)
    for _ in range(4):
        references = [match[2] for match in _REFERENCE.finditer(text)]
        if not references:
            break
        if sum(len(variables.get(name, "")) for name in references) > _MAX_LENGTH:
            return HOLE
        text = _REFERENCE.sub(lambda match: HOLE if match[1] else variables.get(match[2], HOLE), text)
    return text


def items(value: str) -> list[str]:
    return [item for item in value.split(";") if item]


def joined(branches: Sequence[Variables]) -> Variables:
    """What holds after any one of the branches. A list that only some of them extend counts as extended."""
    result = dict(branches[0])
    for other in branches[1:]:
        for name, value in other.items():
            if (known := result.setdefault(name, value)) != value:
                shorter, longer = sorted((known, value), key=len)
                result[name] = longer if not shorter or longer.startswith(f"{shorter};") else HOLE
    return result


def holds(arguments: Sequence[Argument], variables: Variables, targets: Container[str]) -> bool | None:
    """An `if` condition. A variable that nothing set is unknown, as the command line may set it."""
    words = [Argument(expand_one(argument, variables), argument.quoted) for argument in arguments]
    if Argument("(") in words or (Argument("AND") in words and Argument("OR") in words):
        return None
    for keyword, decisive in ((Argument("OR"), True), (Argument("AND"), False)):
        if keyword in words:
            cut = words.index(keyword)
            sides = holds(words[:cut], variables, targets), holds(words[cut + 1 :], variables, targets)
            return decisive if decisive in sides else None if None in sides else not decisive
    if words[:1] == [Argument("NOT")]:
        inner = holds(words[1:], variables, targets)
        return None if inner is None else not inner
    return _simple_condition(words, variables, targets)


def _simple_condition(words: list[Argument], variables: Variables, targets: Container[str]) -> bool | None:
    def value(word: Argument) -> str:
        return word.text if word.quoted else variables.get(word.text, word.text)

    match words:
        case [word] if _TRUE.fullmatch(word.text) or _FALSE.fullmatch(word.text):
            return bool(_TRUE.fullmatch(word.text))
        case [word] if word.text in variables and HOLE not in value(word):
            return not _FALSE.fullmatch(value(word))
        case [Argument("DEFINED"), word] if HOLE not in variables.get(word.text, HOLE):
            return bool(variables[word.text])
        case [Argument("TARGET"), word] if word.text in targets:
            return True
        case [left, test, right] if HOLE not in value(left) + value(right):
            unset = not left.quoted and left.text not in variables and left.text.isupper()
            return None if unset else _compare(value(left), test.text, value(right))
    return None


def _compare(left: str, test: str, right: str) -> bool | None:
    if test == "STREQUAL":
        return left == right
    if test == "MATCHES":
        return found(right, left)
    if test in _ORDERS and re.fullmatch(r"\d{1,18} \d{1,18}", f"{left} {right}"):
        return bool(_ORDERS[test](int(left), int(right)))
    return None


def _list(words: list[str], variables: Variables) -> None:
    action, name, *rest = words
    known = items(variables.get(name, ""))
    if action == "APPEND":
        known += rest
    elif action == "PREPEND":
        known = rest + known
    elif action == "REMOVE_ITEM":
        known = [item for item in known if item not in rest]
    elif action == "FILTER" and len(rest) == 3:
        known = [item for item in known if found(rest[2], item) is not (rest[0] == "EXCLUDE")]
    elif action == "GET" and len(rest) == 2 and re.fullmatch(r"\d{1,4}", rest[0]):
        name, known = rest[1], known[int(rest[0]) :][:1] or [HOLE]
    elif action in ("GET", "LENGTH", "FIND", "JOIN", "SUBLIST", "POP_FRONT", "POP_BACK") and rest:
        name, known = rest[-1], [HOLE]
    elif action not in ("SORT", "REMOVE_DUPLICATES", "REVERSE"):
        known = [HOLE]
    value = ";".join(known)
    variables[name] = value if len(value) <= _MAX_LENGTH else HOLE


def _string(words: list[str], variables: Variables) -> None:
    match words:
        case ["REPLACE", old, new, name, *rest]:
            text = "".join(rest)
            fits = old and text.count(old) * len(new) <= _MAX_LENGTH
            variables[name] = text.replace(old, new) if fits else HOLE
        case ["REGEX", "REPLACE", pattern, new, name, *rest]:
            variables[name] = _substituted(pattern, new, "".join(rest))
        case ["REGEX", _, _, name, *_]:
            variables[name] = HOLE
        case ["TOLOWER" | "TOUPPER" as action, text, name]:
            variables[name] = text.lower() if action == "TOLOWER" else text.upper()
        case ["APPEND" | "CONCAT" as action, name, *rest]:
            variables[name] = (variables.get(name, "") if action == "APPEND" else "") + "".join(rest)
        case _:
            variables[words[-1]] = HOLE


def _substituted(pattern: str, replacement: str, text: str) -> str:
    expression = compiled(pattern, text, one_line=True)
    try:
        return (
            HOLE
            if expression is None or len(text) * len(replacement) > _MAX_LENGTH
            else expression.sub(replacement, text)
        )
    except (ValueError, LookupError):
        return HOLE


def _part_of_path(path: str, part: str) -> str:
    folder, name = posixpath.split(path)
    parts = {"NAME": name, "FILENAME": name, "DIRECTORY": folder, "PATH": folder, "PARENT_PATH": folder}
    parts |= {"NAME_WE": name.partition(".")[0], "STEM": name.partition(".")[0], "ABSOLUTE": path, "REALPATH": path}
    return (parts | {"NAME_WLE": posixpath.splitext(name)[0]}).get(part, HOLE)


def _filename_component(words: list[str], variables: Variables) -> None:
    variables[words[0]] = _part_of_path(words[1], words[2]) if len(words) > 2 else HOLE


def _cmake_path(words: list[str], variables: Variables) -> None:
    is_query = words[0] == "GET" and len(words) == 4
    variables[words[-1]] = _part_of_path(variables.get(words[1], HOLE), words[2]) if is_query else HOLE


def _math(words: list[str], variables: Variables) -> None:
    text = "".join(words[2:3]).replace(" ", "")
    variables[words[1]] = HOLE
    if re.fullmatch(r"\d{1,9}([+*]\d{1,9}){0,8}", text):
        variables[words[1]] = str(sum(math.prod(map(int, term.split("*"))) for term in text.split("+")))


def parse_arguments(prefix: str, keywords: Sequence[str], given: Sequence[str], variables: Variables) -> None:
    """`cmake_parse_arguments`, whose `keywords` are the lists of options, single values and multiple values."""
    options, singles, multiples = (items(group) for group in keywords)
    values: dict[str, list[str]] = {name: [] for name in (*options, *singles, *multiples, "UNPARSED_ARGUMENTS")}
    current = "UNPARSED_ARGUMENTS"
    for word in given:
        if word in options:
            values[word], current = ["TRUE"], "UNPARSED_ARGUMENTS"
        elif word in values:
            current = word
        else:
            values[current].append(word)
            current = "UNPARSED_ARGUMENTS" if current in singles else current
    variables.update({f"{prefix}_{name}": ";".join(value) for name, value in values.items()})


COMPUTATIONS: dict[str, Callable[[list[str], Variables], None]] = {
    "list": _list,
    "string": _string,
    "get_filename_component": _filename_component,
    "cmake_path": _cmake_path,
    "math": _math,
}
"""Each takes at least two words."""
