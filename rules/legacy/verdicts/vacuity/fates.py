"""What becomes of a result: whether it is only shown, and whether something else judges it."""

import ast

from rules.legacy.python.flow import callers, end_of, reads, spelling
from rules.legacy.python.module import Module
from rules.legacy.python.scopes import How
from rules.legacy.verdicts.vacuity.checks import checks_of, is_output, is_test, only_rules_out_nan

_MAX_USES = 30
_MAX_CALLERS = 8


def only_shown(module: Module, node: ast.expr) -> bool:
    """Whether the value is dropped, or ends up in a print or a log and nowhere else."""
    source = module.source
    uses: list[ast.expr] = [node]
    for count, use in enumerate(uses):
        statement = source.statement_of(use)
        if isinstance(statement, ast.Assign) and count < _MAX_USES:
            for target in (part for whole in statement.targets for part in getattr(whole, "elts", [whole])):
                if not isinstance(target, ast.Name):
                    return False
                uses += [read for read in reads(module, target.id, statement)[:_MAX_USES] if read not in uses]
        elif isinstance(statement, ast.If):
            if (kept := tallies(module, statement)) is None:
                return False
            uses += [read for read in kept[:_MAX_USES] if read not in uses and count < _MAX_USES]
        elif not isinstance(statement, ast.Expr) or not (statement.value is use or is_output(statement.value)):
            return False
    return len(uses) <= _MAX_USES


def tallies(module: Module, branch: ast.If) -> list[ast.Name] | None:
    """Where the flags, counts and lists that a branch keeps are read. None if it does more than that and print."""
    source, function = module.source, module.source.function_of(branch)
    found: list[ast.Name] = []
    for statement in (*branch.body, *branch.orelse):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant()) | ast.AugAssign(ast.Name(name), _, ast.Constant()):
                pass
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"))):
                pass
            case ast.Pass():
                continue
            case ast.Expr(value) if is_output(value):
                continue
            case _ if is_local_to(module, branch, statement):
                continue
            case _:
                return None
        made = module.scopes.bindings(function).get(name) if function else None
        if not function or not made or not isinstance(made[0].value, ast.Constant | ast.List):
            return None
        if made[0].how is not How.ASSIGNED or any(source.within(function, kind) for kind in (ast.Global, ast.Nonlocal)):
            return None
        mentions = (each for each in source.within(function, ast.Name) if each.id == name)
        found += [each for each in mentions if isinstance(each.ctx, ast.Load) and not source.contains(branch, each)]
    return found


def is_local_to(module: Module, block: ast.AST, statement: ast.stmt) -> bool:
    """An assignment that only its own block reads, such as that of a message."""
    match statement:
        case ast.Assign([ast.Name(name)]):
            uses = reads(module, name, statement)
            return bool(uses) and all(module.source.contains(block, use) for use in uses)
    return False


def returns_a_value(module: Module, function: ast.AST | None) -> bool:
    return function is not None and any(done.value for done in module.source.within(function, ast.Return))


def leads_to_a_check(module: Module, node: ast.AST, depth: int = 0) -> bool:
    """Whether something else judges the result: later in the function, or anywhere in those that call it."""
    source = module.source
    function = source.function_of(node)
    if function is None:
        return bool(checks_of(module, source.tree))
    if any(
        depth or end_of(check) > end_of(node) or _shares_operands(module, check, node)
        for check in checks_of(module, function)
        if not only_rules_out_nan(check)
    ):
        return True
    if is_test(module, function):
        return False
    calls = callers(module, function)
    if not calls or len(calls) > _MAX_CALLERS or depth > 2:
        return True
    return any(leads_to_a_check(module, call, depth + 1) for call in calls)


def _shares_operands(module: Module, check: ast.AST, node: ast.AST) -> bool:
    given = {spelling(module.source, each) for each in node.args[:2]} if isinstance(node, ast.Call) else set()
    return bool(given & {name.id for name in module.source.within(check, ast.Name)})
