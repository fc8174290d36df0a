"""Which tests run when their file is run as a script."""

import ast
import re
from collections.abc import Hashable

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.python.module import Module, last_name, load
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.legacy.suites.selection import YES, Answer, Obstacle, Selection
from rules.legacy.suites.targets import targets_of
from rules.model.world.tree import Word
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS

_REFLECTION = frozenset({"globals", "locals", "vars", "dir", "getmembers", "eval", "exec", "modules", "__file__"})
_RUNNER = regex(r"main|run_?(all_?)?tests?\w*|\w*Runner|\w*Loader|Fire", re.I)


class Script(Struct, frozen=True):
    """What running a file sets going."""

    reached: frozenset[str]
    """The names that its top-level code uses, directly or through its own functions and classes."""
    runners: frozenset[str]
    """The qualified names of the test runners that it calls, such as `unittest.main`."""
    reflects: bool
    """It may find its tests without naming them."""
    main: Place | None
    """Its `if __name__ == "__main__":`."""


def script_of(project: Project, path: str) -> Script | None:
    module = load(project, path)
    if module is None:
        return None
    source = module.source
    definitions = {node.name: node for node in source.tree.body if isinstance(node, (*FUNCTIONS, ast.ClassDef))}
    pending: list[ast.AST] = [node for node in source.tree.body if not isinstance(node, (*FUNCTIONS, ast.ClassDef))]
    guard = next(
        (node for node in pending if isinstance(node, ast.If) and "__main__" in source.segment(node.test)), None
    )
    reached: set[str] = set()
    runners: set[str] = set()
    while pending:
        part = pending.pop()
        names = {last_name(node) for node in source.within(part, ast.Name, ast.Attribute)}
        names |= {node.value for node in source.within(part, ast.Constant) if node.value in definitions}
        pending += [definitions[name] for name in names - reached if name in definitions]
        reached |= names - ({"__file__"} if part is not guard else set())
        runners |= {name for call in source.within(part, ast.Call) if (name := _runner(module, call))}
    reflects = not _REFLECTION.isdisjoint(reached) or any(map(_registers, definitions.values()))
    return Script(frozenset(reached), frozenset(runners), reflects, source.place(guard) if guard else None)


def _runner(module: Module, call: ast.Call) -> str:
    return module.qualified(call) if _RUNNER.fullmatch(last_name(call)) else ""


def _registers(definition: ast.stmt) -> bool:
    return any(
        re.search("register|command|case$", last_name(mark)) for mark in getattr(definition, "decorator_list", ())
    )


class ScriptSelection(Selection):
    runner = "python"

    def __init__(self, project: Project, script: Word, cwd: str | None, place: Place) -> None:
        super().__init__(project)
        self._place = place
        self._targets = targets_of(project, script, cwd)

    def names(self, path: str) -> bool:
        return any(target.certain and target.path == path for target in self._targets)

    def of_file(self, path: str) -> Answer:
        if self.names(path):
            return YES
        if any(not target.certain and target.reaches(path) for target in self._targets):
            return Answer(None, "the script that it runs is not known", self._place, is_remote=True)
        return Answer(False, "it runs another file", self._place, Obstacle.NOT_NAMED)

    def filters_for(self, path: str) -> Hashable:
        return self.runner

    def tests(self, path: str) -> list[Test] | None:
        return tests_in(self.project, path)

    def of_test(self, test: Test) -> Answer:
        if not (answer := self.of_file(test.path)).selected:
            return answer
        script = self.project.derived(script_of, test.path)
        if script is None:
            return Answer(None, "the file cannot be read", self._place)
        if test.name in script.reached or "pytest.main" in script.runners:
            return YES
        if script.runners and test.is_unittest:
            return YES if "unittest.main" in script.runners else Answer(None, "its own runner decides", script.main)
        if script.reflects or script.runners - {"unittest.main"} or (test.classes and "getattr" in script.reached):
            return Answer(None, "the script may find its tests at run time", script.main or self._place)
        if script.runners:
            reason = "`unittest.main()` runs only the methods of a `TestCase`"
        else:
            reason = (
                "its `__main__` block never calls it" if script.main else "the file has no `__main__` block to call it"
            )
        return Answer(False, f"the file is run as a script, and {reason}", script.main or self._place, Obstacle.SCRIPT)
