"""The Python half of `silent-skip`: failures that are caught, or tested for, and end in a skip."""

import ast
import re
from collections.abc import Iterator

from rules.finding import Defect, Place
from rules.project import Project
from rules.prose import code
from rules.python.imports import find_module
from rules.python.module import Module, argument, last_name, load
from rules.python.scopes import How, statements_in
from rules.python.skipping import Gate, exits_green, fails, gate_fed_by, is_skip
from rules.rule import View
from rules.skips.attempts import PROBES, Act, Attempt, attempts, command_attempt, command_line, own_import

_ANY = frozenset({"Exception", "BaseException"})
_PROCESS_ERRORS = frozenset({"CalledProcessError", "SubprocessError", "TimeoutExpired", "TimeoutError", "OSError"})
_BROAD = {
    Act.IMPORT: _ANY | {"ImportError", "ModuleNotFoundError", "OSError", "RuntimeError"},
    Act.CALL: _ANY | {"RuntimeError", "AssertionError", "TimeoutError"},
    Act.BUILD: _ANY | _PROCESS_ERRORS | {"RuntimeError"},
    Act.LAUNCH: _ANY | _PROCESS_ERRORS | {"RuntimeError"},
    Act.PROBE: _ANY
    | _PROCESS_ERRORS
    | {"RuntimeError", "ValueError", "NVMLError", "CUDARuntimeError", "AmdSmiException"},
}
_NOUNS = {
    Act.PROBE: "the GPU probe {}",
    Act.BUILD: "the build by {}",
    Act.LAUNCH: "the launch of {}",
    Act.CALL: "the call of {}",
    Act.IMPORT: "the import of the project's own {}",
}
_ADVICE = {
    Act.PROBE: "A node with a dead driver then passes with nothing run. "
    "Let a failed probe raise, and skip only on a real count?",
    Act.BUILD: "A change that breaks the build then stays green. "
    "Skip only where the toolchain is absent, and let the rest fail?",
    Act.LAUNCH: "A crash then looks like a machine that lacks something. "
    "Skip on the one condition that means that, and fail on the rest?",
    Act.CALL: "A regression there then stays green. "
    'Skip on the one error that means "unsupported", and re-raise the rest?',
    Act.IMPORT: "A change that breaks that module then stays green. "
    "Guard only the optional dependency, and import this outside the guard?",
}
_WORTH_READING = re.compile(rf"except|suppress|importorskip|subprocess|Popen|Process\(|{'|'.join(PROBES)}")
_READINESS = re.compile(r"wait|ready|health|alive|started|is_up|poll|ping|connect|listening|reachable|running", re.I)
_NOT_STARTED = re.compile(
    r"(not|n't|never|fail\w*|unable|time[ds]? ?out)\b.{0,30}(start|ready|health|come up|came up|respond|launch)", re.I
)


def python_skips(view: View) -> Iterator[Defect]:
    for path in _files(view):
        if _WORTH_READING.search(view.project.text(path) or "") and (module := load(view.project, path)):
            yield from _caught(module)
            yield from _tested(module)
            yield from _quiet_counts(module)
            yield from _imported_or_skipped(module)


def _files(view: View) -> list[str]:
    """The files in focus, and the helpers that they import: a new skip can make an old fallback matter."""
    project, paths = view.project, list(view.harness_files(".py"))
    for path in list(paths) if view.focus is not None else ():
        if "skip" in (project.text(path) or "").lower() and (module := load(project, path)):
            bindings = (binding for known in module.scopes.bindings(module.source.tree).values() for binding in known)
            names = {
                name for each in bindings if each.imported for name in (each.imported, each.imported.rpartition(".")[0])
            }
            helpers = filter(None, (find_module(project, name, path) for name in sorted(names) if name))
            paths += [helper for helper in helpers if project.is_harness(helper)]
    return list(dict.fromkeys(paths))


def _caught(module: Module) -> Iterator[Defect]:
    for block in module.source.nodes(ast.Try):
        for handler in block.handlers:
            if fails(module, handler):
                continue
            ending = _green_ending(module, handler)
            fallbacks = [] if ending else list(_fallbacks(module, block, handler.body))
            if (ending or fallbacks) and (attempt := _swallowed(module, block.body, [handler.type])):
                yield from _outcome(module, attempt, handler, ending, fallbacks)
    for call in module.calls("contextlib.suppress"):
        guard = module.source.statement_of(call)
        if isinstance(guard, ast.With) and (attempt := _swallowed(module, guard.body, list(call.args))):
            yield from _outcome(module, attempt, guard, None, list(_fallbacks(module, guard, [])))


def _swallowed(module: Module, body: list[ast.stmt], types: list[ast.expr | None]) -> Attempt | None:
    listed = (each for kind in types for each in (kind.elts if isinstance(kind, ast.Tuple) else [kind]))
    caught = {last_name(each) if each else "Exception" for each in listed}
    return next((attempt for attempt in attempts(module, body) if caught & _BROAD[attempt.act]), None)


def _green_ending(module: Module, handler: ast.ExceptHandler) -> tuple[ast.stmt, str] | None:
    function = module.source.function_of(handler)
    for statement in statements_in(handler.body):
        if not isinstance(statement, ast.stmt) or not _on_every_path(module, statement, handler):
            continue
        made = statement.exc if isinstance(statement, ast.Raise) else getattr(statement, "value", None)
        if is_skip(module, statement):
            return statement, "the tests are skipped" if function is None else "the test is skipped"
        if isinstance(made, ast.Call) and exits_green(module, made):
            return statement, "the script exits with 0"
        if isinstance(statement, ast.Return) and not made and function and function.name.startswith("test"):
            block = module.source.parent(handler)
            if block and any(
                each.lineno > statement.lineno for each in module.source.within(function, ast.Assert, ast.Call)
            ):
                return statement, "the test returns and passes"
    return None


def _on_every_path(module: Module, statement: ast.stmt, handler: ast.ExceptHandler) -> bool:
    """Directly in the handler, or in the last `else` of a chain that sorts the errors."""
    parent = module.source.parent(statement)
    return parent is handler or (
        isinstance(parent, ast.If) and statement in parent.orelse and _on_every_path(module, parent, handler)
    )


def _is_nothing(node: ast.expr | None) -> bool:
    empty = isinstance(node, ast.List | ast.Tuple) and not node.elts
    return node is None or empty or (isinstance(node, ast.Constant) and node.value in (0, None, ""))


def _fallbacks(module: Module, block: ast.Try | ast.With, handling: list[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    """The variables and the function that come out empty after a failure, each with the node that defines it."""
    assignments = [each for each in handling if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)]
    for statement in sorted(assignments, key=lambda each: ast.unparse(each.value) == "None"):  # flags say more
        name = last_name(statement.targets[0])
        if _is_nothing(statement.value) or "err" in name.lower():
            yield name, statement
    function = module.source.function_of(block)
    if function and not function.name.startswith("test"):
        last = next((each for each in (*handling, function.body[-1]) if isinstance(each, ast.Return)), None)
        if last and _is_nothing(last.value):
            yield function.name, function
    if not any(isinstance(statement, ast.Return) for statement in handling):
        yield from _left_at_default(module, block)


def _left_at_default(module: Module, block: ast.Try | ast.With) -> Iterator[tuple[str, ast.AST]]:
    for name, (start, *later) in module.scopes.bindings(module.scopes.scope_of(block)).items():
        tried = [each for each in later if any(module.source.contains(part, each.node) for part in block.body)]
        has_default = start.how is How.ASSIGNED and getattr(start.node, "lineno", 0) < block.lineno
        if tried and has_default and (_is_nothing(start.value) or tried[0].how is How.MUTATED):
            yield name, tried[0].node


def _outcome(
    module: Module,
    attempt: Attempt,
    handler: ast.ExceptHandler | ast.With,
    ending: tuple[ast.stmt, str] | None,
    fallbacks: list[tuple[str, ast.AST]],
) -> Iterator[Defect]:
    header = module.source.place(handler)
    if ending:
        last = module.source.place(ending[0]).end_line
        place = Place(module.path, header.line, last) if last - header.line < 6 else header
        yield _defect(module, handler, attempt, place, ending[1])
        return
    for name, origin in fallbacks:
        if gate := gate_fed_by(module, name, origin):
            place = Place(module.path, header.line, min(handler.body[-1].lineno, header.line + 2))
            yield _defect(module, handler, attempt, place, _consequence(name, gate), gate)
            return


def _consequence(name: str, gate: Gate) -> str:
    if gate.selects_cases:
        return f"its cases drop out of {code(name)} without a word"
    return f"{code(name)} falls back and the condition at {code(gate.place)} skips the tests"


def _defect(
    module: Module, node: ast.AST, attempt: Attempt, place: Place, outcome: str, gate: Gate | None = None
) -> Defect:
    what = _NOUNS[attempt.act].format(code(attempt.name))
    advice, related = _ADVICE[attempt.act], [attempt.place.noted("what may fail")]
    related += [gate.place.noted("the skip" if not gate.selects_cases else "the parameters")] if gate else []
    if attempt.act is Act.PROBE and (helper := _strict_probe(module, node)):
        advice = (
            f"{advice.partition('. ')[0]}. {code(helper.note + '()')} at {code(helper)} raises instead; use it here?"
        )
        related.append(helper.noted("a probe that raises"))
    return Defect(
        place=place,
        symbol=module.source.symbol(node),
        subject=attempt.act.value if attempt.act is Act.PROBE else f"{attempt.act.value} {attempt.name}",
        kind=attempt.act.value,
        message=f"If {what} fails, for any reason, {outcome}. {advice}",
        gist=f"a failure of {what} ends green",
        related=tuple(related),
        blame=(attempt.place, *([gate.place] if gate else [])),
    )


def _strict_probe(module: Module, offender: ast.AST) -> Place | None:
    helpers = module.project.derived(_strict_probes)
    here = module.source.function_of(offender)
    return next((each for each in helpers if not (here and each == module.source.place(here))), None)


def _strict_probes(project: Project) -> list[Place]:
    """The harness's functions that count GPUs and raise when they cannot, each noted with its name."""
    found = []
    for path in project.search((*PROBES, *project.options.probes), "*.py"):
        module = load(project, path, needed=False) if project.is_harness(path) else None
        for function in module.source.functions if module else ():
            assert module
            if not re.search("count|num|gpus|devices|cards", function.name) or function.name.startswith("test"):
                continue
            probes = [call for call in module.source.within(function, ast.Call) if _is_probe(module, call)]
            swallows = any(not fails(module, each) for each in module.source.within(function, ast.ExceptHandler))
            if (
                probes
                and not swallows
                and (fails(module, function) or not any(_is_quiet(module, each) for each in probes))
            ):
                found.append(module.source.place(function, function.name))
    return found


def _is_probe(module: Module, call: ast.Call) -> bool:
    attempt = command_attempt(module, call)
    return attempt is not None and attempt.act is Act.PROBE


def _is_quiet(module: Module, call: ast.Call) -> bool:
    """Whether the command's failure raises nothing."""
    line, checks = command_line(module, call), argument(call, None, "check")
    if re.search(r"\|\s*(wc|awk|sed|head|tail|true)\b|\|\|", line) and "pipefail" not in line:
        return True
    unchecked = last_name(call) == "run" and (checks is None or _is_nothing(checks))
    return unchecked or last_name(call) in ("popen", "getoutput", "getstatusoutput", "system", "call")


def _quiet_counts(module: Module) -> Iterator[Defect]:
    """A probe that does not raise, whose empty output or status then reads as "no GPU"."""
    source = module.source
    if not any(probe in source.text for probe in (*PROBES, *module.project.options.probes)):
        return
    for call in source.nodes(ast.Call):
        attempt = command_attempt(module, call)
        if attempt is None or attempt.act is not Act.PROBE or not _is_quiet(module, call):
            continue
        function, statement = source.function_of(call), source.statement_of(call)
        if (function and fails(module, function) and not function.name.startswith("test")) or _is_checked(
            module, statement
        ):
            continue
        origins: list[tuple[str, ast.AST]] = [(function.name, function)] if function else []
        if isinstance(statement, ast.Assign):
            origins.append((last_name(statement.targets[0]), statement))
        for name, origin in origins:
            if gate := gate_fed_by(module, name, origin):
                outcome = f"nothing raises, {_consequence(name, gate)}"
                yield _defect(module, call, attempt, attempt.place, outcome, gate)
                break


def _is_checked(module: Module, statement: ast.stmt) -> bool:
    """Whether a later statement of its scope fails on a bad status."""
    scope = module.scopes.scope_of(statement)
    for status in module.source.within(scope, ast.Attribute):
        if status.lineno > statement.lineno and status.attr in ("returncode", "check_returncode"):
            return status.attr == "check_returncode" or fails(module, module.source.statement_of(status))
    return False


def _tested(module: Module) -> Iterator[Defect]:
    """Skips under a test for failure: a bad exit status, or a server that did not come up."""
    source = module.source
    for call in source.nodes(ast.Call) if "skip" in source.text.lower() else ():
        if "skip" not in last_name(call).lower() or not is_skip(module, skip := source.statement_of(call)):
            continue
        guards = [test for test, _ in module.scopes.guards(call)]
        place = source.place(skip)
        if guards and skip.lineno - guards[0].lineno < 6:
            place = Place(module.path, source.statement_of(guards[0]).lineno, place.end_line)
        if len(guards) == 1 and (attempt := _failed_command(module, guards[0], skip)):
            yield _defect(module, skip, attempt, place, "the test is skipped")
        elif (server := _server_started(module, skip)) and _means_not_started(module, guards, call):
            yield Defect(
                place=place,
                symbol=source.symbol(skip),
                subject="server",
                kind="server",
                message=f"If the server that {code(server)} starts does not come up, its tests are skipped. "
                "A change that breaks start-up then stays green. Fail here, with the server's output?",
                gist="a server that does not start skips its tests green",
                related=(server.noted("the server is started"),),
                blame=(server,),
            )


def _failed_command(module: Module, test: ast.expr, skip: ast.stmt) -> Attempt | None:
    branch = module.source.parent(test)
    if not isinstance(branch, ast.If) or fails(module, branch):
        return None
    on_failure = skip in branch.body
    match test:
        case ast.Compare(status, [ast.NotEq() | ast.Gt() | ast.Eq() as op], [ast.Constant(0)]):
            on_failure ^= isinstance(op, ast.Eq)
        case ast.Attribute(_, "returncode"):
            status = test
        case _:
            return None
    made: ast.expr | None = (
        status.value if isinstance(status, ast.Attribute) and status.attr == "returncode" else status
    )
    if isinstance(made, ast.Name):
        made = next((binding.value for binding in module.scopes.reaching(made) if binding.how is How.ASSIGNED), None)
    found = attempts(module, [made]) if on_failure and made else []
    return next((attempt for attempt in found if attempt.act in (Act.PROBE, Act.BUILD, Act.LAUNCH)), None)


def _server_started(module: Module, skip: ast.stmt) -> Place | None:
    function = module.source.function_of(skip)
    for call in module.source.within(function, ast.Call) if function else ():
        if call.lineno >= skip.lineno:
            break
        if last_name(call) in ("Process", "Thread") and "serv" in ast.unparse(call).lower():
            return module.source.place(call)
        helper = module.resolve(call) if "Popen" in module.source.text or "serv" in last_name(call).lower() else None
        inner = helper.module.calls("subprocess.Popen", within=helper.node) if helper and helper.function else []
        if inner or module.qualified(call) == "subprocess.Popen":
            started = [(module, call), *((helper.module, each) for each in inner if helper)]
            if any(command_attempt(owner, each, starts_process=True) for owner, each in started):
                return module.source.place(call)
    return None


def _means_not_started(module: Module, guards: list[ast.expr], skip: ast.Call) -> bool:
    if len(guards) > 1 or any(
        module.source.within(test, ast.Compare) and " in " in ast.unparse(test) for test in guards
    ):
        return False  # one named condition among the ways to fail
    names = (last_name(each) for test in guards for each in module.source.within(test, ast.Name, ast.Attribute))
    return any(map(_READINESS.search, names)) or bool(_NOT_STARTED.search(ast.unparse(skip)))


def _imported_or_skipped(module: Module) -> Iterator[Defect]:
    for call in module.calls("pytest.importorskip"):
        name = argument(call, 0, "modname")
        for attempt in own_import(module, str(name.value), call) if isinstance(name, ast.Constant) else ():
            yield _defect(module, call, attempt, attempt.place, "the tests are skipped")
