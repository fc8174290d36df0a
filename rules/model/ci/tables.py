"""Tables of tests, in Python or in a data file, whose rows hold a time limit and what to run under it."""

import ast
import re
from functools import partial

from rules.core.regex import regex
from rules.core.values import Value, merged
from rules.legacy.python.data import is_known
from rules.legacy.python.module import Module, load
from rules.legacy.python.values import Frame, evaluate
from rules.model.ci.data import Datum, Record
from rules.repo.project import Project

LIMIT_KEY = regex(r"time[-_]?(out|limit)", re.IGNORECASE)


def rows_behind(project: Project, path: str) -> list[Datum]:
    """The rows of the script's one table of limits, if it has exactly one."""
    if not LIMIT_KEY.search(project.text(path, needed=False) or "") or not (module := load(project, path)):
        return []
    assigned = (node.value for node in module.source.tree.body if isinstance(node, ast.Assign | ast.AnnAssign))
    tables = [rows for value in assigned if (rows := _rows(value))]
    if len(tables) != 1:
        return []
    rewritten: set[object] = {
        node.slice.value
        for node in module.source.nodes(ast.Subscript)
        if isinstance(node.ctx, ast.Store) and isinstance(node.slice, ast.Constant)
    }
    return [_record(module, row, rewritten) for row in tables[0]]


def _rows(table: ast.expr | None) -> list[ast.Dict]:
    items = (
        table.values if isinstance(table, ast.Dict) else table.elts if isinstance(table, ast.List | ast.Tuple) else []
    )
    rows = [item for item in items if isinstance(item, ast.Dict)]
    return rows if any(LIMIT_KEY.search(key) for row in rows for key in _cells(row)) else []


def _cells(row: ast.Dict) -> dict[str, ast.expr]:
    pairs = zip(row.keys, row.values, strict=True)
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}


def _record(module: Module, row: ast.Dict, rewritten: set[object]) -> Datum:
    cells = {key: partial(_cell, module, value) for key, value in _cells(row).items() if key not in rewritten}
    return Value(Record(cells, complete=False), (module.source.place(row),))


def _cell(module: Module, node: ast.expr) -> Datum:
    value = evaluate(module, node, Frame(env={}))
    if value is None or not (
        isinstance(value.data, str) or (isinstance(value.data, int | float) and is_known(value.data))
    ):
        return None
    return Value(value.data, merged([module.source.place(node)], value.origins))
