"""What `conftest.py` files do to collection."""

import ast
import posixpath

from msgspec import Struct, field

from rules.core.place import Place
from rules.legacy.python import data
from rules.legacy.python.module import Definition, Module, dotted, last_name, load
from rules.legacy.python.scopes import How
from rules.legacy.python.values import evaluate
from rules.legacy.suites.marks import Marks
from rules.model.runners.pytest.configuration import folders_above
from rules.repo.project import Project, repository_path

_FILE_HOOKS = ("pytest_ignore_collect", "pytest_collect_directory", "pytest_pycollect_makemodule")
_ITEM_HOOKS = ("pytest_collection_modifyitems", "pytest_itemcollected")
_SETUP_HOOKS = ("pytest_configure", "pytest_cmdline_main", "pytest_sessionstart", "pytest_collection")
_SELECTING_OPTIONS = ("markexpr", "keyword", "deselect", "ignore", "ignore_glob", "args")


class Ignores(Struct, frozen=True):
    paths: tuple[str, ...] | None
    place: Place


class Conftest(Struct):
    ignores: dict[str, Ignores] = field(default_factory=dict)
    """`collect_ignore` and `collect_ignore_glob`."""
    picks_files: Place | None = None
    """A hook that decides which files are collected, noted with its name."""
    picks_tests: Place | None = None
    """A hook that may drop tests."""
    sets_options: bool = False
    """That hook may also bring tests back, as by rewriting `-m`."""
    added_marks: frozenset[str] | None = frozenset()
    """Marks that its hooks may put on any test; None where they are unknown."""
    names_cases: bool = False


def conftests_of(project: Project, path: str) -> list[Conftest]:
    """Those that apply to a file or folder, nearest first."""
    return project.derived(_conftests_of, path)


def _conftests_of(project: Project, path: str) -> list[Conftest]:
    candidates = (posixpath.join(folder, "conftest.py") for folder in folders_above(path))
    return [project.derived(_read, candidate) for candidate in candidates if candidate in project]


def _read(project: Project, path: str) -> Conftest:
    module = load(project, path)
    if module is None:
        place = Place.at(path, 1, "conftest.py")
        return Conftest(picks_files=place, picks_tests=place, sets_options=True, added_marks=None)
    conftest = Conftest(names_cases="pytest_make_parametrize_id" in module.source.text)
    for name in ("collect_ignore", "collect_ignore_glob"):
        if ignores := _ignores(module, name):
            conftest.ignores[name] = ignores
    for name in (*_FILE_HOOKS, *_ITEM_HOOKS, *_SETUP_HOOKS, "pytest_pycollect_makeitem"):
        if name in module.source.text and (hook := module.member(module.source.tree, name)):
            _add_hook(conftest, name, hook)
    return conftest


def _ignores(module: Module, name: str) -> Ignores | None:
    tree = module.source.tree
    if name not in module.source.text or not (bindings := module.scopes.final(tree, name)):
        return None
    place = module.source.place(bindings[0].node)
    paths = []
    for binding in bindings:
        node = binding.node
        given = node.args[-1] if isinstance(node, ast.Call) and node.args else binding.value
        value = evaluate(module, given) if given else None
        if value is None or not data.is_known(value.data) or not module.scopes.always_precedes(node, tree):
            return Ignores(None, place)
        if binding.how is How.MUTATED and last_name(node) in ("remove", "pop"):
            return Ignores(None, place)
        texts = value.data if isinstance(value.data, list | tuple) else [value.data]
        paths += [repository_path(str(text), posixpath.dirname(module.path)) or "" for text in texts]
    return Ignores(tuple(paths), place)


def _add_hook(conftest: Conftest, name: str, hook: Definition) -> None:
    place = hook.place.noted(name)
    parts = hook_parts(hook)
    if name in _FILE_HOOKS:
        conftest.picks_files = place
    elif name == "pytest_pycollect_makeitem" or any(map(_sets_options, parts)):
        conftest.picks_tests, conftest.sets_options = place, True
    if name not in _ITEM_HOOKS:
        return
    if any(map(_drops_items, parts)):
        conftest.picks_tests = conftest.picks_tests or place
    for part in parts:
        added = _added_marks(part)
        conftest.added_marks = None if added is None or conftest.added_marks is None else conftest.added_marks | added


def hook_parts(hook: Definition) -> list[Definition]:
    """A hook and the repository's functions that it calls."""
    callees = map(hook.module.resolve, hook.module.source.within(hook.node, ast.Call))
    return [hook, *dict.fromkeys(callee for callee in callees if callee and callee.function)]


def _sets_options(part: Definition) -> bool:
    attributes = part.module.source.within(part.node, ast.Attribute)
    return any(
        node.attr in _SELECTING_OPTIONS and "config" in dotted(node) for node in attributes if _is_written(part, node)
    )


def _is_written(part: Definition, node: ast.Attribute) -> bool:
    parent = part.module.source.parent(node)
    is_changed = isinstance(parent, ast.Attribute) and parent.attr in ("append", "extend", "remove", "clear")
    return is_changed or any(isinstance(getattr(each, "ctx", None), ast.Store) for each in (node, parent))


def _drops_items(part: Definition) -> bool:
    source = part.module.source
    if any(
        not isinstance(node.ctx, ast.Load) and last_name(node.value) == "items"
        for node in source.within(part.node, ast.Subscript)
    ):
        return True
    calls = [dotted(call.func) for call in source.within(part.node, ast.Call)]
    return any(name in ("items.remove", "items.pop", "items.clear") or name.endswith("deselected") for name in calls)


def _added_marks(part: Definition) -> frozenset[str] | None:
    marks, names = Marks(), set()
    for call in part.module.source.within(part.node, ast.Call):
        if last_name(call) == "add_marker" and call.args:
            if isinstance(given := call.args[0], ast.Constant):
                names.add(str(given.value))
            else:
                marks.add(part.module, given)
    return None if marks.unknown else frozenset(names | {mark.name for mark in marks.known})
