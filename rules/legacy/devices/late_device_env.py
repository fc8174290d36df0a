"""`*_VISIBLE_DEVICES` is set when the runtime has already read it."""

import ast
import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core import prose, roles
from rules.core.finding import Defect, Severity
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.devices.residence import harness_and_examples
from rules.legacy.devices.startup import Search, Step, Trail, steps_of
from rules.legacy.libraries import VISIBILITY_VARIABLE, Trait, last_names
from rules.legacy.python.flow import (
    callers,
    calls_with,
    end_of,
    exclusive,
    frame_of,
    ingredients,
    modules_with,
    run_by,
    spelling,
)
from rules.legacy.python.module import Module, argument, dotted, last_name, load
from rules.legacy.suites.fixtures import requested
from rules.syntax.python.source import FUNCTIONS, Function

_WORD = "_VISIBLE_DEVICES"
_CHILD = regex(r"subprocess|multiprocessing|^ray\.|^os\.(system|exec|spawn|popen)|spawn|Process|Pool|launch|Popen")
_SAVED = regex(r"old|orig|prev|saved|backup|restore", re.I)
_STARTS = regex(rf"\.({'|'.join(sorted(last_names(Trait.STARTS)))})\(")
_GPU_LIBRARY = regex(r"torch\.cuda|cupy|jax")
_SET_UP = regex(r"setUp(Class|Module)?|setup_(class|method|module|function)")
_MAX_CALLERS = 3


def _settings(module: Module) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """The statements that set such a variable for this process, with its name."""
    source = module.source
    keys: list[tuple[ast.expr, ast.AST]] = [
        (target, target.slice)
        for target in source.nodes(ast.Subscript)
        if isinstance(target.ctx, ast.Store) and module.qualified(target.value) == "os.environ"
    ]
    for call in calls_with(module, ("setenv", "putenv", "setdefault", "update", "dict")):
        patches = dotted(call.func).endswith("patch.dict") and call.args and "environ" in source.segment(call.args[0])
        if patches or last_name(call) == "setenv" or module.qualified(call).startswith(("os.environ.", "os.putenv")):
            given = argument(call, 1 if patches else 0)
            named = (given.keys if isinstance(given, ast.Dict) else [given]) if given else []
            keys += [(call, key) for key in (*named, *call.keywords) if key]
    for merge in source.nodes(ast.AugAssign):
        if isinstance(merge.value, ast.Dict) and module.qualified(merge.target) == "os.environ":
            keys += [(merge.value, key) for key in merge.value.keys if key]
    for node, key in keys:
        if name := next(filter(VISIBILITY_VARIABLE.fullmatch, _names(module, key)), None):
            statement = source.statement_of(node)
            if not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                yield node if isinstance(statement, ast.With) else statement, name


def _names(module: Module, key: ast.AST) -> Iterator[str]:
    if isinstance(key, ast.keyword):
        yield key.arg or ""
    elif isinstance(key, ast.expr):
        bindings = module.scopes.reaching(key) if isinstance(key, ast.Name) else []
        for value in (key, *(binding.value for binding in bindings if binding.value)):
            yield from (str(part.value) for part in ingredients(module, value) if isinstance(part, ast.Constant))


def _restores(module: Module, setting: ast.AST) -> bool:
    source = module.source
    frame = frame_of(source, setting)
    closing = source.enclosing(setting, ast.Try)
    return (
        any(_SAVED.search(name.id) for name in source.within(setting, ast.Name))
        or "teardown" in source.symbol(setting).lower()
        or any(end_of(pause) < end_of(setting) for pause in run_by(source, frame, ast.Yield))
        or any(source.contains(last, setting) for last in (closing.finalbody if closing else ()))
    )


def _is_for_this_process(module: Module, setting: ast.AST, depth: int = 0) -> bool:
    """Tests also set the variable for a child, or to see how the code under test parses it."""
    source = module.source
    frame = frame_of(source, setting)
    later = [step for step in steps_of(module, frame, as_script=True) if end_of(step) > end_of(setting)]
    later += [step for test in _tests_set_up_by(module, frame) for step in steps_of(module, test)]
    if any(_launches(module, step) for step in later if isinstance(step, ast.Call)):
        return False
    if not isinstance(frame, FUNCTIONS) or frame.name.startswith("pytest_"):
        return True
    if module.fixture_decorator(frame) and "worker" in source.segment(frame).lower():
        return True
    if Search(follows_imports=False).among(module, later):
        return True
    return depth < _MAX_CALLERS and any(_is_for_this_process(module, c, depth + 1) for c in callers(module, frame)[:4])


def _tests_set_up_by(module: Module, frame: ast.AST) -> list[Function]:
    if not isinstance(frame, FUNCTIONS):
        return []
    source, fixture = module.source, module.fixture_decorator(frame)
    for_all = _SET_UP.fullmatch(frame.name) or (fixture and "autouse=True" in spelling(source, fixture))
    functions: list[Function] = source.within(source.parent(frame) or source.tree, *FUNCTIONS)
    return [
        test
        for test in functions
        if test.name.startswith("test") and (for_all or (fixture and frame.name in (a.arg for a in test.args.args)))
    ]


def _launches(module: Module, call: ast.Call) -> bool:
    helper = module.resolve(call)
    calls = [(module, call)]
    if helper and helper.function:
        calls += [(helper.module, inner) for inner in helper.module.source.within(helper.function, ast.Call)]
    return any(_CHILD.search(holder.qualified(each) or last_name(each)) for holder, each in calls)


def _start_before(module: Module, node: ast.AST, search: Search, depth: int = 0) -> Trail:
    frame = frame_of(module.source, node)
    earlier = [
        step
        for step in steps_of(module, frame, as_script=True)
        if end_of(step) <= end_of(node) and step is not node and not exclusive(module, step, node)
    ]
    if (trail := search.among(module, earlier)) or not isinstance(frame, FUNCTIONS):
        return trail
    if (calls := callers(module, frame)[:4]) and not _is_a_worker(module, frame):
        trails = (_start_before(module, call, search, depth + 1) for call in calls if depth < _MAX_CALLERS)
        return next(filter(None, trails), ())
    fixtures = (each for name in _requested(module, frame) if (each := module.fixture(name, frame)) and each.function)
    trails = (search.among(each.module, _set_up_of(each.module, each.node)) for each in fixtures)
    return next(filter(None, trails), ()) or search.in_frame(module, module.source.tree)


def _requested(module: Module, function: Function) -> list[str]:
    return requested(function) if function.name.startswith("test") or module.fixture_decorator(function) else []


def _set_up_of(module: Module, fixture: ast.AST) -> list[Step]:
    pauses = run_by(module.source, fixture, ast.Yield)
    return [step for step in steps_of(module, fixture) if not pauses or end_of(step) <= end_of(pauses[0])]


def _is_a_worker(module: Module, function: Function) -> bool:
    """It is meant for a process of its own, whatever a direct call for a single worker may have run before."""
    starts = calls_with(module, ("spawn", "start_processes", "Process"))
    return any(last_name(given) == function.name for call in starts if (given := argument(call, 0, "target")))


def _start_in_conftests(module: Module, search: Search) -> Trail:
    """pytest imports them before the files below them."""
    name = module.path.rpartition("/")[2]
    if name != "conftest.py" and not name.startswith("test_"):
        return ()
    return next(filter(None, (search.in_frame(each, each.source.tree) for each in module.conftests())), ())


def _affected_files(view: View) -> list[str]:
    """The files in focus, and all that set such a variable if a changed module starts the runtime on import."""
    project, paths = view.project, list(harness_and_examples(view))
    for path in view.files if view.focus is not None else ():
        importable = path.endswith(".py") and not path.rpartition("/")[2].startswith("test_")
        text = project.text(path, needed=False) or "" if importable and not roles.is_vendored(path) else ""
        module = load(project, path, needed=False) if _GPU_LIBRARY.search(text) and _STARTS.search(text) else None
        if module and Search(follows_imports=False).in_frame(module, module.source.tree):
            setters = View(project, frozenset(project.search([_WORD], "*.py")))
            return sorted({*paths, *harness_and_examples(setters)})
    return paths


def check(view: View) -> Iterator[Defect]:
    for module in modules_with(view.project, _affected_files(view), _WORD):
        source = module.source
        for setting, name in _settings(module):
            if _restores(module, setting) or not _is_for_this_process(module, setting):
                continue
            search = Search(on_rocm=name.startswith(("HIP", "ROCR")))
            if not (trail := _start_before(module, setting, search) or _start_in_conftests(module, search)):
                continue
            start = trail[-1]
            way = f", reached from {prose.code(trail[0])}" if trail[1:] else ""
            yield Defect(
                place=source.place(setting),
                symbol=source.symbol(setting),
                subject="visible devices",
                message=f"{prose.code(name)} is set after the GPU runtime has started, in {prose.code(start.note)} at "
                f"{prose.code(start)}{way}. The runtime reads it only once, so this process keeps the cards that it "
                "saw then. Set it before that runs?",
                gist=f"{prose.code(name)} is set too late to take effect",
                kind="late setting",
                related=(start.noted("starts the runtime"), *(step.noted("leads there") for step in trail[:-1])),
                blame=trail,
            )


_PIN = 'os.environ["HIP_VISIBLE_DEVICES"] = os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]\n'
_PROBE = "HAS_GPU = torch.cuda.is_available()\n"
_IMPORTS = "import os\n\nimport torch\n\n"

RULE = Rule(
    id="late-device-env",
    severity=Severity.MEDIUM,
    summary="`*_VISIBLE_DEVICES` is set after the GPU runtime has started.",
    explanation="CUDA and ROCm read these variables once, when they start. `is_available`, `current_device`, a "
    "device's properties and a tensor on a device all start them, also in a fixture that the test asks for, "
    "in a module that is imported on the way or "
    "in a `conftest.py` above. A later setting is ignored, so workers that should each have a card all land on the "
    "first.\n\nSet the variable before those calls and imports, at the top of the outermost `conftest.py`.",
    stays_quiet="A setting for a child process; a bare `import torch` and `device_count()`, which start nothing; "
    "putting an old value back; a test that sets the variable and uses no GPU afterwards.",
    flagged=Example(files={"tests/conftest.py": _IMPORTS + _PROBE + _PIN}, at="tests/conftest.py:6"),
    quiet=Example(files={"tests/conftest.py": _IMPORTS + _PIN + _PROBE}),
    check=check,
)
