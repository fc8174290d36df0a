"""A test helper that the harness already has."""

import ast
import posixpath
import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.python.module import Module, last_name, load
from rules.legacy.python.scopes import How, statements_in
from rules.legacy.python.values import evaluate
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function

_MIN_STATEMENTS = 3
_MIN_NODES = 28
_TAKES_A_MESSAGE = regex(r"print|skip|fail|info|debug|warn(ing)?|\w+Error|Exception")
_HARNESS_WORDS = ("util", "helper", "harness", "common", "conftest", "support", "fixture", "testing", "shared")
_FRAMEWORK = regex(r"(?m)^(?:import|from) +(torch|jax|tensorflow|paddle|mlx)\b")
_FAKES_MODULES = regex(r"sys\.modules(\[[^]]*\] *=[^=]|\.(setdefault|update)\()")
_TOOL_NAME = regex(r"(^|_)(\w*lib|runner|launch(er)?|tools?|base|refs?|references?|probes?|gpus?|devices?|checks)\.py")


def _copies(view: View) -> Iterator[Defect]:
    project = view.project
    for path in view.harness_files(".py"):
        module = load(project, path) if "def " in (project.text(path) or "") else None
        if module is None:
            continue
        copies = {}
        for function in _helpers(module, with_methods=True):
            for other, original in _lookalikes(module, function):
                if _meaning(module, function) == _meaning(other, original) and _call_alike(module, function, other):
                    copies[function] = _defect(module, function, other, original)
                    break
        # Importing a helper makes those that it calls needless too.
        calls = ((owner, last_name(call)) for owner in copies for call in module.source.within(owner, ast.Call))
        inner = {name for owner, name in calls if name != owner.name}
        yield from (defect for function, defect in copies.items() if function.name not in inner)


def _call_alike(module: Module, function: Function, other: Module) -> bool:
    """Equal text does different things where each file has its own, different function of a name that it calls."""
    called = {last_name(call) for call in module.source.within(function, ast.Call)}
    ours, theirs = (
        {each.name: _outline(each) for each in side.source.tree.body if isinstance(each, FUNCTIONS)}
        for side in (module, other)
    )
    return all(ours[name] == theirs[name] for name in called & ours.keys() & theirs.keys())


def _helpers(module: Module, *, with_methods: bool = False) -> list[Function]:
    top = module.source.tree.body
    methods = [each for owner in top if with_methods and isinstance(owner, ast.ClassDef) for each in owner.body]
    return [
        function
        for function in (*top, *methods)
        if isinstance(function, FUNCTIONS)
        and not function.name.startswith(("test", "pytest_", "main"))
        and len(_outline(function)) >= _MIN_STATEMENTS
    ]


def _body(function: Function) -> list[ast.stmt]:
    body = function.body[ast.get_docstring(function, clean=False) is not None :]
    return [statement for statement in body if not isinstance(statement, ast.Import | ast.ImportFrom)]


def _outline(function: Function) -> tuple[type, ...]:
    """The kinds of its statements: a cheap key, equal for copies."""
    return tuple(type(statement) for statement in statements_in(_body(function)))


def _lookalikes(module: Module, function: Function) -> Iterator[tuple[Module, Function]]:
    folder = posixpath.dirname(module.path)
    for path in module.project.derived(_harness_modules, folder):
        # Of two harness modules, only the later is the copy.
        is_forked = posixpath.basename(path) == posixpath.basename(module.path)  # a whole file is copied with intent
        if not is_forked and (not _is_shared(module.path) or (len(path), path) < (len(module.path), module.path)):
            for other, original in module.project.derived(_by_outline, path).get(_outline(function), ()):
                is_offered = not path.endswith("conftest.py") or other.fixture_decorator(original)
                if is_offered and not _brings_a_rival(other, module) and not _fakes_modules(other):
                    yield other, original


def _brings_a_rival(harness: Module, user: Module) -> bool:
    """A test of one framework often runs where the other is not installed."""
    theirs, ours = (set(_FRAMEWORK.findall(each.source.text)) for each in (harness, user))
    return bool(ours and theirs - ours)


def _fakes_modules(harness: Module) -> bool:
    """Importing it would change what the test's other imports mean."""
    return bool(_FAKES_MODULES.search(harness.source.text)) and not harness.path.endswith("conftest.py")


def _is_shared(path: str) -> bool:
    folder, name = posixpath.split(path.lower())
    named = any(word in name for word in _HARNESS_WORDS) or bool(_TOOL_NAME.search(name))
    named |= any(word in posixpath.basename(folder) for word in _HARNESS_WORDS[:4])
    return named and (not name.startswith("test_") or name.startswith(("test_util", "test_helper", "test_common")))


def _shared_modules(project: Project) -> list[str]:
    return [path for path in project.paths if path.endswith(".py") and _is_shared(path) and project.is_harness(path)]


def _harness_modules(project: Project, folder: str) -> list[str]:
    """The shared modules that a file here can import: beside it, above it, or in a package of helpers there."""

    def home(path: str) -> str:
        above, name = posixpath.split(posixpath.dirname(path))
        return above if any(word in name.lower() for word in _HARNESS_WORDS[:4]) else posixpath.dirname(path)

    return [path for path in project.derived(_shared_modules) if f"{folder}/".startswith(f"{home(path)}/")]


def _by_outline(project: Project, path: str) -> dict[tuple[type, ...], list[tuple[Module, Function]]]:
    index: dict[tuple[type, ...], list[tuple[Module, Function]]] = {}
    holds_tests = re.search(r"(?m)^\s*def test_", project.text(path, needed=False) or "")  # the tests of a `utils`
    if not (holds_tests and "/test_" in f"/{path}") and (module := load(project, path, needed=False)):
        for function in _helpers(module):
            index.setdefault(_outline(function), []).append((module, function))
    return index


def _meaning(module: Module, function: Function) -> list[object]:
    """The body with its locals numbered and its other names resolved. A trivial one equals no other."""
    bindings = module.scopes.bindings(function)
    own = (name for name in bindings if name not in ("self", "cls") and bindings[name][0].how is not How.IMPORTED)
    local = {name: n for n, name in enumerate(own)}
    defaults = [*function.args.defaults, *filter(None, function.args.kw_defaults)]
    marks = [mark for mark in function.decorator_list if last_name(mark) not in ("staticmethod", "classmethod")]
    parts: list[object] = []
    for node in _without_messages([*marks, *defaults, *_body(function)]):
        if isinstance(node, ast.Name):
            parts.append(local[node.id] if node.id in local else _global_meaning(module, node))
        else:
            parts.append((type(node), *(repr(getattr(node, name, "")) for name in ("attr", "arg"))))
            parts += [repr(node.value)] if isinstance(node, ast.Constant) else []
    return parts if len(parts) >= _MIN_NODES else [object()]


def _without_messages(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """A copy often words its failures anew."""
    for node in nodes:
        yield node
        if isinstance(node, ast.Assert):
            nodes.append(node.test)
        elif isinstance(node, ast.Call) and _TAKES_A_MESSAGE.fullmatch(last_name(node)):
            nodes.append(node.func)
        else:
            nodes += ast.iter_child_nodes(node)


def _global_meaning(module: Module, name: ast.Name) -> object:
    if not any(binding.how is How.ASSIGNED for binding in module.scopes.reaching(name)):
        return module.qualified(name).rpartition(".")[2].lstrip("_") or name.id.lstrip("_")
    value = evaluate(module, name)
    return repr(value.data) if value else name.id


def _defect(module: Module, function: Function, other: Module, original: Function) -> Defect:
    there = other.source.place(original, "the harness's own")
    remedy = "Delete this one and use that fixture" if other.path.endswith("conftest.py") else "Import that one"
    return Defect(
        place=module.source.place(function),
        symbol=function.name,
        subject=original.name,
        kind="copy",
        message=f"{code(function.name)} repeats {code(original.name)} at {code(there)}. "
        f"{remedy}, so that a fix reaches both?",
        gist=f"{code(function.name)} repeats a helper of {code(other.path)}",
        related=(there,),
        blame=(module.source.extent(function),),
    )


def check(view: View) -> Iterator[Defect]:
    """A helper that was there before is no copy, even if the harness now gains its twin."""
    change = view.change
    for defect in _copies(view):
        before = change and load(change.base, change.diff.base_path(defect.place.path), needed=False)
        if not before or defect.symbol not in (function.name for function in before.source.functions):
            yield defect


_HELPER = """
    import os


    def {name}(name, default):
        raw = os.environ.get(name, "").strip()
        if not raw:
            return default
        return int(raw)
"""

RULE = Rule(
    id="copied-helper",
    severity=Severity.NIT,
    summary="A new test helper repeats one in a harness module that it could import",
    explanation="""
        Two copies of a helper drift apart: one learns to check the SKIP line and the other does not. The rule compares
        a new function with those of the shared modules beside and above its file, such as `harness.py` and `utils.py`.
        Names of locals, docstrings, messages and formatting do not count.
    """,
    stays_quiet="""
        - Bodies of fewer than three statements, or of a few short ones.
        - Moved code, and a helper that was there before the harness gained its twin.
        - Test functions, and plain functions of a `conftest.py`, which are not meant to be imported.
        - A harness module that imports another framework than the test does, such as torch for a test of JAX, or that
          puts fakes into `sys.modules`.
    """,
    flagged=Example(
        base={"tests/harness.py": _HELPER.format(name="int_setting")},
        files={"tests/test_sizes.py": _HELPER.format(name="_setting")},
        at="tests/test_sizes.py:4",
    ),
    quiet=Example(
        base={"tests/harness.py": _HELPER.format(name="int_setting")},
        files={"tests/test_sizes.py": "from harness import int_setting\n"},
    ),
    check=check,
    compares=True,
)
