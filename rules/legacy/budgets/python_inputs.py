"""Python that works out a timeout from a count which is scraped from text, and may quietly come to nothing."""

import ast
from collections.abc import Iterator

from rules.core.finding import Defect
from rules.core.prose import code
from rules.legacy.budgets.figures.timed_lines import python_times
from rules.legacy.python.module import Module, argument, last_name

_COUNTS = ("len", "sum", "count")
_MATCHES = ("search", "match", "fullmatch", "findall")
_MAX_STEPS = 4


def unchecked_counts(module: Module) -> Iterator[Defect]:
    source = module.source
    for _, time, _ in python_times(module, source.tree):
        products = (each for each in source.within(time, ast.BinOp) if not isinstance(each.op, ast.Add | ast.Sub))
        for name in {name.id: name for each in products for name in source.within(each, ast.Name)}.values():
            steps = list(_assignments_behind(module, name, _MAX_STEPS))
            if steps and _may_be_empty(module, steps) and not _is_checked(module, steps):
                use = source.place(time)
                yield Defect(
                    place=source.place(steps[0]),
                    symbol=source.symbol(steps[0]),
                    subject=name.id,
                    message=f"Nothing checks {code(name.id)}, which is parsed out of other text. If that finds "
                    f"nothing, the timeout at {code(use)} is quietly worked out from a wrong figure. "
                    "Stop unless it is a positive number?",
                    gist=f"{code(name.id)} feeds a timeout unchecked",
                    related=(use.noted("the timeout is worked out here"),),
                    blame=(use,),
                )


def _assignments_behind(module: Module, name: ast.Name, steps: int) -> Iterator[ast.Assign]:
    bindings = module.scopes.reaching(name)
    if steps and len(bindings) == 1 and isinstance(statement := bindings[0].node, ast.Assign):
        yield statement
        for inner in module.source.within(statement.value, ast.Name)[:8]:
            yield from _assignments_behind(module, inner, steps - 1)


def _may_be_empty(module: Module, steps: list[ast.Assign]) -> bool:
    """It counts the output of a command that may have failed, or falls back where a pattern does not match."""
    calls = [call for step in steps for call in module.source.within(step.value, ast.Call)]
    names = set(map(last_name, calls))
    if not names.isdisjoint(_COUNTS) and any(_fails_in_silence(module, call) for call in calls):
        return True
    falls_back = any(module.source.within(step.value, ast.IfExp, ast.BoolOp) for step in steps)
    return falls_back and any(module.qualified(call.func) in [f"re.{each}" for each in _MATCHES] for call in calls)


def _fails_in_silence(module: Module, call: ast.Call) -> bool:
    name = module.qualified(call.func)
    return name in ("subprocess.getoutput", "os.popen") or (
        name == "subprocess.run" and argument(call, None, "check") is None
    )


def _is_checked(module: Module, steps: list[ast.Assign]) -> bool:
    source = module.source
    names = {last_name(target) for step in steps for target in step.targets}
    tests = [
        *(node.test for node in source.nodes(ast.Assert)),
        *(node.test for node in source.nodes(ast.If) if source.within(node, ast.Raise, ast.Return, ast.Expr)),
    ]
    checks = [*tests, *(call for call in source.nodes(ast.Call) if last_name(call).startswith(("assert", "check_ret")))]
    return any(name.id in names for check in checks for name in source.within(check, ast.Name))
