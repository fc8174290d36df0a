"""`$name` and every form of `${...}`."""

from typing import TYPE_CHECKING

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.shell import expansion
from rules.model.shell.patterns import glob_matches, is_glob
from rules.model.shell.variables import Variable
from rules.model.world.texts import DEFAULTED, MANY, UNKNOWN, UNSURE, Text, derived, joined
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import split_at

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

# The machine or the CI system sets these, so a default for one of them says nothing about its value.
_SET_BY_PLATFORM = regex(
    r"CI|HOME|USER|PATH|HOSTNAME|SECONDS|RANDOM|(CI|GITHUB|RUNNER|BUILDKITE|SLURM|OMPI|PMI|JENKINS|BASH)_\w+"
    r"|\w+_VISIBLE_DEVICES"
)
_MAX_MATCHED = 400


def expand(shell: "Shell", parameter: sh.Parameter) -> list[Text]:
    name = parameter.name
    if parameter.prefix == "!" and parameter.index is None:
        target = element(shell, name)
        if not target.data.isidentifier():
            return [derived(HOLE, [target])]
        name = target.data
    variable = shell.variable("@" if name in ("*", "#") or (name.isdigit() and name != "0") else name)
    selector = parameter.index.text if parameter.index else name
    if name == "#" or (parameter.prefix == "#" and selector in ("@", "*")):
        items = list(variable.items.values()) if variable else []
        return [derived(str(len(items)) if variable and not variable.is_open else HOLE, items)]
    if selector in ("@", "*"):
        texts = _modified(shell, parameter, _whole_list(variable, keys=parameter.prefix == "!"), is_list=True)
        return [joined(texts, shell.separators[:1])] if selector == "*" and parameter.quoted else texts
    if name.isdigit() and name != "0":
        key: str | None = str(int(name[:9]) - 1)
    else:
        key = key_of(shell, variable, parameter.index) if parameter.index else "0"
    found = _item(variable, key)
    if parameter.prefix == "#":
        text = joined(found) if found is not None else UNKNOWN
        return [text.reading(str(len(text.data)) if text.known else HOLE)]
    return _modified(shell, parameter, found, is_list=False) or [Text("")]


def key_of(shell: "Shell", variable: Variable | None, index: sh.Phrase) -> str | None:
    if variable and variable.associative:
        text = expansion.text_of(shell, index)
        return text.data if text.known else None
    number = expansion.calculate(shell, index).number
    if number is not None and number < 0 and variable:
        return None if variable.is_open else str(len(variable.items) + number)
    return None if number is None else str(number)


def element(shell: "Shell", reference: str) -> Text:
    """The value of `name` or `name[index]` inside arithmetic."""
    name, _, index = reference.removesuffix("]").partition("[")
    variable = shell.variable(name)
    if index.isidentifier() and not (variable and variable.associative):
        index = element(shell, index).data
    found = _item(variable, (index if index.isalnum() else None) if index else "0")
    return UNKNOWN if found is None else joined(found)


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


def _modified(shell: "Shell", parameter: sh.Parameter, found: list[Text] | None, *, is_list: bool) -> list[Text]:
    operator, operand = parameter.operator, parameter.operand
    if operand and operator[-1] in "-=+?":
        return _defaulted(shell, parameter, operand, found)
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
        pattern, replacement = expansion.pattern_of(shell, old), expansion.text_of(shell, new) if new else Text("")
        return [t.reading(_replaced(t.data, operator, pattern.data, replacement.data)) for t in texts]
    if operator[0] in "#%":
        pattern = expansion.pattern_of(shell, operand)
        return [t.reading(_trimmed(t.data, operator, pattern.data)) for t in texts]
    return [text.reading(HOLE) for text in texts]


def _defaulted(shell: "Shell", parameter: sh.Parameter, operand: sh.Phrase, found: list[Text] | None) -> list[Text]:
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
        if is_missing:
            return [Text("", marks=history | {UNSURE} if found is None else history)]
        if found and all(text.data == HOLE for text in found):
            return found
        return expansion.fields_of(shell, [operand]) if not parameter.quoted else [expansion.text_of(shell, operand)]
    if not is_missing:
        return found or []
    default = expansion.text_of(shell, operand).marked(history)
    if found is None:
        default = default.marked([DEFAULTED if default.data and not name.isdigit() else UNSURE])
    if how == "=":
        shell.assign(name, default)
        shell.note_assignment(name, operand.place, literal=True)
    return [default]


def _sliced(
    shell: "Shell", parameter: sh.Parameter, operand: sh.Phrase, texts: list[Text], is_list: bool
) -> list[Text]:
    offset, length = split_at(operand, ":")
    start = expansion.calculate(shell, offset).number
    count = expansion.calculate(shell, length).number if length else 2**62
    if start is None or count is None or (not is_list and not joined(texts).known):
        return [derived(HOLE, texts).marked([MANY] if is_list else [])]
    if not is_list:
        return [text.reading(text.data[start:][:count]) for text in texts]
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
    if HOLE in pattern or len(text) * len(replacement) > 100 * _MAX_MATCHED:
        return HOLE
    if operator in ("/#", "/%"):
        rest = _trimmed(text, operator[1] * 2, pattern)
        return text if rest == text and pattern else replacement + rest if operator == "/#" else rest + replacement
    if is_glob(pattern):
        return HOLE
    return text.replace(pattern, replacement, -1 if operator == "//" else 1) if pattern else text
