"""Tables of tests in a Python script, whose rows hold a time limit and what to run under it."""

import ast
import posixpath
import re

from rules.core.regex import regex
from rules.core.values import Value
from rules.model.ci.data import Datum, Record
from rules.model.python.containers import Items, Table
from rules.model.python.imports import module_at
from rules.model.python.interpreter import Interpreter
from rules.model.python.plain import known_text
from rules.model.python.process import ends_within, paid_for
from rules.model.python.values import Val, present
from rules.model.runners.pytest.libraries import LIBRARIES
from rules.model.world.context import Context, Play
from rules.model.world.programs import nothing_known
from rules.repo.project import Project
from rules.syntax.python.source import Source

LIMIT_KEY = regex(r"time[-_]?(out|limit)", re.IGNORECASE)
_STEPS = 100_000


def rows_behind(project: Project, path: str) -> list[Datum]:
    """The rows of the script's one table of limits, if it has exactly one."""
    has_limits = LIMIT_KEY.search(project.text(path, needed=False) or "")
    source = project.parsed(path, Source) if has_limits else None
    if source is None:
        return []
    names = (
        node.targets[0] if isinstance(node, ast.Assign) else node.target
        for node in source.tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
    )
    variables = _variables(project, path)
    held = (variables[name] for name in dict.fromkeys(getattr(name, "id", "") for name in names) if name in variables)
    tables = [rows for value in held if (rows := _rows(present(value)))]
    if len(tables) != 1:
        return []
    stores = (node.slice for node in source.nodes(ast.Subscript) if isinstance(node.ctx, ast.Store))
    rewritten: set[object] = {key.value for key in stores if isinstance(key, ast.Constant)}
    return [_record(row, rewritten) for row in tables[0]]


def _variables(project: Project, path: str) -> dict[str, Val]:
    """As importing the script leaves them."""
    it = Interpreter(Context(project, play=Play(spawn=nothing_known, healthy=True)), LIBRARIES, _STEPS)
    it.start_with([], posixpath.dirname(path))
    found: dict[str, Val] = {}
    with paid_for(it):
        ends_within(it, it.steps, lambda: found.update(module_at(it, path, "script", whole=True).data.content))
    return found


def _cells(row: Val) -> dict[str, Val]:
    return {name: present(value) for key, value in row.data.entries if (name := known_text(key))}


def _rows(table: Val) -> list[Val]:
    data = table.data
    items = (
        [value for _, value in data.entries] if type(data) is Table else data.content if type(data) is Items else data
    )
    rows = [item for item in map(present, items) if type(item.data) is Table] if type(items) in (list, tuple) else []
    return rows if any(LIMIT_KEY.search(key) for row in rows for key in _cells(row)) else []


def _record(row: Val, rewritten: set[object]) -> Datum:
    cells: dict[str, Datum] = {
        key: Value(value.data, value.origins) if type(value.data) in (str, int, float, bool) else None
        for key, value in _cells(row).items()
        if key not in rewritten
    }
    return Value(Record(cells, complete=False), row.origins[:1])
