"""Everything in a file that someone might count: lists, loops, parameters and cases."""

import ast
import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.budgets.figures.tallies import Tally, case_tallies, listed_tally
from rules.legacy.launch.shell_sources import blocks_in
from rules.legacy.launch.survey import Survey, survey
from rules.legacy.python.module import Module, last_name, load
from rules.legacy.suites.collect import tests_in
from rules.model.shell.files import is_shell_script
from rules.repo.project import Project
from rules.syntax.yaml_nodes import parse_yaml

COUNTABLE = (".py", ".sh", ".sbatch", ".bash", ".txt", ".list", ".json")
_CAPPED_LOOP = regex(r"(?s)\bfor \w+ in .{0,400}?\bdo\b.{0,400}?\btimeout [-\d\"$]")
_LISTS = regex(r"\b(for|while)\b|\w=\(")


class Size(Struct, frozen=True):
    key: tuple[str, str]
    """Finds it again in another commit."""
    names: tuple[str, ...]
    place: Place
    tally: Tally
    items: tuple[str, ...] = ()
    is_whole_file: bool = False


def surveys_of(project: Project, path: str, wanted: re.Pattern[str]) -> list[Survey]:
    """Of a script, or of those steps of a CI file whose text has what is wanted."""
    if not wanted.search(project.text(path) or ""):
        return []
    if is_shell_script(project, path):
        found = [survey(project, path)]
    else:
        found = [survey(project, block) for block, _ in blocks_in(View(project, frozenset([path])), wanted)]
    return [each for each in found if each]


def sizes_in(project: Project, path: str) -> list[Size]:
    return project.derived(_sizes_in, path)


def _sizes_in(project: Project, path: str) -> list[Size]:
    if path.endswith(".py"):
        module = load(project, path)
        return [*_python_lists(module), *_cases(project, path)] if module else []
    if path.endswith((".txt", ".list", ".json")):
        return list(_data_lists(project, path))
    wanted = _LISTS if is_shell_script(project, path) else _CAPPED_LOOP
    return [size for facts in surveys_of(project, path, wanted) for size in _shell_lists(facts)]


def _data_lists(project: Project, path: str) -> Iterator[Size]:
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    lists: dict[str, list[Place]] = {}
    if suffix != ".json":
        lines = enumerate(project.lines(path, needed=False), 1)
        lists[stem] = [Place.at(path, number) for number, line in lines if line.partition("#")[0].strip()]
    elif document := project.parsed(path, parse_yaml, needed=False):
        lists = {
            name: [item.place for item in node.items] for name, node in {**document.fields, stem: document}.items()
        }
    for name, places in lists.items():
        if places:
            tally = Tally(len(places), f"{code(path)} has {counted(len(places), 'entry', 'entries')}", tuple(places))
            yield Size(("", name), (name,), places[0], tally)


def _shell_lists(facts: Survey) -> Iterator[Size]:
    for array in facts.assignments:
        if array.items:
            tally, items = listed_tally(code(array.name), array.items, array.place), [i.data for i in array.items]
            yield Size((array.symbol, array.name), (array.name,), array.place, tally, tuple(items))
    for loop in facts.loops:
        tally = listed_tally(f"the list that {code(loop.place)} loops over", loop.items, loop.place)
        capped = next((node.name for start in loop.nodes for node, _ in start.walk() if node.limit), "")
        key = (loop.symbol, " ".join(("loop", *loop.sources, capped)))
        yield Size(key, tuple(loop.sources), loop.place, tally, tuple(item.data for item in loop.items or ()))


def _python_lists(module: Module) -> Iterator[Size]:
    source = module.source
    for node in source.nodes(ast.Assign, ast.AnnAssign, ast.For):
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value) | ast.For(target, value):
                items = value.keys if isinstance(value, ast.Dict) else getattr(value, "elts", None)
                if value and items and all(item and not isinstance(item, ast.Starred) for item in items):
                    name, place = last_name(target), source.place(value)
                    statement = f"{code(name)} has {counted(len(items), 'entry', 'entries')}"
                    spelled = tuple(str(item.value) for item in items if isinstance(item, ast.Constant))
                    tally = Tally(len(items), statement, (place,))
                    yield Size((source.symbol(node), name), (name,), place, tally, spelled)


def _cases(project: Project, path: str) -> Iterator[Size]:
    for test in tests_in(project, path):
        for axis in (axis for axis in test.axes if axis.rows):
            cells = [row.values[0] for row in axis.rows or () if row.values]
            statement = f"{code(', '.join(axis.names))} has {counted(len(cells), 'value')}"
            tally = Tally(len(cells), statement, (*axis.origins, axis.place))
            spelled = tuple(str(cell.data) for cell in cells if cell and isinstance(cell.data, str | int))
            yield Size((test.symbol, f"values of {axis.names}"), axis.names, axis.place, tally, spelled)
        if test.axes:
            yield Size((test.symbol, "cases"), (), test.place, case_tallies(project, path, ["case"], test)[0])
    for noun in ("case", "launch"):
        for tally in case_tallies(project, path, [noun])[:1]:
            yield Size(("", noun), (), Place.at(path, 1), tally, is_whole_file=True)
