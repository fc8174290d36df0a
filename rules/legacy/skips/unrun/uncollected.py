"""Tests that no runner can see: replaced by a second definition, or under a name that pytest passes over."""

import ast
import posixpath
import re
from collections.abc import Iterator

from rules.core.announcements import says_it_is_off
from rules.core.finding import Defect
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.roles import is_test_module
from rules.facts.view import Change
from rules.legacy.python.module import Definition, Module, last_name, load
from rules.legacy.python.scopes import How
from rules.legacy.suites.collect import (
    Naming,
    configuration_for,
    constructor_of,
    flag_of,
    lineage,
    outside_bases,
)
from rules.legacy.suites.coverage import coverage_of
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function

_MISSPELLED = regex(r"(tset|tets|tes|tst|est|etst|teest|ttest|Test|TEST)_\w+")
_PREFIXED = regex(r"def (\w{1,20}?(test_\w+))\(")
_UNPREFIXED = regex(r"def test_(\w+)\(")
_NO_TEST = regex(r"^_|main|set_?up|tear_?down|bench|perf|profil|debug|manual|disable|skip|run_?test|test_", re.I)
_CALLED_BY_RUNNER = regex(r"(async)?(set_?up|tear_?down)(_?(method|class|module|function))?|runTest|pytest_\w+", re.I)
_MEANT_AS_BASE = regex(r"^_|Base|Mixin|Abstract|Template|Common")


def uncollected(project: Project, path: str) -> Iterator[Defect]:
    if not is_test_module(path) or not (module := load(project, path)):
        return
    naming = Naming.of(configuration_for(project, path))
    tree = module.source.tree
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    for block in (tree.body, *(owner.body for owner in classes)):
        yield from _replaced(module, block, naming)
        for function in block:
            if isinstance(function, FUNCTIONS):
                yield from _misnamed(module, function, naming)
    for owner in classes:
        yield from _passed_over(module, owner, naming)
        yield from _never_awaited(module, owner)
    for function in module.source.functions:
        yield from _nested(module, function, naming)


def renamed_away(change: Change, path: str) -> Iterator[Defect]:
    """Tests that the change switches off by adding a prefix to their names, or by taking one off."""
    text = change.head.text(path) or ""
    before = change.base.text(change.diff.base_path(path), needed=False) or ""
    names = {new for new, old in _PREFIXED.findall(text) if f"def {old}(" in before and f"def {old}(" not in text}
    names |= {new for new in _UNPREFIXED.findall(before) if f"def {new}(" in text and f"def test_{new}(" not in text}
    if names and (module := load(change.head, path)):
        naming = Naming.of(configuration_for(change.head, path))
        for function in module.source.functions:
            if function.name in names and f"def {function.name}(" not in before:
                yield from _misnamed(module, function, naming, was_test=True)


def _methods(owner: ast.ClassDef, naming: Naming) -> list[Function]:
    return [node for node in owner.body if isinstance(node, FUNCTIONS) and _is_test(node, naming)]


def _is_test(node: ast.stmt, naming: Naming) -> bool:
    if isinstance(node, ast.ClassDef):
        return bool(_methods(node, naming))
    marks = [last_name(mark) for mark in getattr(node, "decorator_list", ())]
    is_other = any(mark in ("fixture", "overload", "register", "setter", "property", "skip") for mark in marks)
    return isinstance(node, FUNCTIONS) and naming.is_function(node.name) and not is_other


def _uses(module: Module, name: str) -> list[int]:
    """The lines on which the file refers to a name."""
    source = module.source
    if source.text.count(name) < 2:
        return []
    named = [node for node in source.nodes(ast.Name, ast.Attribute) if last_name(node) == name]
    return [node.lineno for node in (*named, *(node for node in source.nodes(ast.Constant) if node.value == name))]


def _is_used(module: Module, name: str) -> bool:
    if _uses(module, name) or re.search(r"\b(globals|locals|__subclasses__)\(", module.source.text):
        return True
    stem = posixpath.basename(module.path).removesuffix(".py")
    texts = (
        module.project.text(path, needed=False) for path in module.project.search([name], "*.py") if path != module.path
    )
    return any(text is None or stem in text for text in texts)


def _is_taken_otherwise(module: Module, definition: Function | ast.ClassDef) -> bool:
    """A hook may collect what pytest would not, and a lane may give it other patterns by `-o` or `-c`."""
    project, inside = module.project, f"{module.source.symbol(definition)}."
    if project.search(["def pytest_pycollect_makeitem"], "*.py"):
        return True
    runs = coverage_of(project).reaching(module.path) if project.search(["python_classes", "python_functions"]) else ()
    return any(
        f"{test.symbol}.".startswith(inside) for run, _ in runs for test in run.selection.tests(module.path) or ()
    )


def _replaced(module: Module, block: list[ast.stmt], naming: Naming) -> Iterator[Defect]:
    source = module.source
    latest: dict[str, Function | ast.ClassDef] = {}
    for second in block:
        if not isinstance(second, (*FUNCTIONS, ast.ClassDef)):
            continue
        first, latest[second.name] = latest.get(second.name), second
        if first is None or not _is_test(first, naming) or ast.dump(first) == ast.dump(second):
            continue
        if any(first.lineno < line <= second.lineno for line in _uses(module, first.name)):
            continue
        lost = "the earlier one's tests never run" if isinstance(first, ast.ClassDef) else "the earlier one never runs"
        yield Defect(
            place=source.place(second),
            symbol=source.symbol(second),
            subject="defined twice",
            message=f"The {code(second.name)} at line {second.lineno} replaces the one at line {first.lineno}, so "
            f"{lost}. Rename one of them, or delete the first if it is obsolete.",
            gist=f"a second {code(second.name)} replaces the first",
            related=(source.place(first, "never runs"),),
            blame=(source.place(first),),
            magnitude=sum(getattr(node, "name", "") == second.name for node in block),
        )


def _misnamed(module: Module, function: Function, naming: Naming, *, was_test: bool = False) -> Iterator[Defect]:
    if naming.is_function(function.name) or _CALLED_BY_RUNNER.fullmatch(function.name):
        return
    if module.fixture_decorator(function) or flag_of([Definition(module, function)]) is not None:
        return
    marks = [module.qualified(mark) for mark in function.decorator_list]
    if "pytest.mark.skip" in marks or says_it_is_off(ast.get_docstring(function) or ""):
        return
    is_marked = any(mark.startswith("pytest.mark.") for mark in marks)
    is_meant = was_test or is_marked or _MISSPELLED.fullmatch(function.name) or _lacks_only_the_name(module, function)
    if is_meant and not _is_used(module, function.name) and not _is_taken_otherwise(module, function):
        yield Defect(
            place=module.source.place(function),
            symbol=module.source.symbol(function),
            subject="name not collected",
            message=f"{code(function.name)} is written as a test, but pytest collects only functions named "
            f"{_patterns(naming.functions)} and nothing calls it, so it never runs. "
            "Rename it, or skip it with a reason?",
            gist=f"pytest does not collect {code(function.name)}",
            kind="name not collected",
        )


def _lacks_only_the_name(module: Module, function: Function) -> bool:
    """It takes nothing, gives nothing and checks something, right after a test."""
    source = module.source
    block = getattr(source.parent(function), "body", [])
    before = block[block.index(function) - 1] if block.index(function) else None
    if not isinstance(before, FUNCTIONS) or not before.name.startswith("test") or _NO_TEST.search(function.name):
        return False
    if function.decorator_list or [each.arg for each in function.args.args] not in ([], ["self"]):
        return False
    own = [
        each
        for each in source.within(function, ast.Assert, ast.Call, ast.Return)
        if source.function_of(each) is function
    ]
    gives = any(isinstance(each, ast.Return) and each.value for each in own)
    return not gives and any(isinstance(each, ast.Assert) or last_name(each).startswith("assert") for each in own)


def _passed_over(module: Module, owner: ast.ClassDef, naming: Naming) -> Iterator[Defect]:
    methods = _methods(owner, naming)
    if not methods or _MEANT_AS_BASE.search(owner.name):
        return
    family = lineage(Definition(module, owner))
    if any(name != "object" for _, _, name in outside_bases(family)) or flag_of(family) is False:
        return
    if any(not module.qualified(mark).startswith("pytest.mark.") for mark in owner.decorator_list):
        return
    constructor = constructor_of(family)
    if not naming.is_class(owner.name) and not flag_of(family):
        if constructor or not any(method.name.startswith("test_") for method in methods):
            return
        cause, advice = f"pytest collects only classes named {_patterns(naming.classes)}", "Rename the class."
    elif constructor:
        cause, advice = "pytest does not collect a class that has a constructor", "Move its set-up to `setup_method`."
    else:
        return
    if not _is_used(module, owner.name) and not _is_taken_otherwise(module, owner):
        verb = "runs" if len(methods) == 1 else "run"
        yield Defect(
            place=module.source.place(owner),
            symbol=owner.name,
            subject="class not collected",
            message=f"The {counted(len(methods), 'test')} of {code(owner.name)} never {verb}: {cause}. {advice}",
            gist=f"pytest does not collect {code(owner.name)}",
            related=(constructor.place.noted("the constructor"),) if constructor else (),
            blame=(constructor.place,) if constructor else (),
        )


def _never_awaited(module: Module, owner: ast.ClassDef) -> Iterator[Defect]:
    if owner.decorator_list or owner.keywords or list(map(module.qualified, owner.bases)) != ["unittest.TestCase"]:
        return
    methods = (each for each in owner.body if isinstance(each, ast.AsyncFunctionDef) and each.name.startswith("test"))
    for method in methods:
        only_marked = all(module.qualified(mark).startswith("pytest.mark.") for mark in method.decorator_list)
        if only_marked and not _uses(module, method.name) and not _is_used(module, owner.name):
            yield Defect(
                place=module.source.place(method),
                symbol=module.source.symbol(method),
                subject="never awaited",
                message=f"`TestCase` does not await {code(method.name)}, so it passes without running. "
                "Derive the class from `unittest.IsolatedAsyncioTestCase`.",
                gist=f"{code(method.name)} is never awaited",
                kind="never awaited",
            )


def _nested(module: Module, function: Function, naming: Naming) -> Iterator[Defect]:
    outer = module.source.parent(function)
    if not (isinstance(outer, FUNCTIONS) and function.name.startswith("test_") and naming.is_function(outer.name)):
        return
    only_marked = all(module.qualified(mark).startswith("pytest.mark.") for mark in function.decorator_list)
    is_closure = any(
        binding.how is not How.IMPORTED and module.source.function_of(binding.node) is outer
        for name in module.source.within(function, ast.Name)
        for binding in module.scopes.reaching(name)
    )
    if only_marked and not is_closure and not _uses(module, function.name) and "locals(" not in module.source.text:
        yield Defect(
            place=module.source.place(function),
            symbol=module.source.symbol(function),
            subject="nested in a test",
            message=f"{code(function.name)} is defined inside {code(outer.name)} and never called, so it never runs. "
            "Is it indented too far?",
            gist=f"{code(function.name)} is nested in another test and never runs",
            kind="nested in a test",
        )


def _patterns(patterns: tuple[str, ...]) -> str:
    return " or ".join(code(pattern if "*" in pattern else f"{pattern}*") for pattern in patterns)
