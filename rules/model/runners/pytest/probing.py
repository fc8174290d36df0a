"""Collects tests without running them, and works out single expressions and loops of a file."""

import ast
from collections.abc import Callable, Sequence

from rules.core.place import Place
from rules.model.python.imports import new_module
from rules.model.python.objects import Module, Scope
from rules.model.python.paths import How
from rules.model.python.process import ends_within
from rules.model.python.survey import written_names
from rules.model.python.values import NONE, Val
from rules.model.python.walker import Frame
from rules.model.runners.pytest.selecting import Selection
from rules.model.runners.pytest.session import Session
from rules.model.world.context import Context
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Kind, Node
from rules.syntax.python.source import FUNCTIONS, Source

_STEPS_OF_PROBE = 400_000
_STEPS_OF_PART = 20_000
_MAX_HOPS = 4


class Probe(Session):
    def __init__(self, context: Context, words: Sequence[Text]) -> None:
        self.selection = Selection(context, words)
        super().__init__(context, self.selection)
        self.it.steps = _STEPS_OF_PROBE
        self._then: Callable[[], None] = lambda: None

    def collect(self, paths: Sequence[str], then: Callable[[], None]) -> bool:
        """`then` is called while the modules can be asked about. False if it all takes too long."""
        self._then = then
        return self.play(Node(kind=Kind.COMMAND, name="pytest", place=Place.at("", 1)), paths) is not None

    def run(self, paths: Sequence[str]) -> Status:
        self.collect_all(paths)
        self._then()
        return Status()

    def look_at(self, source: Source, node: ast.expr | ast.stmt, take: Callable[[Val, list[Node]], None]) -> None:
        """Hands on the node's value and what it launches. Of the function around it, only its plain variables hold."""
        it, loaded = self.it, self.it.modules.get(source.path)
        module: Module = loaded.data if loaded else new_module(it, source.path, "")
        start, outer, launched = it.end(How.ON), it.frame, it.timeline.content
        holders = [each for each in source.ancestors(node) if isinstance(each, (*FUNCTIONS, ast.ClassDef))]

        def look() -> None:
            it.frame = frame = Frame(module, module, outer, source.symbol(node), node)
            names = [name for holder in holders for name in _locals_of(source, holder)]
            frame.scope = Scope(it.heap, {name: it.unknown(f"`{name}` is not known here") for name in names}, module)
            it.run(_settings_before(source, node, holders[0]) if holders else [])
            frame.node = node
            value = it.evaluate(node) if isinstance(node, ast.expr) else NONE
            if isinstance(node, ast.stmt):
                it.meet(it.collect(lambda: it.run([node])))
            take(value, it.timeline.take_since(it.heap, launched))

        ends_within(it, _STEPS_OF_PART, look)
        it.frame = outer
        it.resume(start)


def _locals_of(source: Source, holder: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[str]:
    parameters = [] if isinstance(holder, ast.ClassDef) else source.within(holder.args, ast.arg)
    stored = {name.id for name in source.within(holder, ast.Name) if isinstance(name.ctx, ast.Store)}
    return [*(each.arg for each in parameters), *(name for name in written_names(holder) if name in stored)]


def _settings_before(source: Source, node: ast.expr | ast.stmt, holder: ast.stmt) -> list[ast.stmt]:
    """The assignments that the node needs, where each is its variable's only one."""
    stores: dict[str, list[ast.AST | None]] = {each.arg: [None] for each in source.within(holder, ast.arg)}
    for name in source.within(holder, ast.Name):
        if isinstance(name.ctx, ast.Store):
            stores.setdefault(name.id, []).append(source.parent(name))
    needed: list[ast.stmt] = []
    readers: list[ast.AST] = [node]
    for _ in range(_MAX_HOPS):
        setters = (stores.get(name.id, []) for reader in readers for name in source.within(reader, ast.Name))
        sole = (each[0] for each in setters if len(each) == 1 and each[0] not in needed)
        found = [each for each in dict.fromkeys(sole) if isinstance(each, ast.Assign | ast.AnnAssign)]
        needed += (earlier := [each for each in found if each.lineno < node.lineno])
        readers = list(earlier)
    return sorted(needed, key=lambda each: each.lineno)
