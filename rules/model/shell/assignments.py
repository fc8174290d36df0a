"""`name=value`, arrays, and `local`, `export` and `declare`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.values import HOLE
from rules.model.shell import expansion, parameters
from rules.model.shell.variables import Variable, decided_by
from rules.model.world.texts import MANY, UNKNOWN, Text, derived, joined
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import split_at

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell


def arguments(words: Sequence[Text] | None) -> Variable | None:
    return None if words is None else Variable({str(index): word for index, word in enumerate(words)}, is_array=True)


def assign(shell: "Shell", node: sh.Assign, *, export: bool = False, fresh: Variable | None = None) -> None:
    """`fresh` takes the variable's place once the value, which may read the old one, is worked out."""
    parts = node.value.parts
    old = fresh or shell.variable(node.name)
    if len(parts) == 1 and isinstance(parts[0], sh.ArrayLiteral):
        shell.state.variables[node.name] = _array(shell, parts[0], old, node)
    else:
        text = expansion.text_of(shell, node.value).through(node.place)
        if any(isinstance(part, sh.Parameter) and part.name in ("?", "PIPESTATUS") for part in sh.walk(node.value)):
            shell.drop(replace(shell.state.status, fails_with=text.marks), "unread-status", node.place)
        key = parameters.key_of(shell, old, node.index) if node.index else "0"
        if node.appends:
            text = joined([old.items.get(key or HOLE, Text("")) if old else UNKNOWN, text])
        if fresh:
            shell.state.variables[node.name] = fresh
        if key is None:
            text, key = derived(HOLE, [text, *(old.items.values() if old else ())]).marked([MANY]), HOLE
        if text.known and not export:
            causes = text.marks | shell.state.control
            text = text.marked(shell.traced(causes, f"{node.name} becomes {text.data[:40] or 'empty'}") - causes)
        shell.assign(node.name, text, key)
    if export:
        shell.state.variables[node.name] = replace(shell.state.variables[node.name], exported=True)
    shell.note_assignment(node.name, node.place, literal=shell.recording and _is_written_out(node.value))


def _is_written_out(value: sh.Phrase) -> bool:
    return not any(
        isinstance(part, sh.Substitution | sh.Arithmetic)
        or (isinstance(part, sh.Parameter) and part.operator not in (":-", "-", ":=", "="))
        for part in sh.walk(value)
    )


def _array(shell: "Shell", literal: sh.ArrayLiteral, old: Variable | None, node: sh.Assign) -> Variable:
    items = dict(old.items) if old and node.appends else {}
    for word in literal.items:
        key, value = split_at(word, "]=") if word.text.startswith("[") else (word, None)
        if value is not None:
            items[expansion.text_of(shell, key).data[1:]] = decided_by(
                expansion.text_of(shell, value), shell.state.control
            )
        else:
            for field in expansion.fields_of(shell, [word]):
                items[str(len(items))] = decided_by(field.through(word.place), shell.state.control)
    array = Variable(items, is_array=True, associative=bool(old and old.associative))
    return array if len(items) <= expansion.MAX_FIELDS else array.blurred()


def declare(shell: "Shell", node: sh.Simple) -> None:
    flags = "".join(word.text for word in node.words if isinstance(word, sh.Phrase) and word.text.startswith("-"))
    if set(flags) & set("fFp"):
        return
    if "n" in flags and node.program != "export":
        shell.lose_track("a variable stands for another")
    exports = "x" in flags or (node.program == "export" and "n" not in flags)
    is_local = bool(shell.frames) and node.program not in ("export", "readonly") and "g" not in flags
    for word in node.words[1:]:
        if isinstance(word, sh.Assign):
            assign(shell, word, export=exports, fresh=_declared(shell, word.name, flags, is_local))
            if "n" in flags:
                shell.state.variables[word.name] = Variable(is_array=True).blurred()
            continue
        for field in expansion.fields_of(shell, [word]):
            name, equals, value = field.data.partition("=")
            if name.isidentifier():
                if fresh := _declared(shell, name, flags, is_local):
                    shell.state.variables[name] = fresh
                if equals:
                    shell.assign(name, field.reading(value))
                if exports and (known := shell.state.variables.get(name)):
                    shell.state.variables[name] = replace(known, exported=True)


def _declared(shell: "Shell", name: str, flags: str, is_local: bool) -> Variable | None:
    """The empty variable that the declaration creates, if it creates one."""
    old = shell.state.variables.get(name)
    is_array = "a" in flags.lower()
    if is_local and name not in shell.frames[-1].shadowed:
        shell.frames[-1].shadowed[name] = old
    elif old or not is_array:
        return None
    return Variable({}, bool(old and old.exported), is_array, "A" in flags)
