"""`if`, `case`, `&&` and `||`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rules.core.marks import NO_MARKS
from rules.core.place import Place
from rules.model.shell import expansion, parameters
from rules.model.shell.patterns import glob_matches
from rules.model.shell.record import Arm, Branch
from rules.model.shell.state import State, meet
from rules.model.world.texts import DEFAULTED, PASSED, Status, Text, marks_of
from rules.model.world.tree import Node, Order
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

Action = Callable[[], None]
_MAX_GROUP_DEPTH = 30


def if_(shell: "Shell", node: sh.If) -> None:
    if not node.otherwise and _sets_default(shell, node.condition, "-z", node.then):
        return
    shell.test(node.condition)
    shell.drop(shell.state.status, "condition", node.condition.place)
    otherwise = node.otherwise or sh.Block(node.place, ())
    choice = _choice_made(shell, node.condition)
    fork(shell, node, node.condition.place, lambda: shell.run(node.then), lambda: shell.run(otherwise), choice)


def and_or(shell: "Shell", node: sh.AndOr) -> None:
    if _sets_default(shell, node.left, "-z" if node.operator == "&&" else "-n", node.right):
        return
    chain = [node]
    while isinstance(chain[-1].left, sh.AndOr):
        chain.append(chain[-1].left)
    shell.test(chain[-1].left)
    for link in reversed(chain):
        _link(shell, link, is_last=link is node)


def _link(shell: "Shell", link: sh.AndOr, *, is_last: bool) -> None:
    def right() -> None:
        (shell.run if is_last else shell.test)(link.right)

    if link.operator == "&&":
        if is_last:
            shell.drop(shell.state.status, "and-list", link.place)
        fork(shell, link, link.left.place, right, lambda: None, _choice_made(shell, link.left))
    else:
        shell.drop(shell.state.status, "or-true", link.right.place)
        status = shell.state.status
        if status.may_fail:
            shell.state.status = replace(
                status, fails_with=shell.traced(status.fails_with, "|| takes over", link.right.place)
            )
        fork(shell, link, link.left.place, lambda: None, right)


def case(shell: "Shell", node: sh.Case) -> None:
    _from_arm(shell, node, expansion.text_of(shell, node.word), 0)


def _from_arm(shell: "Shell", node: sh.Case, word: Text, start: int) -> None:
    for index, arm in enumerate(node.arms[start:], start):
        patterns = [expansion.pattern_of(shell, pattern) for pattern in arm.patterns]
        outcomes = [glob_matches(word.data, pattern.data) for pattern in patterns]
        marks = marks_of([word, *patterns])
        outcome = True if True in outcomes else None if None in outcomes else False
        if (shell.doubts(marks) or "nocasematch" in shell.state.options) and not any(
            pattern.data == "*" for pattern in patterns
        ):
            outcome = None
        if outcome is not False:
            shell.state.status = shell.verdict(outcome, marks, word.data, f"case {arm.patterns[0].text})")
            fork(
                shell,
                arm,
                node.word.place,
                lambda: _run_arms(shell, node, word, index),  # noqa: B023 - called at once
                lambda: _from_arm(shell, node, word, index + 1),  # noqa: B023
            )
            return
    shell.state.status = PASSED


def _run_arms(shell: "Shell", node: sh.Case, word: Text, start: int) -> None:
    for index, arm in enumerate(node.arms[start:], start):
        shell.run(arm.body)
        if arm.ending == ";;&" and node.arms[index + 1 :]:
            _from_arm(shell, node, word, index + 1)
        if arm.ending != ";&":
            break


def fork(
    shell: "Shell", syntax: object, place: Place, on_pass: Action, on_fail: Action, choice: str = "branch"
) -> None:
    """Follows whichever arms the current status allows, and merges them."""
    before, status = shell.state, shell.state.status
    if not before.alive:
        return
    is_open = status.may_pass and status.may_fail
    alternatives = shell.group(choice, place, Order.ALTERNATIVES)
    if is_open:
        shell.add(alternatives)
    ends: list[State] = []
    arms: list[Arm | None] = []
    sink, control, jump = before.sink, before.control, shell.last_jump
    for action, entry in ((on_pass, status.passed()), (on_fail, status.failed())):
        if not (entry.may_pass or entry.may_fail):
            arms.append(None)
            continue
        shell.state = before.copy() if is_open else before
        shell.state.status, shell.state.control = entry, control | entry.marks
        if is_open:
            alternatives.children.append(shell.group("arm", place))
            shell.state.sink = (*sink, alternatives.children[-1])
        traps = dict(shell.process.traps)
        arms.append(_follow(shell, action))
        ends.append(shell.state)
        if is_open and _has_exited(shell):
            shell.process.traps = traps  # what goes on never came by the ones that this arm has set
        if action is on_pass and not shell.state.alive and shell.last_jump and not shell.last_jump[2].may_pass:
            shell.drop(Status(fails_with=status.fails_with - status.passes_with), "expected-failure", place)
    if shell.recording:
        shell.record.branches.append(Branch(syntax, place, shell.symbol, status, (arms[0], arms[1])))
    alive = [end for end in ends if end.alive]
    gained = NO_MARKS.union(*(end.control for end in alive))
    shell.state = meet(ends, status.marks)
    # Where an arm left early, being here still depends on the condition.
    shell.state.control = gained if shell.last_jump is not jump else control
    if is_open and len(alive) == 1 and not _keeps_apart(alternatives, alive[0], sink):
        shell.state.sink = sink


def _follow(shell: "Shell", action: Action) -> Arm:
    first_run = len(shell.record.runs)
    action()
    runs = tuple(shell.record.runs[first_run:]) if shell.recording else ()
    if shell.state.alive or shell.last_jump is None:
        return Arm(runs, None, None, shell.state.status)
    return Arm(runs, *shell.last_jump)


def _has_exited(shell: "Shell") -> bool:
    return not shell.state.alive and (shell.last_jump is None or shell.last_jump[0] == "exit")


def _keeps_apart(alternatives: Node, survivor: State, sink: tuple[Node, ...]) -> bool:
    """Whether what follows belongs inside the surviving arm, because the arm that left ran something of its own."""
    left = [arm for arm in alternatives.children if arm not in survivor.sink]
    ran_something = any(node.argv for arm in left for node, _ in arm.walk())
    return (ran_something or len(survivor.sink) > len(sink) + 1) and len(sink) < _MAX_GROUP_DEPTH


def _test_words(condition: sh.Statement) -> list[sh.Phrase]:
    while isinstance(condition, sh.Block) and len(condition.items) == 1:
        condition = condition.items[0]
    if isinstance(condition, sh.Conditional):
        return list(condition.words)
    if isinstance(condition, sh.Simple) and condition.program in ("[", "test"):
        return [word for word in condition.words[1:] if isinstance(word, sh.Phrase) and word.text != "]"]
    return []


def _variable_in(word: sh.Phrase) -> str | None:
    return word.parts[0].name if len(word.parts) == 1 and isinstance(word.parts[0], sh.Parameter) else None


def _choice_made(shell: "Shell", condition: sh.Statement) -> str:
    """Names a test of a variable against a constant, so that `tidy` can see which branches exclude each other."""
    words = _test_words(condition)
    if len(words) == 3 and words[1].text in ("=", "==", "-eq") and (name := _variable_in(words[0])):
        constant = words[2].text.strip("\"'")
        if constant.replace("-", "").replace("_", "").isalnum() and not shell.loops:
            return f"{name}={constant}"
    return "branch"


def _sets_default(shell: "Shell", condition: sh.Statement, flag: str, arm: sh.Statement) -> bool:
    """Reads `if [ -z "$X" ]; then X=value; fi` and `[ -n "$X" ] || X=value` as `${X:=value}`."""
    words = _test_words(condition)
    statement = arm.items[0] if isinstance(arm, sh.Block) and len(arm.items) == 1 else arm
    if len(words) != 2 or words[0].text != flag or not isinstance(statement, sh.Simple):
        return False
    tested = words[1].parts[0] if len(words[1].parts) == 1 else None
    if not isinstance(tested, sh.Parameter) or tested.index:
        return False
    name, written = tested.name, (*statement.assignments, *statement.words)
    if tested.prefix == "!":
        is_set = statement.program == "export" and any(
            part.name == name for part in sh.walk(statement) if isinstance(part, sh.Parameter)
        )
        name = parameters.element(shell, name).data
    else:
        is_set = any(isinstance(item, sh.Assign) and item.name == name for item in written)
    if not is_set or not name.isidentifier() or shell.variable(name):
        return False
    shell.run(statement)
    if variable := shell.variable(name):
        shell.assign(name, variable.text.marked([DEFAULTED]))
    return True
