"""`$name` and every form of `${...}`."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.marks import Mark
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.shell.patterns import glob_expression, glob_matches, is_glob
from rules.model.shell.variables import Variable
from rules.model.world.texts import DEFAULTED, MANY, UNKNOWN, UNSURE, Text, derived, joined
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import split_at

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

# The machine or the CI system sets these, so a default for one of them says nothing about its value.
_SET_BY_PLATFORM = regex(
    r"CI|HOME|USER|PATH|HOSTNAME|SECONDS|RANDOM|(GITHUB|RUNNER|BUILDKITE|SLURM|OMPI|PMI|JENKINS|BASH)_\w+"
    r"|CI_(BUILDS?|COMMIT|DEFAULT|ENVIRONMENT|JOB|MERGE_REQUEST|NODE|PIPELINE|PROJECT|REGISTRY|RUNNER|SERVER)(_\w+)?"
    r"|\w+_VISIBLE_DEVICES"
)
_MAX_MATCHED = 400
AS_IT_IS = Mark()
"""It is one field, and is not split again."""


def expand(shell: "Shell", parameter: sh.Parameter, splits: bool) -> list[Text]:
    """`splits` says that the word is being turned into arguments."""
    name = parameter.name
    if parameter.prefix == "!" and parameter.index is None:
        (target,) = expand(shell, sh.Parameter(name, quoted=True), splits=False)[:1] or [UNKNOWN]
        named = re.fullmatch(r"(\w+)(?:\[([@*]|\w+)\])?", target.data, re.ASCII)
        if not named or parameter.operator in ("*", "@") or name in ("@", "*"):
            return [derived(HOLE, [target])]
        index = sh.Phrase((sh.Literal(named[2], quoted=False),), named[2], shell.place) if named[2] else None
        return expand(shell, replace(parameter, name=named[1], prefix="", index=index), splits)
    variable = shell.variable("@" if name in ("*", "#") or (name.isdigit() and name != "0") else name)
    selector = parameter.index.text if parameter.index else name
    if name == "#" or (parameter.prefix == "#" and selector in ("@", "*")):
        items = list(variable.items.values()) if variable else []
        return [
            derived(str(len(items)) if variable and not variable.is_open else HOLE, items).marked(
                variable.silence if variable else ()
            )
        ]
    if selector in ("@", "*"):
        texts = _modified(shell, parameter, _whole_list(variable, keys=parameter.prefix == "!"), splits, is_list=True)
        return [joined(texts, shell.separators[:1])] if selector == "*" and parameter.quoted else texts
    if name.isdigit() and name != "0":
        key: str | None = str(int(name[:9]) - 1)
    else:
        key = key_of(shell, variable, parameter.index) if parameter.index else "0"
    found = _item(variable, key)
    if parameter.prefix == "#":
        text = joined(found) if found is not None else UNKNOWN
        return [text.reading(str(len(text.data)) if text.known else HOLE)]
    if found == [] and "nounset" in shell.state.options and parameter.operator[-1:] not in tuple("-=+?"):
        shell.abort()
    return _modified(shell, parameter, found, splits, is_list=False) or [Text("")]


def key_of(shell: "Shell", variable: Variable | None, index: sh.Phrase) -> str | None:
    if variable and variable.associative:
        text = shell.text_of(index)
        return text.data if text.known else None
    number = shell.calculate(index).number
    if number is not None and number < 0 and variable:
        return None if variable.is_open else str(variable.next_index + number)
    return None if number is None else str(number)


def element(shell: "Shell", reference: str) -> Text:
    """The value of `name` or `name[index]` inside arithmetic."""
    found = _item(shell.variable(reference.partition("[")[0]), key_in(shell, reference))
    return UNKNOWN if found is None else joined(found)


def key_in(shell: "Shell", reference: str) -> str | None:
    name, _, index = reference.removesuffix("]").partition("[")
    written = sh.Phrase((sh.Literal(index, quoted=True),), index, shell.place)
    return key_of(shell, shell.variable(name), written) if index else "0"


def _item(variable: Variable | None, key: str | None) -> list[Text] | None:
    """Empty for one that is unset; None for one that only the script's caller could have set."""
    if variable is None:
        return None
    found = variable.items.get(key or HOLE)
    if key is not None and found is not None and not (variable.is_array and MANY in found.marks):
        return [found]
    if key is None or variable.is_open:
        unknown = derived(HOLE, variable.items.values())
        return [Text(HOLE, unknown.origins, unknown.marks - {MANY})]
    return []


def _whole_list(variable: Variable | None, *, keys: bool) -> list[Text] | None:
    if variable is None:
        return None
    if keys:
        return [item.reading(HOLE if MANY in item.marks else key) for key, item in variable.items.items()]
    return list(variable.items.values())


def _modified(
    shell: "Shell", parameter: sh.Parameter, found: list[Text] | None, splits: bool, *, is_list: bool
) -> list[Text]:
    operator, operand = parameter.operator, parameter.operand
    if operand and operator[-1] in "-=+?":
        return _defaulted(shell, parameter, operand, found, splits, is_list)
    texts = found if found is not None else [UNKNOWN.marked([MANY] if is_list else [])]
    if operand is None:
        return texts
    if operator == ":":
        return _sliced(shell, parameter, operand, texts, is_list)
    if operator[0] in "^,":
        change = str.upper if operator[0] == "^" else str.lower
        length = None if len(operator) == 2 else 1
        return [t.reading(change(t.data[:length]) + (t.data[1:] if length else "")) for t in texts]
    if operator[0] == "/":
        old, new = split_at(operand, "/")
        pattern, replacement = shell.pattern_of(old), shell.text_of(new) if new else Text("")
        return [t.reading(_replaced(t.data, operator, pattern.data, replacement.data)) for t in texts]
    if operator[0] in "#%":
        pattern = shell.pattern_of(operand)
        return [t.reading(_trimmed(t.data, operator, pattern.data)) for t in texts]
    return [text.reading(HOLE) for text in texts]


def _defaulted(
    shell: "Shell", parameter: sh.Parameter, operand: sh.Phrase, found: list[Text] | None, splits: bool, is_list: bool
) -> list[Text]:
    how, name = parameter.operator[-1], parameter.name
    if found is None and (how == "?" or _SET_BY_PLATFORM.fullmatch(name)):
        return [UNKNOWN]
    is_missing = not found or (parameter.operator[0] == ":" and not any(text.data for text in found))
    history = derived("", found or ()).marks
    if how == "?":
        if is_missing and not history & {DEFAULTED, UNSURE}:
            shell.abort()
        return found or []
    if how == "+":
        if is_missing and is_list and found is not None:
            return []
        if is_missing:
            return [Text("", marks=history | {UNSURE} if found is None else history)]
        if found and all(text.data == HOLE for text in found):
            return found
        return _operand(shell, parameter, operand, splits)
    if not is_missing:
        return found or []
    defaults = [text.marked(history) for text in _operand(shell, parameter, operand, splits and how == "-")]
    if found is None:
        defaults = [text.marked([DEFAULTED if text.data and not name.isdigit() else UNSURE]) for text in defaults]
    defaults = [text.marked(shell.traced(history, f"{name} falls back to {text.data[:40]}")) for text in defaults]
    if how == "=":
        shell.assign(name, defaults[0])
        shell.note_assignment(name, operand.place, literal=True)
    return defaults


def _operand(shell: "Shell", parameter: sh.Parameter, operand: sh.Phrase, splits: bool) -> list[Text]:
    """Quotes inside the braces count, as in `${flags[@]+"${flags[@]}"}`."""
    has_quotes = any(getattr(part, "quoted", False) for part in operand.parts)
    if splits and has_quotes and (not parameter.quoted or "@" in operand.text):
        return [field.marked([AS_IT_IS]) for field in shell.fields_of([operand])]
    return [shell.text_of(operand)]


def _sliced(
    shell: "Shell", parameter: sh.Parameter, operand: sh.Phrase, texts: list[Text], is_list: bool
) -> list[Text]:
    offset, length = split_at(operand, ":")
    start = shell.calculate(offset).number
    count = shell.calculate(length).number if length else 2**62
    if start is None or count is None or (not is_list and not joined(texts).known):
        return [derived(HOLE, texts).marked([MANY] if is_list else [])]
    if not is_list:
        return [text.reading(text.data[start:][:count] if start >= -len(text.data) else "") for text in texts]
    start -= parameter.name in ("@", "*") and start > 0
    return [text for text in texts[:start] if MANY in text.marks] + texts[start:][:count]


def _trimmed(text: str, operator: str, pattern: str) -> str:
    if len(text) > _MAX_MATCHED or HOLE in pattern or glob_matches("", pattern) is None:
        return HOLE
    from_start, longest = operator[0] == "#", len(operator) == 2
    if HOLE in text and pattern not in ("*/", "/*", ".*"):
        return HOLE
    for size in range(len(text), -1, -1) if longest else range(len(text) + 1):
        cut = size if from_start else len(text) - size
        removed, kept = (text[:cut], text[cut:]) if from_start else (text[cut:], text[:cut])
        if glob_matches(removed.replace(HOLE, "_"), pattern):
            return kept
    return text


def _replaced(text: str, operator: str, pattern: str, replacement: str) -> str:
    if HOLE in pattern or "&" in replacement or len(text) * len(replacement) > 100 * _MAX_MATCHED:
        return HOLE
    if operator in ("/#", "/%"):
        rest = _trimmed(text, operator[1] * 2, pattern)
        return text if rest == text and pattern else replacement + rest if operator == "/#" else rest + replacement
    if is_glob(pattern):
        expression = glob_expression(pattern, text)
        if expression is None or expression.fullmatch(""):
            return HOLE
        return expression.sub(lambda _: replacement, text, count=int(operator == "/"))
    return text.replace(pattern, replacement, -1 if operator == "//" else 1) if pattern else text
