"""Skips for a server of the project's own that did not come up."""

import ast
import re

from rules.core.finding import Defect
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.legacy.python.module import Module, last_name
from rules.legacy.python.skipping import fails, in_harness
from rules.legacy.skips.attempts import command_attempt, is_product

_READINESS = regex(
    r"wait|ready|health|alive|started|is_up|poll|ping|connect|listening|reachable|running|deadline|urlopen", re.I
)
_NOT_STARTED = regex(
    r"(not|n't|never|fail\w*|unable|time[ds]? ?out)\b.{0,30}(start|ready|health|come up|came up|respond|launch)", re.I
)
_NO_SUCH_PROGRAM = regex(r"FileNotFoundError|ImportError|ModuleNotFoundError|PermissionError")


def unstarted_server(module: Module, skip: ast.stmt, place: Place) -> Defect | None:
    server = _server_started(module, skip) if _means_not_started(module, skip) else None
    if server is None:
        return None
    return Defect(
        place=place,
        symbol=module.source.symbol(skip),
        subject="server",
        kind="server",
        message=f"If the server that {code(server)} starts does not come up, its tests are skipped. "
        "A change that breaks start-up then stays green. Fail here, with the server's output?",
        gist="a server that does not start skips its tests green",
        related=(server.noted("the server is started"),),
        blame=(server,),
    )


def _server_started(module: Module, skip: ast.stmt) -> Place | None:
    function = module.source.function_of(skip)
    calls = module.source.within(function, ast.Call) if function else []
    return next(
        (module.source.place(call) for call in calls if call.lineno < skip.lineno and _starts(module, call)), None
    )


def _starts(module: Module, call: ast.Call) -> bool:
    name = last_name(call).lower()
    if name in ("process", "thread"):
        return "serv" in ast.unparse(call).lower()
    if module.qualified(call) == "subprocess.Popen":
        return command_attempt(module, call, starts_process=True) is not None
    if re.search("serve|daemon", name) and is_product(module, call.func):
        return True
    helper = in_harness(module, call) if "Popen" in module.source.text or "serv" in name else None
    if helper is None or helper.function is None:
        return False
    inner = helper.module.calls("subprocess.Popen", within=helper.node)
    started = [(module, call), *((helper.module, each) for each in inner)] if inner else []
    return any(command_attempt(owner, each, starts_process=True) for owner, each in started)


def _means_not_started(module: Module, skip: ast.stmt) -> bool:
    source = module.source
    guards = [test for test, _ in module.scopes.guards(skip)]
    if len(guards) > 1 or any(source.within(test, ast.Compare) and " in " in ast.unparse(test) for test in guards):
        return False  # one named condition among the ways to fail
    asked: list[ast.AST] = [*guards]
    match parent := source.parent(skip):
        case ast.For() | ast.While() if skip in parent.orelse:
            return True  # the tries ran out
        case ast.ExceptHandler(kind):
            if fails(module, parent) or (kind and _NO_SUCH_PROGRAM.fullmatch(last_name(kind))):
                return False
            asked += getattr(source.parent(parent), "body", [])
    names = (last_name(each) for node in asked for each in source.within(node, ast.Name, ast.Attribute))
    return any(map(_READINESS.search, names)) or bool(_NOT_STARTED.search(ast.unparse(skip)))
