"""What the code around a launch does that bears on how the launch is judged."""

import ast
import re

from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.python.launch_calls import Site
from rules.legacy.python.launch_nodes import Launch
from rules.legacy.python.launch_uses import Use, only_shows
from rules.legacy.python.module import last_name
from rules.legacy.python.values import condition

_READS = regex(r"read|load|open|exists|is_?file|glob|listdir|getsize|parse|check|verif|compare|validat", re.I)
_CATCHES = ("CalledProcessError", "SubprocessError", "Exception", "BaseException", "ProcessRaisedException")


def is_judged_by_status_alone(launch: Launch) -> bool:
    uses = launch.uses
    if uses.escapes or not (launch.raises or uses.status) or swallowing_handler(launch):
        return False
    if not all(_explains_failure(use, uses.status) or _is_switched_off(use, launch) for use in uses.output):
        return False
    return not any(map(expects_failure, uses.status)) and not inspects_afterwards(launch)


def _explains_failure(use: Use, checks: list[Use]) -> bool:
    """Output that is read only after a non-zero status says nothing about a pass."""
    statuses = {check.node for check in checks}
    for test, outcome in use.module.scopes.guards(use.node):
        means_failure = not isinstance(test, ast.Compare | ast.UnaryOp) or "!=" in use.module.source.segment(test)
        if use.module.source.parent(test) in statuses and means_failure == outcome:
            return True
    return False


def _is_switched_off(use: Use, launch: Launch) -> bool:
    """A helper's check that this call's arguments leave out."""
    frame = launch.frames.get(use.module.source.function_of(use.node))
    guards = use.module.scopes.guards(use.node)
    return frame is not None and any(condition(use.module, test, frame) is (not taken) for test, taken in guards)


def expects_failure(use: Use) -> bool:
    match use.node:
        case ast.Assert(ast.Compare(_, [ast.NotEq() | ast.Gt()], [ast.Constant(0)])):
            return True
        case ast.Assert(ast.Compare(_, [ast.Eq()], [ast.Constant(int(status))])):
            return status != 0
        case ast.Assert(ast.Compare(ast.Constant(str(text)), [ast.In()])):
            return bool(re.search("error|invalid|must|cannot|exception|usage", text, re.I))
    return last_name(use.node) == "assertNotEqual"


def inspects_afterwards(launch: Launch, *, asserts: bool = False) -> bool:
    """Whether a file that the program wrote, or pytest's capture of its output, is looked at.

    With `asserts`, any later assertion counts.
    """
    holders = {use.module.source.function_of(use.node) for use in launch.uses.status}
    for site in launch.chain:
        source = site.module.source
        scope, end = source.function_of(site.node) or source.tree, site.node.end_lineno or 0
        if _is_meant_to_raise(site) or (asserts and any(one.lineno > end for one in source.within(scope, ast.Assert))):
            return True
        for call in source.within(scope, ast.Call):
            name = last_name(call)
            looks = _READS.search(name) or (asserts and name.startswith("assert"))
            if (
                call.lineno > end
                and looks
                and not _is_only_shown(site, call)
                and name not in ("check_returncode", "check_call", "check_output")
            ):
                callee = site.module.resolve(call)
                if callee is None or callee.function is None or callee.function not in holders:
                    return True
    return False


def _is_only_shown(site: Site, call: ast.Call) -> bool:
    statement = site.module.source.statement_of(call)
    if isinstance(statement, ast.Assert):
        return not site.module.source.contains(statement.test, call)
    is_message = isinstance(statement, ast.Expr) and last_name(statement.value) == "fail"
    return (
        is_message or isinstance(statement, ast.Raise) or (isinstance(statement, ast.Expr) and only_shows([statement]))
    )


def _is_meant_to_raise(site: Site) -> bool:
    blocks = (outer for outer in site.module.source.ancestors(site.node) if isinstance(outer, ast.With))
    return any("raises" in last_name(item.context_expr).lower() for block in blocks for item in block.items)


def swallowing_handler(launch: Launch) -> Place | None:
    """The `except` that catches a checked launch's failure and only prints it."""
    for site in reversed(launch.chain) if launch.raises else ():
        source = site.module.source
        for attempt in source.ancestors(site.node):
            if isinstance(attempt, ast.Try) and any(source.contains(step, site.node) for step in attempt.body):
                for handler in attempt.handlers:
                    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
                    if any(kind is None or last_name(kind) in _CATCHES for kind in kinds):
                        body = [step for step in handler.body if not isinstance(step, ast.Continue)]
                        return source.place(handler) if only_shows(body) and _ends_there(site, attempt) else None
    return None


def _ends_there(site: Site, attempt: ast.Try) -> bool:
    """Nothing records that the attempt succeeded, as a retry loop or a tally of passes would."""
    source = site.module.source
    after = [step for step in (*attempt.body, *attempt.orelse) if step.lineno > site.node.lineno]
    return only_shows(after) and not isinstance(source.statement_of(site.node), ast.Return | ast.Assign)
