"""Which parts of a Python file may lead to a launch, or to a guard that swallows a fault. Only those are played."""

import ast
import builtins
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from rules.core.regex import Sign, regex
from rules.facts.fallible import ERRORS, act_of_library, is_own_operator
from rules.facts.parts import DEPTH, Part, parts_in, parts_of, reached, sources_of
from rules.model.python import effects
from rules.model.python.finder import is_own
from rules.model.python.launching import launch_calls
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function, Source
from rules.syntax.python.spelling import dotted, last_name

_MENTION = Sign(r"\bexcept\b|suppress|importorskip|__exit__|subprocess|os\.(system|popen)|makereport")
_MENTION_OF_TIME = Sign(r"subprocess|os\.(system|popen)|sleep|timeout|Process\(|spawn|start_processes|alarm")
_LOOKS_UP = Sign(r"""__(init_)?subclass(es)?__|globals\(\)|getattr\((sys\.modules|\w+, *(f["']|["']\w*["'] *\+))""")
_STORES = regex(r"\] *=[^=]|\.(append|add|setdefault|update)\(|setattr")
_ENDS_GREEN = regex(r"(?i)skip|xfail|exit|return|continue|break")
_CALLED_UNSEEN = regex(r"(?i)test|set_?up|tear_?down|__(?!call)")
_LOADS_CODE = ("importlib.", "ctypes.", "runpy.", "__import__")
_EVERYTHING = "*"


Seeds = Callable[[Project, str], set[ast.AST]]


def is_at_risk(project: Project, path: str) -> bool:
    """A file that has the words for a risk and cannot be parsed may have one."""
    is_unparsed = _MENTION.is_in(project.text(path, needed=False) or "") and not _source_with(project, path, _MENTION)
    return is_unparsed or telling_names(project, path, None) is not None


def telling_names(project: Project, path: str, among: frozenset[str] | None) -> frozenset[str] | None:
    """Of these top-level names, those that may lead to a risk, and one test for the risks that all share.

    None where there is no risk.
    """
    found, names = project.derived(_leading_to, _risks_in, path, DEPTH)
    bound = (name for part in found for name in part.binds if not _is_import(part) or name.lower().startswith("test"))
    telling = {name for name in bound if among is None or name in among}
    is_shared = _EVERYTHING in names or (among is None and any(_runs_on_import(part) for part in found))
    if not is_shared:
        return frozenset(telling) or None
    defined = (name for part in parts_of(project, path) if part.is_definition for name in sorted(part.binds))
    tests = [name for name in defined if "test" in name.lower() and (among is None or name in among)]
    return frozenset([*telling, *tests[:1]])


def may_make_risky_tests(project: Project, path: str) -> bool:
    return any(part.may_make_tests for part in project.derived(_leading_to, _risks_in, path, DEPTH)[0])


def shares_a_risk(project: Project, path: str) -> bool:
    """Whether a fixture or a hook that no test names leads to one."""
    return _EVERYTHING in project.derived(_leading_to, _risks_in, path, DEPTH)[1]


def timed_names(project: Project, path: str) -> frozenset[str] | None:
    """The top-level names that may lead to a launch or a wait. None where that may be any."""
    found, names = project.derived(_leading_to, _waits_in, path, DEPTH)
    if _EVERYTHING in names or any(part.may_make_tests for part in found):
        return None
    texts = (project.text(other, needed=False) or "" for other in sources_of(project, path))
    if any("def pytest_runtest_call" in text for text in texts):  # which may run a test in its own way
        return None
    return frozenset(name for part in found for name in part.binds)


def names_leading_to(project: Project, seeds: Seeds, path: str) -> tuple[set[str], bool]:
    """The names that may lead to a seed in this file or its helpers, and whether every test may come to one unasked."""
    found, names = project.derived(_leading_to, seeds, path, DEPTH)
    return names | {name for part in found for name in part.binds}, _EVERYTHING in names


def _is_import(part: Part) -> bool:
    return isinstance(part.node, ast.Import | ast.ImportFrom)


def _runs_on_import(part: Part) -> bool:
    return not (part.is_definition or _is_import(part))


def _leading_to(project: Project, seeds: Seeds, path: str, depth: int) -> tuple[list[Part], set[str]]:
    """The parts that may lead to a seed, and what a file would write to come to one through them or their helpers."""
    others = sources_of(project, path) if depth else ()
    names = {name for other in others for name in project.derived(_leading_to, seeds, other, depth - 1)[1]}
    text = project.text(path, needed=False) or ""
    own = project.derived(seeds, path)
    is_near = own or (names and not names.isdisjoint(re.findall(r"\w+", text)))
    if not is_near or (source := project.parsed(path, Source, needed=False)) is None:
        return [], names
    parts = parts_of(project, path)
    found = _reaching(source, parts, own, names)
    defined = {name for part in parts if part.is_definition for name in part.binds}
    if any(_is_filed_away(project, source, defined, part) for part in found):
        named = set(found)
        found = [part for part in parts if part in named or not _is_import(part)]
        names |= defined
    return found, names


def _is_filed_away(project: Project, source: Source, defined: set[str], part: Part) -> bool:
    """Whether it may be reached without its name: through a registry, as a subclass, or by a name that is computed."""
    if part.may_make_tests:
        return not defined.isdisjoint(part.uses)
    if not part.is_definition or any(name.lower().startswith("test") for name in part.binds):
        return False
    libraries = project.derived(_libraries_in, source.path)
    written = (dotted(source, each) for each in getattr(part.node, "decorator_list", ()))
    own = [name.rpartition(".")[2] for name in written if name.partition(".")[0] not in libraries]
    return _LOOKS_UP.is_in(source.text) or any(_may_store(project, source.path, name) for name in own)


def _may_store(project: Project, path: str, decorator: str) -> bool:
    parts = (part for each in (path, *sources_of(project, path)) for part in parts_of(project, each))
    definitions = [part for part in parts if part.is_definition and decorator in part.binds]
    return not definitions or any(_STORES.search(part.text) for part in definitions)


def _reaching(source: Source, parts: list[Part], risky: set[ast.AST], names: set[str]) -> list[Part]:
    first = (part for part in parts if part.node in risky)
    return reached(parts, first, names, partial(_offered_by, source, risky, names))


def _offered_by(source: Source, risky: set[ast.AST], names: set[str], part: Part) -> Iterable[str]:
    node = part.node
    if isinstance(node, ast.ClassDef):
        inside = set(names)
        members = _reaching(source, parts_in(source, node.body), risky, inside)
        header = re.findall(r"\w+", " ".join(map(ast.unparse, (*node.bases, *node.decorator_list))))
        is_whole = not names.isdisjoint(header) or any(map(_is_called_unseen, members))
        by_name = {name for name in inside if not name.startswith(("__", _EVERYTHING))}
        return by_name | part.binds if is_whole else by_name
    if not isinstance(node, FUNCTIONS):
        return [_EVERYTHING] if "collect_ignore" in part.text else part.binds
    if not part.acts_unasked:
        return part.binds
    if node.name.startswith("pytest_") and "makereport" not in node.name and "skip" not in part.text:
        return re.findall(r"[\"'](\w+)[\"']", source.text)  # such a hook knows tests by their marks and parameters
    return [_EVERYTHING, *part.binds]


def _is_called_unseen(member: Part) -> bool:
    return not member.is_definition or "autouse" in member.uses or any(map(_CALLED_UNSEEN.match, member.binds))


def _risks_in(project: Project, path: str) -> set[ast.AST]:
    """The nodes that launch or may swallow, with all around them."""
    source = _source_with(project, path, _MENTION)
    return _with_ancestors(source, {*launch_calls(source), *_guards(project, source)}) if source else set()


def _waits_in(project: Project, path: str) -> set[ast.AST]:
    """Likewise those that launch or sleep, or hand a command to code that is unknown."""
    if (source := _source_with(project, path, _MENTION_OF_TIME)) is None:
        return set()
    calls = (call for call in source.nodes(ast.Call) if last_name(call) == "sleep" or _is_given_a_command(call))
    names = {*effects.STAND_INS.values(), *source.aliases}
    named = (node for node in source.nodes(ast.Name, ast.Attribute) if last_name(node) in names)
    modelled = (node for node in named if dotted(source, node) in effects.STAND_INS)
    return _with_ancestors(source, {*launch_calls(source), *calls, *modelled})


def _is_given_a_command(call: ast.Call) -> bool:
    return any("timeout" in (keyword.arg or "") for keyword in call.keywords) and bool(call.args)


def _source_with(project: Project, path: str, words: Sign) -> Source | None:
    return project.parsed(path, Source, needed=False) if words.is_in(project.text(path, needed=False) or "") else None


def _with_ancestors(source: Source, nodes: set[ast.AST]) -> set[ast.AST]:
    return nodes.union(*map(source.ancestors, nodes))


def _guards(project: Project, source: Source) -> Iterator[ast.AST]:
    for block in source.nodes(ast.Try):
        handlers = [each for each in block.handlers if _may_swallow(each)]
        if handlers and any(_may_fail(project, source, statement) for statement in block.body):
            yield block
    for call in source.nodes(ast.Call):
        if last_name(call) == "suppress":
            yield call
        elif last_name(call) == "importorskip" and call.args:
            name = call.args[0]
            if not isinstance(name, ast.Constant) or is_own(project, str(name.value), source.path):
                yield call
    for function in source.functions:
        if function.name == "pytest_runtest_makereport" or (function.name == "__exit__" and _judges(source, function)):
            yield function


def _judges(source: Source, on_exit: Function) -> bool:
    gives = (ending.value for ending in source.within(on_exit, ast.Return) if ending.value)
    return any(getattr(value, "value", True) for value in gives) or "skip" in source.segment(on_exit).lower()


def _may_swallow(handler: ast.ExceptHandler) -> bool:
    """Whether it may catch a fault's own error and go on. Other errors come of a launch, which is a risk anyway."""
    kinds = getattr(handler.type, "elts", [handler.type])
    classes = [getattr(builtins, last_name(kind), None) for kind in kinds if last_name(kind) not in ERRORS]
    faults = (RuntimeError, ModuleNotFoundError)
    is_narrow = len(classes) == len(kinds) and all(
        isinstance(cls, type) and not any(issubclass(fault, cls) for fault in faults) for cls in classes
    )
    last = handler.body[-1]
    raises_again = isinstance(last, ast.Raise) and last.exc is None
    return not is_narrow and not (raises_again and not any(_ENDS_GREEN.search(ast.unparse(s)) for s in handler.body))


def _may_fail(project: Project, source: Source, statement: ast.stmt) -> bool:
    if any(is_own(project, module, source.path) for module in _imported_in(source, statement)):
        return True
    calls = source.within(statement, ast.Call)
    return bool(source.within(statement, ast.Yield)) or any(_is_fallible(project, source, call) for call in calls)


def _imported_in(source: Source, holder: ast.AST) -> Iterator[str]:
    for plain in source.within(holder, ast.Import):
        yield from (alias.name for alias in plain.names)
    for node in source.within(holder, ast.ImportFrom):
        yield "." * node.level + (node.module or "")


def _is_fallible(project: Project, source: Source, call: ast.Call) -> bool:
    """Anything is, but a call of a built-in or of a library that neither probes, builds nor runs what it is given."""
    name = dotted(source, call)
    top = name.partition(".")[0]
    if (
        isinstance(call.func, ast.Call)
        or name.startswith(_LOADS_CODE)
        or effects.wraps(name)
        or act_of_library(project, name)
    ):
        return True
    is_library = top in project.derived(_libraries_in, source.path) or (name == top and hasattr(builtins, top))
    return not is_library or is_own_operator(project, name, source.path)


def _libraries_in(project: Project, path: str) -> frozenset[str]:
    source = project.parsed(path, Source, needed=False)
    modules = _imported_in(source, source.tree) if source else ()
    return frozenset(name.partition(".")[0] for name in modules if not is_own(project, name, path))
