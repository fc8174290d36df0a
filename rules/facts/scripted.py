"""Whether a test runs when its file is run as a script."""

import ast
from collections.abc import Sequence

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.parts import parts_of
from rules.facts.suites import Test
from rules.model.machine import new_context
from rules.model.python.operations import Form, Operation
from rules.model.python.record import Exhausted, Trial
from rules.model.runners.pytest.verdicts import YES, Obstacle, Verdict
from rules.model.world.texts import Text
from rules.model.world.tree import Node
from rules.repo.project import Project

_STEPS = 150_000
_WORD = regex(r"(?<!def )(?<!class )\b\w+")
_NO_CODE = regex(r'(?s)""".*?"""|#[^\n]*')
_REFLECTS = frozenset({"globals", "locals", "vars", "dir", "getmembers", "eval", "exec", "modules", "__dict__"})
_MAY_BE_RUNNER = regex(r"(?i)\b(main|fire|run|\w*run_?\w*tests?\w*|\w*(runner|loader))$")
"""Any unknown call may look into `__main__` for tests. This is a hint at those that do."""


class Main(Struct, frozen=True):
    """What running a file sets going."""

    runners: list[Node]
    """The test commands that it starts."""
    tried: frozenset[str]
    """The tests that `unittest.main()` runs."""
    doubt: Place | None
    """Where it may find tests in a way that is not followed."""


def words_reached(project: Project, path: str) -> frozenset[str]:
    """Those that its top-level code uses, directly or through its own functions and classes."""
    parts = parts_of(project, path)
    pending = [part for part in parts if not part.is_definition]
    definitions = {name: part for part in parts if part.is_definition for name in part.binds}
    words: set[str] = set()
    while pending:
        new = set(_WORD.findall(_NO_CODE.sub("", pending.pop().text))) - words
        words |= new
        pending += (definitions[word] for word in new & definitions.keys())
    return frozenset(words)


def main_of(project: Project, path: str) -> Main:
    context = new_context(project, healthy=True, wanted=frozenset())
    play = context.play
    play.lists_operations, play.python_steps = True, _STEPS
    play.entered = lambda path: frozenset()
    root = play.spawn([Text("python"), Text(path)], Place.at(path, 1), context).node
    calls = (each for each in play.all_seen(Operation) if each.form in (Form.CALL, Form.METHOD))
    doubts = [each.place for each in calls if _MAY_BE_RUNNER.search(each.name)]
    doubts += [each.gap.place for each in play.all_seen(Exhausted)] + ([root.place] if root.opaque else [])
    runners = [node for node in play.all_seen(Node) if node is not root and node.name in ("pytest", "python")]
    tried = frozenset(trial.name for trial in play.all_seen(Trial) if trial.kind == "test")
    return Main(runners, tried, next(iter(doubts), None))


def by_script(test: Test, started: Sequence[Verdict]) -> Verdict:
    """`started` is what the test commands of its `Main` say."""
    project, path = test.project, test.path
    words = project.derived(words_reached, path)
    if test.names[-1] in words:
        return YES
    main = project.derived(main_of, path)
    guards = (
        part.node for part in parts_of(project, path) if isinstance(part.node, ast.If) and "__main__" in part.uses
    )
    guard = next((Place.at(path, node.lineno) for node in guards), None)
    if test.id in main.tried:
        return YES
    if nearest := max(started, key=lambda verdict: verdict.nearness, default=None):
        return nearest
    if (guard and main.doubt) or words & _REFLECTS or (len(test.names) > 1 and "getattr" in words):
        return Verdict(None, "the script may find its tests at run time", main.doubt or guard, is_likely=True)
    if {"unittest", "main"} <= words:
        reason = "`unittest.main()` runs only the methods of a `TestCase`"
    else:
        reason = "its `__main__` block never calls it" if guard else "the file has no `__main__` block to call it"
    return Verdict(False, f"the file is run as a script, and {reason}", guard, Obstacle.SCRIPT)
