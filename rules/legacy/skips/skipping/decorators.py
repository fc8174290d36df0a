"""Decorators that are applied in such a way that the test never runs."""

import ast

from rules.core.finding import Severity
from rules.core.prose import code
from rules.legacy.python import rewrite
from rules.legacy.python.flow import run_by
from rules.legacy.python.module import Definition, Module, last_name
from rules.legacy.python.scopes import parameters
from rules.legacy.skips.skipping.verdict import Verdict
from rules.legacy.suites.model import Test
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function

_MAKE_DECORATORS = ("unittest.skipIf", "unittest.skipUnless", "unittest.skip", "pytest.mark.skipif")


def misapplied(test: Test) -> Verdict | None:
    return _uncalled_factory(test) or _condition_as_reason(test) or _no_cases(test)


def _condition_as_reason(test: Test) -> Verdict | None:
    for mark in test.marks:
        match mark.call:
            case ast.Call(_, [ast.UnaryOp(ast.Not()) | ast.Compare() as given], []) if mark.name == "skip":
                return Verdict(
                    subject="condition as reason",
                    place=mark.place,
                    cause=f"`skip` has no condition, and takes {code(mark.module.source.segment(given))} as its reason",
                    advice=f"Was {code('skipIf' if test.is_unittest else 'skipif')} meant?",
                    severity=Severity.HIGH,
                )
    return None


def _no_cases(test: Test) -> Verdict | None:
    for mark in test.function.decorator_list:
        match mark:
            case ast.Call(ast.Attribute(_, "parametrize"), [_, ast.List([]) | ast.Tuple([])]):
                return Verdict(
                    subject="no cases",
                    place=test.module.source.place(mark),
                    cause="its list of parameters is empty",
                    advice="Restore the cases, or use a plain skip that says why?",
                )
    return None


def _uncalled_factory(test: Test) -> Verdict | None:
    module = test.module
    for mark in test.function.decorator_list:
        if isinstance(mark, ast.Call) or module.qualified(mark).startswith(("pytest.", "unittest.", "torch.")):
            continue
        found = module.resolve(mark)
        if found and found.function and module.project.derived(_makes_a_decorator, found):
            name = module.source.segment(mark)
            needs_nothing = all(default is not None for _, default in parameters(found.function.args))
            return Verdict(
                subject=f"uncalled {name}",
                place=module.source.place(mark),
                outcome="never run",
                cause=f"{code(name)} makes a decorator and is not called here, so that decorator replaces the test",
                advice="Call it.",
                related=(found.place.noted("makes the decorator"),),
                fix=(rewrite.replace(module.source, mark, f"{name}()"),) if needs_nothing else (),
                severity=Severity.HIGH,
            )
    return None


def _makes_a_decorator(project: Project, maker: Definition) -> bool:
    module, function = maker.module, maker.function
    if function is None or function.decorator_list or not function.args.args:
        return False
    returned = [done.value for done in run_by(module.source, function, ast.Return)]
    if not returned or _treats_as_function(module, function, function.args.args[0].arg):
        return False
    return all(value is not None and _is_decorator(module, function, value) for value in returned)


def _is_decorator(module: Module, maker: Function, value: ast.expr) -> bool:
    if isinstance(value, ast.Call):
        return not isinstance(value.func, ast.Call) and module.qualified(value) in _MAKE_DECORATORS
    inner = next((each for each in maker.body if isinstance(each, FUNCTIONS) and each.name == last_name(value)), None)
    if inner is None or len(inner.args.args) != 1 or inner.args.vararg:
        return False
    return _treats_as_function(module, inner, inner.args.args[0].arg)


def _treats_as_function(module: Module, function: Function, name: str) -> bool:
    """Whether the parameter is called, wrapped, returned, or asked what it is."""
    source = module.source
    for use in (each for each in source.within(function, ast.Name) if each.id == name):
        match source.parent(use):
            case ast.Return() | ast.Attribute() | ast.Compare():
                return True
            case ast.Call(callee) if callee is use or isinstance(callee, ast.Call):
                return True
            case ast.Call() as call if last_name(call) in ("wraps", "callable", "isinstance", "isfunction", "isclass"):
                return True
    return False
