"""`name=value`, arrays, and `local`, `export` and `declare`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.marks import NO_MARKS
from rules.core.values import HOLE
from rules.model.shell import expansion, parameters
from rules.model.shell.record import ExportedFunction
from rules.model.shell.variables import Variable, decided_by
from rules.model.world.texts import MANY, PASSED, UNKNOWN, Status, Text, derived, joined
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import split_at

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell


def arguments(words: Sequence[Text] | None) -> Variable | None:
    return None if words is None else Variable({str(index): word for index, word in enumerate(words)}, is_array=True)


def assign(shell: "Shell", node: sh.Assign, *, export: bool = False, fresh: Variable | None = None) -> None:
    """`fresh` takes the variable's place once the value, which may read the old one, is worked out."""
    parts, name = node.value.parts, node.name if fresh else shell.resolved(node.name)
    old = fresh or shell.variable(name)
    if len(parts) == 1 and isinstance(parts[0], sh.ArrayLiteral):
        shell.state.variables[name] = _array(shell, parts[0], old, node)
    else:
        _assign_text(shell, name, node, old, fresh)
    if export:
        shell.state.variables[name] = replace(shell.state.variables[name], exported=True)
    shell.note_assignment(name, node.place, literal=shell.recording and _is_written_out(node.value))


def _assign_text(shell: "Shell", name: str, node: sh.Assign, old: Variable | None, fresh: Variable | None) -> None:
    is_integer = old is not None and "i" in old.attributes
    text = (expansion.calculate if is_integer else expansion.text_of)(shell, node.value).through(node.place)
    if any(isinstance(part, sh.Parameter) and part.name in ("?", "PIPESTATUS") for part in sh.walk(node.value)):
        shell.drop(replace(shell.state.status, fails_with=text.marks), "unread-status", node.place)
    key = parameters.key_of(shell, old, node.index) if node.index else "0"
    if node.appends:
        start = old.items.get(key or HOLE, Text("")) if old else UNKNOWN
        total = HOLE if text.number is None or not start.known else str(text.number + (start.number or 0))
        text = derived(total, [start, text]) if is_integer else joined([start, text])
    if fresh:
        shell.state.variables[name] = fresh
    if key is None:
        text, key = derived(HOLE, [text, *(old.items.values() if old else ())]).marked([MANY]), HOLE
    if text.known:
        causes = text.marks | shell.state.control
        text = text.marked(shell.traced(causes, f"{name} becomes {text.data[:40] or 'empty'}") - causes)
    shell.assign(name, text, key)


def _is_written_out(value: sh.Phrase) -> bool:
    return not any(
        isinstance(part, sh.Substitution | sh.Arithmetic)
        or (isinstance(part, sh.Parameter) and part.operator not in (":-", "-", ":=", "="))
        for part in sh.walk(value)
    )


def _array(shell: "Shell", literal: sh.ArrayLiteral, old: Variable | None, node: sh.Assign) -> Variable:
    items, index = (dict(old.items), old.next_index) if old and node.appends else ({}, 0)
    control, strikes = shell.state.control, shell.play.strikes
    for word in literal.items:
        key, value = split_at(word, "]=") if word.text.startswith("[") else (word, None)
        if value is not None:
            spelled = expansion.text_of(shell, key).data[1:]
            items[spelled] = decided_by(expansion.text_of(shell, value), control)
            index = int(spelled[:18]) + 1 if spelled.isdecimal() else index
        else:
            for field in expansion.fields_of(shell, [word]):
                items[str(index)], index = decided_by(field.through(word.place), control), index + 1
    silence = shell.last_silence if shell.play.strikes > strikes else NO_MARKS
    array = Variable(is_array=True, associative=bool(old and old.associative), silence=silence).having(items)
    return array if len(items) <= expansion.MAX_FIELDS else array.blurred()


def declare(shell: "Shell", node: sh.Simple) -> Status:
    flags = "".join(word.text for word in node.words if isinstance(word, sh.Phrase) and word.text.startswith("-"))
    if set(flags) & set("fF"):
        return _functions(shell, node)
    if "p" in flags:
        shell.emit((UNKNOWN.marked([MANY]),))
        return Status()
    unexports = node.program == "export" and "n" in flags
    exports = "x" in flags or (node.program == "export" and not unexports)
    is_local = bool(shell.frames) and node.program not in ("export", "readonly") and "g" not in flags
    attributes = "" if node.program == "export" else "".join(letter for letter in "ilu" if letter in flags)
    for word in node.words[1:]:
        if isinstance(word, sh.Assign):
            assign(shell, word, export=exports, fresh=_declared(shell, word.name, flags, attributes, is_local))
            if "n" in flags and not unexports:
                _refer(shell, word.name)
            continue
        for field in expansion.fields_of(shell, [word]):
            name, equals, value = field.data.partition("=")
            if name.isidentifier():
                if fresh := _declared(shell, name, flags, attributes, is_local):
                    shell.state.variables[name] = fresh
                if equals:
                    shell.assign(name, field.reading(value))
                if (exports or unexports) and (known := shell.state.variables.get(name)):
                    shell.state.variables[name] = replace(known, exported=exports)
    return PASSED


def _functions(shell: "Shell", node: sh.Simple) -> Status:
    """`export -f` and `declare -F`."""
    words = expansion.fields_of(shell, [word for word in node.words[1:] if isinstance(word, sh.Phrase)])
    names, functions = [word.data for word in words if not word.data.startswith("-")], shell.record.functions
    for name in filter(functions.__contains__, names if node.program == "export" else ()):
        text = Text("()", marks=frozenset([ExportedFunction(name, functions[name])]))
        shell.state.variables[f"BASH_FUNC_{name}%%"] = Variable({"0": text}, exported=True)
    if node.program != "export":
        shell.emit((UNKNOWN.marked([MANY]),))
    return PASSED if all(name in functions for name in names) else Status()  # a file that was not read may define it


def _refer(shell: "Shell", name: str) -> None:
    own = shell.state.variables[name]
    target = shell.resolved(own.text.data)
    if target.isidentifier() and target != name:
        shell.state.variables[name] = Variable({"0": own.text.reading(target)}, attributes="n")
    else:
        shell.lose_track("a variable stands for another, which is unknown")
        shell.state.variables[name] = Variable(is_array=True).blurred()


def _declared(shell: "Shell", name: str, flags: str, attributes: str, is_local: bool) -> Variable | None:
    """The empty variable that the declaration creates, if it creates one."""
    old = shell.state.variables.get(name)
    is_array = "a" in flags.lower()
    if is_local and name not in shell.frames[-1].shadowed:
        shell.frames[-1].shadowed[name] = old
    elif old and (attributes or ("n" in old.attributes and "n" in flags)):
        return replace(old, attributes=attributes)
    elif old or not (is_array or attributes):
        return None
    return Variable({}, bool(old and old.exported), is_array, "A" in flags, attributes)
