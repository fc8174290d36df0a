"""Imports. The harness is imported at once, a large package under test only when a name from it is read."""

import ast
import posixpath
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from rules.core.marks import NO_MARKS
from rules.core.values import HOLE, ROOT
from rules.model.python import finder
from rules.model.python.attributes import absent_on
from rules.model.python.calls import distantly
from rules.model.python.launching import launching_names
from rules.model.python.names import write
from rules.model.python.objects import Arguments, Lazy, Module, Native, builtin_class
from rules.model.python.paths import How, OutOfStepsError
from rules.model.python.record import Import
from rules.model.python.values import ABSENT, Unknown, Val
from rules.model.python.walker import Frame, Library, Walker
from rules.model.world.faults import ImportFault
from rules.repo.project import Project
from rules.syntax.python.source import Source

_LARGEST_DISTANT_FILE = 40_000
_STEPS_OF_DISTANT_MODULE = 20_000
_STEPS_OF_LIBRARY = 200_000


def import_statement(it: Walker, node: ast.Import) -> None:
    for alias in node.names:
        _note(it, alias.name, ())
        top = alias.name.partition(".")[0]
        if it.frame.module.is_library and top == alias.name and top in it.libraries:
            # Most plays need a small part of a library, and none of those that its other parts use.
            write(it, alias.asname or top, Val(Lazy(partial(import_module, it, top))))
            continue
        module = import_module(it, alias.name)
        write(it, alias.asname or top, module if alias.asname or top == alias.name else import_module(it, top))


def from_statement(it: Walker, node: ast.ImportFrom) -> None:
    name = "." * node.level + (node.module or "")
    if it.frame.module.is_library and name.endswith((".restated.natives", "typing")):
        return  # these imports are for the type checker
    if name == "__future__":
        for alias in node.names:
            write(it, alias.name, Val(Unknown(kind=object)))
        return
    _note(it, name, tuple(alias.name for alias in node.names))
    module = import_module(it, name)
    for alias in node.names:
        if alias.name == "*":
            _import_all(it, module)
        elif type(module.data) is Module and module.data.is_distant:
            write(it, alias.asname or alias.name, Val(Lazy(partial(_taken_from, it, module, alias.name))))
        else:
            write(it, alias.asname or alias.name, _taken_from(it, module, alias.name))


def _taken_from(it: Walker, module: Val, name: str) -> Val:
    it.spend()
    return it.or_else(it.find(module, name), lambda: it.unknown(f"`{name}` is not found where it is imported from"))


def _import_all(it: Walker, module: Val) -> None:
    data = module.data
    it.frame.module.stars.append(module)
    if type(data) is Module and not data.is_distant:
        listed = data.content.get("__all__")
        names = [item.data for item in it.items(listed)] if listed else [n for n in data.content if n[0] != "_"]
        it.spend(len(names) >> 1)
        for name in names:
            if type(name) is str and name in data.content:
                write(it, name, data.content[name])


def _note(it: Walker, name: str, taken: tuple[str, ...]) -> None:
    importer = it.frame.module
    it.importing(absolute_name(importer, name))
    if importer.is_library or importer.is_distant or name.partition(".")[0] in it.libraries:
        return
    path = _file_of(it, name)
    dotted = absolute_name(importer, name)
    own = path is not None or finder.is_own(it.project, name, importer.path)
    it.note(Import(it.place, it.symbol, dotted, taken, own, path, bool(it.guards)))
    if it.onlooker:
        it.onlooker.imports(dotted, path, taken)
    fail_if_faulty(it, dotted, *(f"{dotted}.{one}" for one in taken))


def fail_if_faulty(it: Walker, *names: str) -> None:
    fault = it.play.fault
    if type(fault) is ImportFault and any(f"{name}.".startswith(f"{fault.module}.") for name in names):
        it.raise_(it.new_error(builtin_class(ModuleNotFoundError), Val(Unknown(kind=str), (), it.strike(fault))))


def import_by_name(it: Walker, name: str) -> Val:
    """As `importlib.import_module` does it for the repository's code."""
    frame, it.frame = it.frame, it.shown_frame
    try:
        _note(it, name, ())
        return import_module(it, name)
    finally:
        it.frame = frame


def absolute_name(importer: Module, name: str) -> str:
    level = _level(name)
    if not level:
        return name
    package = importer.package.split(".")
    return ".".join([*package[: max(len(package) - level + 1, 0)], name[level:]]).strip(".")


def import_module(it: Walker, name: str) -> Val:
    if name in it.libraries:
        return it.modules.get(name) or _load_library(it, name, it.libraries[name])
    importer = it.frame.module
    path = None if importer.is_library else _file_of(it, name)
    dotted = absolute_name(importer, name)
    if path is None:
        own = not importer.is_library and finder.is_own(it.project, name, importer.path)
        return it.modules.setdefault(dotted, Val(Unknown(dotted, object, own=own)))
    if path not in it.modules and "." in dotted and not _is_distant(it, path):
        parent = f"{posixpath.dirname(path.removesuffix('/__init__.py'))}/__init__.py"
        if parent in it.project and parent not in it.modules:
            module_at(it, parent, dotted.rpartition(".")[0])
    return module_at(it, path, dotted)


def _file_of(it: Walker, name: str) -> str | None:
    """For a package with no `__init__.py`, the path that this file would have."""
    project, importer = it.project, it.frame.module.path
    if name.startswith("."):
        roots = [posixpath.normpath(posixpath.join(posixpath.dirname(importer), "../" * (_level(name) - 1)))]
    elif finder.is_standard(name):
        return None
    else:
        roots = _search_path(it)
    stems = [posixpath.normpath(posixpath.join(root, name.lstrip(".").replace(".", "/"))) for root in roots]
    if not name.startswith(".") and finder.is_library(name):
        stems = []
    for stem in stems:
        for path in (f"{stem}/__init__.py".removeprefix("./"), f"{stem}.py"):
            if path in project:
                return path
    found = finder.find_module(project, name, importer)
    if found and not name.startswith(".") and _is_namesake(it.frame.module, name, found):
        found = None
    return found or next((f"{stem}/__init__.py" for stem in stems if project.derived(_has_python, stem)), None)


def _is_namesake(importer: Module, name: str, path: str) -> bool:
    """As when `zoo.transformers.gpt` imports `transformers`, and means the library."""
    top, (outermost, *inner) = name.partition(".")[0], importer.name.split(".")
    return top in inner and top != outermost and f"/{outermost}/" in f"/{path}"


def _level(name: str) -> int:
    return len(name) - len(name.lstrip("."))


def _has_python(project: Project, folder: str) -> bool:
    return any(path.endswith(".py") for path in project.below(folder))


def _search_path(it: Walker) -> list[str]:
    entries = [it.text(entry).data for entry in it.items(it.process.content["path"])]
    folders = (it.context.path(entry) for entry in entries if type(entry) is str and HOLE not in entry)
    return [folder for folder in folders if folder is not None]


def _is_distant(it: Walker, path: str) -> bool:
    project = it.project
    if project.is_harness(path) or not finder.is_in_large_package(project, path):
        return False
    if not (it.home and path.startswith(f"{it.home}/")):
        return True
    # A product's own command imports all of the product, of which only what launches can bear on a test.
    is_product = f"{it.home}/__init__.py" in project and not project.is_harness(f"{it.home}/__init__.py")
    return is_product and (path.endswith("/__init__.py") or not launching_names(project, path, 1))


def new_module(it: Walker, path: str, name: str, package: str | None = None) -> Module:
    module = Module(it.heap, name, path)
    is_package = path.endswith("/__init__.py")
    module.package = package if package is not None else name if is_package else name.rpartition(".")[0]
    module.content["__file__"] = Val(f"{ROOT}/{path}")
    module.content["__package__"] = Val(module.package)
    if is_package:
        module.content["__path__"] = Val((Val(f"{ROOT}/{posixpath.dirname(path)}"),))
    return module


def module_at(it: Walker, path: str, name: str, *, whole: bool = False) -> Val:
    """With `whole`, it is run at once even if it lies in a large package."""
    if path in it.modules:
        return it.modules[path]
    start = it.heap.seal()
    module = new_module(it, path, name)
    it.modules[path] = value = Val(module)
    if not whole and _is_distant(it, path):
        module.is_distant = module.is_pending = True
        return value
    try:
        _run_file(it, module)
    except BaseException:
        del it.modules[path]
        raise
    it.heap.keep_born_since(start)
    return value


def _run_file(it: Walker, module: Module) -> None:
    if module.path not in it.project:
        return
    it.context.note(module.path)
    source = it.project.parsed(module.path, Source, needed=False)
    if source is None:
        module.why_open = it.unknown(f"`{module.path}` cannot be read")
    else:
        execute(it, module, _without_other_tests(it, source))


def _without_other_tests(it: Walker, source: Source) -> ast.Module:
    """Where only some tests of a file are listed, the decorators of the others need not be worked out."""
    if not it.play.lists_tests or (only := it.play.collected(source.path)) is None:
        return source.tree
    others = (node for node in source.tree.body if isinstance(node, ast.FunctionDef) and node.name.startswith("test"))
    names = Counter(node.id for node in source.nodes(ast.Name))
    idle = {node for node in others if node.name not in only and not names[node.name]}
    return ast.Module([node for node in source.tree.body if node not in idle], [])


def execute(it: Walker, module: Module, tree: ast.Module) -> None:
    """A module's top level runs once for all paths, so it takes nothing over from the one that imports it."""
    outer = it.frame, it.rehearsal, it.control, it.guards, it.route
    it.frame = Frame(module, module, it.frame, depth=it.frame.depth + 1)
    it.rehearsal, it.control, it.guards, it.route = None, NO_MARKS, (), ()
    try:
        it.catch(lambda: it.run(tree.body), How.RETURN)
    finally:
        it.frame, it.rehearsal, it.control, it.guards, it.route = outer


def wake(it: Walker, module: Module) -> None:
    """Runs a distant module, now that something of it is needed. What cannot be had cheaply stays unknown."""
    if it.distant_files == 0:
        raise OutOfStepsError
    module.is_pending = False
    if it.play.fuel <= 0 or len(it.project.text(module.path, needed=False) or "") > _LARGEST_DISTANT_FILE:
        module.why_open = Val(Unknown(module.name, own=True))
        return
    before, outer = it.end(How.ON), (it.steps, it.distant_files, it.frame)
    start = it.heap.seal()
    module.born = it.heap.now.serial
    it.steps, it.distant_files = _STEPS_OF_DISTANT_MODULE, 0
    try:
        ends = [end for end in it.collect(lambda: _run_file(it, module)) if end.how is How.ON]
    except OutOfStepsError:
        ends = []
    finally:
        it.charge_play(_STEPS_OF_DISTANT_MODULE - it.steps)
        it.steps, it.frame = outer[0], outer[2]
        it.distant_files = outer[1] and outer[1] - 1
    if ends:
        it.meet(ends)
        it.heap.keep_born_since(start)
    else:
        it.resume(before)
        module.why_open = Val(Unknown(module.name, own=True))


def beyond_module(it: Walker, module: Module, name: str) -> Val:
    dotted = f"{module.name}.{name}"
    if module.is_library:
        return import_module(it, dotted) if dotted in it.libraries else _unknown_member(it, dotted, own=False)
    if module.path.endswith("/__init__.py") and not module.is_pending and (found := _submodule(it, module, name)):
        return found
    if module.is_pending:
        if it.distant_files == 0:
            return _submodule(it, module, name) or _unknown_member(it, dotted, own=True)
        wake(it, module)
        return it.find(Val(module), name)
    if module.why_open:
        return _unknown_member(it, dotted, own=True).marked(module.why_open.marks)
    for star in reversed(module.stars):
        it.spend(10)
        if (value := it.find(star, name)) is not ABSENT:
            return value
    if (fallback := module.content.get("__getattr__")) and not name.startswith(("__", "pytest")):
        ask: Callable[[], Val] = partial(absent_on, it, AttributeError, lambda: it.call(fallback, Val(name)))
        return distantly(it, dotted, Arguments(), ask) if module.is_distant and it.distant_files is None else ask()
    is_open = module.is_distant or module.path.endswith("/__init__.py")
    return (
        _unknown_member(it, dotted, own=it.is_under_test(module)) if is_open and not name.startswith("__") else ABSENT
    )


def _submodule(it: Walker, package: Module, name: str) -> Val | None:
    stem = f"{posixpath.dirname(package.path)}/{name}"
    path = next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in it.project), None)
    if path is None and package.path.endswith("/__init__.py") and it.project.derived(_has_python, stem):
        path = f"{stem}/__init__.py"
    is_package = package.path.endswith("/__init__.py")
    return module_at(it, path, f"{package.name}.{name}") if path and is_package else None


def _unknown_member(it: Walker, dotted: str, *, own: bool) -> Val:
    return it.modules.setdefault(f"{dotted}:", Val(Unknown(dotted, own=own)))


@cache
def _restated(path: str) -> ast.Module:
    return ast.parse(Path(path).read_text("utf-8"))


def _load_library(it: Walker, name: str, library: Library) -> Val:
    start = it.heap.seal()
    module = Module(it.heap, name, is_library=True)
    it.modules[name] = value = Val(module)
    for member, native in library.natives.items():
        made = native if isinstance(native, Native) else Native(native)
        module.content[member] = Val(Native(made.run, f"{name}.{member}", made.splits))
    outer = it.steps, it.distant_files
    it.steps, it.distant_files = _STEPS_OF_LIBRARY, None
    try:
        if library.prepare:
            library.prepare(it, module)
        if library.source:
            execute(it, module, _restated(library.source))
    finally:
        it.charge_play(_STEPS_OF_LIBRARY - it.steps)
        it.steps, it.distant_files = outer
    it.heap.keep_born_since(start)
    return value
