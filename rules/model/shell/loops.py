"""Loops. Those whose rounds are known are unrolled; the others become a group that runs an unknown number of times."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.model.shell import deadlines, expansion
from rules.model.shell.record import Loop
from rules.model.shell.state import Jumps, meet
from rules.model.shell.text_tools import sequence
from rules.model.shell.variables import Variable
from rules.model.world.texts import MANY, PASSED, UNKNOWN, Text, derived
from rules.model.world.tree import Node
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

MAX_COUNTED_ROUNDS = 24
"""A loop over more numbers than this is followed once, and multiplied."""
MAX_LISTED_ROUNDS = 400
MAX_WHILE_ROUNDS = 130
_STEPS_OF_LIST = 10_000
_STEPS_OF_SWEEP = 600
_STEPPED = regex(r"([A-Za-z_]\w*)\s*(?:\+\+|--|[-+*/|]?=(?!=))|(?:\+\+|--)\s*([A-Za-z_]\w*)")


def for_(shell: "Shell", node: sh.For) -> None:
    first_run, jumps = len(shell.record.runs), Jumps(shell.context.play.fuel)
    items: list[Text] | None = None
    if (count := _long_count(shell, node)) is None:
        arguments = shell.variable("@")
        listed = list(arguments.items.values()) if arguments else [UNKNOWN.marked([MANY])]
        items = listed if node.words is None else expansion.fields_of(shell, node.words)
    shell.state.status = PASSED
    if items is None or len(items) > MAX_LISTED_ROUNDS:
        _any_item(shell, node, jumps, derived(HOLE, items or ()), count or Value(len(items or ()), (node.place,)))
    else:
        _each_item(shell, node, jumps, items)
    shell.state = meet([shell.state, *jumps.breaks])
    known = tuple(item.word for item in items) if items and not any(MANY in item.marks for item in items) else None
    names = (part.name for word in node.words or () for part in sh.walk(word) if isinstance(part, sh.Parameter))
    _note(shell, node.place, known, tuple(names), first_run)


def _each_item(shell: "Shell", node: sh.For, jumps: Jumps, items: list[Text]) -> None:
    decisions = len(shell.decisions)
    for index, item in enumerate(items):
        if not shell.state.alive:
            break
        if len(items) > index + 1 and _has_cost_too_much(shell, jumps):
            rest = derived(HOLE, items[index:])
            are_alike = index and len(shell.decisions) == decisions and MANY not in rest.marks
            _any_item(shell, node, jumps, rest, Value(len(items) - index, rest.origins) if are_alike else None)
            break
        if MANY in item.marks:
            _any_item(shell, node, jumps, item.reading(item.data.replace("*", HOLE)), None)
        else:
            shell.assign(node.name, item)
            _round(shell, node.body, jumps, merged(item.origins[:1], [node.place], item.origins[1:]))


def _has_cost_too_much(shell: "Shell", own: Jumps) -> bool:
    """A sweep over many parameters has too many rounds to follow one by one."""
    fuel = shell.context.play.fuel
    return own.fuel - fuel > _STEPS_OF_LIST or (len(shell.loops) > 1 and shell.loops[0].fuel - fuel > _STEPS_OF_SWEEP)


def _long_count(shell: "Shell", node: sh.For) -> Value[int] | None:
    """The length of `{1..1000}` or `$(seq 1000)`, without listing it."""
    if not node.words or len(node.words) != 1:
        return None
    word = node.words[0]
    numbers, origins = expansion.numbers_in(word.text), (word.place,)
    part = word.parts[0] if len(word.parts) == 1 else None
    if isinstance(part, sh.Substitution) and isinstance(part.body, sh.Block) and len(part.body.items) == 1:
        command = part.body.items[0]
        if isinstance(command, sh.Simple) and command.program == "seq":
            bounds = expansion.fields_of(shell, [w for w in command.words[1:] if isinstance(w, sh.Phrase)])
            return _if_long(sequence(bounds), merged(derived("", reversed(bounds)).origins, origins))
    return _if_long(numbers, origins)


def _if_long(numbers: range | None, origins: tuple[Place, ...]) -> Value[int] | None:
    return Value(len(numbers), origins) if numbers and len(numbers) > MAX_COUNTED_ROUNDS else None


def _any_item(shell: "Shell", node: sh.For, jumps: Jumps, item: Text, times: Value[int] | None) -> None:
    def one_round() -> None:
        shell.assign(node.name, item)
        _round(shell, node.body, jumps, (node.place,))

    _repeat(shell, node, one_round, times, jumps)


def _round(shell: "Shell", body: sh.Statement, jumps: Jumps, reasons: tuple[Place, ...]) -> None:
    with shell.having(loops=[*shell.loops, jumps], reasons=merged(reasons, shell.reasons)):
        shell.run(body)
    shell.state = meet([shell.state, *jumps.continues])
    jumps.continues.clear()


def _repeat(
    shell: "Shell", node: sh.For | sh.While, one_round: Callable[[], None], times: Value[int] | None, jumps: Jumps
) -> None:
    """Follows one round that stands for all, in which whatever the loop assigns is unknown."""
    sink, entry = shell.state.sink, shell.state.copy()
    for name in _assigned(node):
        shell.state.variables[name] = shell.state.variables.get(name, Variable()).blurred()
    group = shell.group("loop", node.place)
    group.times, group.reasons = times, shell.reasons
    shell.add(group)
    shell.state.sink, first_run = (*sink, group), len(shell.record.runs)
    one_round()
    if not shell.state.alive:
        group.times = Value(1)
    elif any(run.node and not run.only_looks_on for run in shell.record.runs[first_run:]):
        # The next round may overwrite the status or the variable that holds this round's failure.
        with shell.having(rehearsing=True):
            one_round()
    for state in (shell.state, *jumps.breaks):
        state.sink = sink
        for name, before in entry.variables.items():  # a function, or a redirection, may change it in each round
            if (
                (after := state.variables.get(name, before)) is not before
                and name not in _assigned(node)
                and _grew(before, after)
            ):
                state.variables[name] = after.blurred()
    if times is None:
        shell.state = meet([shell.state, entry])


def _grew(before: Variable, after: Variable) -> bool:
    return [item.data for item in before.items.values()] != [item.data for item in after.items.values()]


@lru_cache(maxsize=512)
def _assigned(loop: sh.Statement) -> frozenset[str]:
    names = set()
    for node in sh.walk(loop):
        if isinstance(node, sh.Assign):
            names.add(node.name)
        elif isinstance(node, sh.Calculate | sh.Arithmetic):
            names |= {before or after for before, after in _STEPPED.findall(node.expression.text)}
        elif isinstance(node, sh.Simple) and node.program == "shift":
            names.add("@")
        elif isinstance(node, sh.Simple) and node.program == "let":
            words = " ".join(word.text for word in node.words if isinstance(word, sh.Phrase))
            names |= {before or after for before, after in _STEPPED.findall(words)}
    return frozenset(names)


def while_(shell: "Shell", node: sh.While) -> None:
    first_run, jumps = len(shell.record.runs), Jumps(shell.context.play.fuel)
    reads = any(isinstance(part, sh.Simple) and part.program == "read" for part in sh.walk(node.condition))
    lines, around = shell.state.stdin if reads else None, shell.state.sink[-1]
    shell.state.status = PASSED

    def one_round() -> None:
        _while_round(shell, node, jumps, reads)

    if (reads and (lines is None or any(line.data == HOLE for line in lines))) or not _unroll(
        shell, node, jumps, reads
    ):
        lines = None
        _repeat(shell, node, one_round, _rounds_counted(shell, node), jumps)
        if shell.play.timed and not (reads or shell.rehearsing) and (wait := deadlines.wait_of(shell, node)):
            around.children.append(wait)
        if not jumps.breaks and shell.state.alive:  # its condition never fails, so only an exit or a return ends it
            shell.state.alive = False
    shell.state = meet([*jumps.breaks, shell.state])
    _note(shell, node.place, None if lines is None else tuple(line.word for line in lines), (), first_run)


def _unroll(shell: "Shell", node: sh.While, jumps: Jumps, reads: bool) -> bool:
    """Follows round after round until the loop ends. If it does not end, leaves no trace and returns False."""
    if node in shell.endless or ((counted := _rounds_counted(shell, node)) and counted.data > MAX_COUNTED_ROUNDS):
        return False
    entry, record = shell.state.copy(), shell.record
    logs: list[list[Any]] = [record.runs, record.assignments, record.calculations, record.loops, record.branches]
    logs += [entry.sink[-1].children, shell.process.exits, jumps.breaks, shell.jobs.running, shell.play.seen]
    logs += [frame.returns for frame in shell.frames[-1:]]
    lengths = [len(log) for log in logs]
    earlier: list[str] = []
    for _ in range(MAX_LISTED_ROUNDS if reads else MAX_WHILE_ROUNDS):
        first = len(shell.decisions)
        _while_round(shell, node, jumps, reads)
        if not shell.state.alive:
            return True
        if (not reads and shell.decisions[first:] == earlier) or jumps.fuel - shell.context.play.fuel > _STEPS_OF_LIST:
            break
        earlier = shell.decisions[first:]
    for log, length in zip(logs, lengths, strict=True):
        del log[length:]
    shell.state = entry
    shell.endless.add(node)
    return False


def _while_round(shell: "Shell", node: sh.While, jumps: Jumps, reads: bool) -> None:
    last_status = shell.state.status
    entry = shell.state.stdin[0].origins if reads and shell.state.stdin else _bound_origins(shell, node)
    reasons = merged(entry[:1], [node.place], entry[1:])
    with shell.having(reasons=merged(reasons, shell.reasons)):
        shell.test(node.condition)
    state = shell.state
    if not state.alive:
        return
    shell.drop(state.status, "loop-condition", node.place)
    status = state.status.negated() if node.until else state.status
    if status.may_fail:
        jumps.breaks.append(ended := state.copy())
        ended.status, ended.control = last_status, state.control | status.fails_with
    state.alive, state.control = status.may_pass, state.control | status.passes_with
    _round(shell, node.body, jumps, reasons)
    if node.step:
        status = shell.state.status
        shell.test(node.step)
        shell.state.status = status


def _bound_origins(shell: "Shell", node: sh.While) -> tuple[Place, ...]:
    """Where the numbers in the condition were written, the bound before the counter."""
    texts = (part.text for part in sh.walk(node.condition) if isinstance(part, sh.Phrase))
    found = (shell.variable(name) for name in reversed(re.findall(r"[A-Za-z_]\w*", " ".join(texts))))
    return merged(*(variable.text.origins[:1] for variable in found if variable))


def _rounds_counted(shell: "Shell", node: sh.While) -> Value[int] | None:
    """The rounds of `for ((i = 0; i < n; i++))`."""
    if not isinstance(node.step, sh.Calculate) or not isinstance(node.condition, sh.Calculate):
        return None
    test = re.fullmatch(r"\s*\$?(\w+)\s*<(=?)\s*\$?\{?(\w+)\}?\s*", node.condition.expression.text)
    if not test or node.step.expression.text.replace(" ", "") not in (f"{test[1]}++", f"++{test[1]}", f"{test[1]}+=1"):
        return None
    start, end = (found.text if (found := shell.variable(name)) else Text(name) for name in (test[1], test[3]))
    if start.number is None or end.number is None or test[1] in _assigned(node.body):
        return None
    return Value(max(0, end.number - start.number + len(test[2])), merged(end.origins, [node.place]))


def _note(
    shell: "Shell", place: Place, items: tuple[Value[str], ...] | None, sources: tuple[str, ...], first_run: int
) -> None:
    if shell.recording:
        nodes: tuple[Node, ...] = tuple(run.node for run in shell.record.runs[first_run:] if run.node)
        shell.record.loops.append(Loop(place, shell.symbol, items, sources, nodes))
