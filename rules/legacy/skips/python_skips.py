"""The Python half of `silent-skip`: failures that are caught, or tested for, and end in a skip."""

import ast
import posixpath
import re
from collections.abc import Iterator

from rules.core import roles
from rules.core.finding import Defect
from rules.core.place import Place
from rules.core.prose import code, listed
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.python.flow import end_of, sources, start_of
from rules.legacy.python.module import Module, argument, dotted, last_name, load
from rules.legacy.python.scopes import statements_in
from rules.legacy.python.skipping import exits_green, fails, in_harness, is_notice, is_skip, skips_in
from rules.legacy.skips.attempts import PROBES, Act, Attempt, attempts, command_attempt, command_line, own_import
from rules.legacy.skips.fallbacks import Fallback, Gate, fallbacks_of, gate_fed_by, is_nothing
from rules.legacy.skips.servers import unstarted_server
from rules.legacy.suites.coverage import is_run_by_hand, looks_like_test_file
from rules.model.python.finder import find_module
from rules.repo.project import Project

_ANY = frozenset({"Exception", "BaseException"})
_PROCESS_ERRORS = frozenset({"CalledProcessError", "SubprocessError", "TimeoutExpired", "TimeoutError", "OSError"})
_KERNEL_ERRORS = frozenset(
    {"RuntimeError", "XlaRuntimeError", "JaxRuntimeError", "AcceleratorError", "CompilationError", "CompileException"}
)
_BROAD = {
    Act.IMPORT: _ANY | {"ImportError", "ModuleNotFoundError", "OSError"},
    Act.CALL: _ANY | _KERNEL_ERRORS | {"AssertionError", "TimeoutError"},
    Act.WRAPPED: _ANY | _KERNEL_ERRORS | {"AssertionError"},
    Act.BUILD: _ANY | _PROCESS_ERRORS | _KERNEL_ERRORS,
    Act.LAUNCH: _ANY | _PROCESS_ERRORS | {"RuntimeError"},
    Act.PROBE: _ANY
    | _PROCESS_ERRORS
    | {"RuntimeError", "ValueError", "NVMLError", "CUDARuntimeError", "AmdSmiException"},
}
_DEMANDS_GPUS = regex(r"device_count\(\).{0,40}\bassert\b|\bassert\b.{0,40}device_count\(\)")
_BLAMES_THE_NETWORK = regex(r"(?i)\b(download|fetch|offline|internet|network (access|error|unavail))")
_DRIVER_COUNTS = ("nvmlDeviceGetCount", "getDeviceCount", "amdsmi_get_processor_handles")
_NOUNS = {
    Act.PROBE: "the GPU probe {}",
    Act.BUILD: "the build by {}",
    Act.LAUNCH: "the launch of {}",
    Act.CALL: "the call of {}",
    Act.WRAPPED: "the code that {} wraps",
    Act.IMPORT: "the import of the project's own {}",
}
_NAME_THE_ERROR = (
    'A regression there then stays green. Skip on the one error that means "unsupported", and re-raise the rest?'
)
_ADVICE = {
    Act.PROBE: "A node with a dead driver then passes with nothing run. "
    "Let a failed probe raise, and skip only on a real count?",
    Act.BUILD: "A change that breaks the build then stays green. "
    "Skip only where the toolchain is absent, and let the rest fail?",
    Act.LAUNCH: "A crash then looks like a machine that lacks something. "
    "Skip on the one condition that means that, and fail on the rest?",
    Act.CALL: _NAME_THE_ERROR,
    Act.WRAPPED: _NAME_THE_ERROR,
    Act.IMPORT: "A change that breaks that module then stays green. "
    "Import it plainly, and guard only what is really optional?",
}
_WORTH_READING = regex(
    rf"except|suppress|importorskip|subprocess|Popen|Process\(|os\.system|[sS]erve|{'|'.join(PROBES)}"
)


def python_skips(view: View) -> Iterator[Defect]:
    for path in _files(view):
        if (
            not is_run_by_hand(posixpath.dirname(path))
            and _WORTH_READING.search(view.project.text(path) or "")
            and (module := load(view.project, path))
        ):
            caught = list(_caught(module))
            for defect in (*caught, *_tested(module, caught), *_quiet_counts(module), *_imported_or_skipped(module)):
                if defect.kind != Act.PROBE.value or not _lane_demands_gpus(module):
                    yield defect


def _lane_demands_gpus(module: Module) -> bool:
    """Whether a CI file that names this one asserts the number of GPUs itself, so that a dead driver fails there."""
    project = module.project
    lanes = project.search([posixpath.basename(module.path)], "*.yml", "*.yaml", "*.sh")
    return any(_DEMANDS_GPUS.search(project.text(path, needed=False) or "") for path in lanes)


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
            if fails(module, handler) or _hands_error_on(module, handler):
                continue
            ending = _green_ending(module, handler)
            fallbacks = [] if ending else list(fallbacks_of(module, block, handler.body))
            attempt = _swallowed(module, block.body, [handler.type]) if ending or fallbacks else None
            if not (ending or fallbacks) and (launch := _is_all_of_a_test(module, block, handler)):
                place, outcome = module.source.place(handler), "the test passes all the same"
                yield _defect(module, handler, launch, place, outcome, advice="Let the error through?")
            elif attempt and (attempt.act is not Act.WRAPPED or (ending and is_skip(module, ending[0]))):
                yield from _outcome(module, attempt, handler, ending, fallbacks)
    for call in module.calls("contextlib.suppress"):
        guard = module.source.statement_of(call)
        if isinstance(guard, ast.With) and (attempt := _swallowed(module, guard.body, list(call.args))):
            yield from _outcome(module, attempt, guard, None, list(fallbacks_of(module, guard, [])))


def _is_all_of_a_test(module: Module, block: ast.Try, handler: ast.ExceptHandler) -> Attempt | None:
    """The launch that a test consists of, where a catch-all around it just goes on."""
    function = module.source.function_of(block)
    if function is None or not function.name.startswith("test") or function.body[-1] is not block:
        return None
    if not _error_names([handler.type]) & _ANY or module.source.within(function, ast.Assert) or block.finalbody:
        return None
    return next((each for each in attempts(module, block.body) if each.act is Act.LAUNCH), None)


def _hands_error_on(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether a helper is given the error, or is there to sort it, and may raise."""
    for call in module.source.within(handler, ast.Call):
        names = module.source.within(call, ast.Name)
        is_given = any(name.id == handler.name for name in names) or "raise" in last_name(call)
        if is_given and (helper := in_harness(module, call)) and helper.function and fails(helper.module, helper.node):
            return True
    return False


def _error_names(types: list[ast.expr | None]) -> frozenset[str]:
    kinds = (each for kind in types for each in (kind.elts if isinstance(kind, ast.Tuple) else [kind]))
    return frozenset(_error_name(each) if each else "Exception" for each in kinds)


def _error_name(kind: ast.expr) -> str:
    """`pytest.skip.Exception` is no catch-all."""
    return dotted(kind) if last_name(kind) in _ANY and not dotted(kind).startswith("builtins.") else last_name(kind)


def _swallowed(module: Module, body: list[ast.stmt], types: list[ast.expr | None]) -> Attempt | None:
    caught, found = _error_names(types), attempts(module, body)
    return next((each for each in found if caught & (_ANY if each.raises_honestly else _BROAD[each.act])), None)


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
        if isinstance(made, ast.Call) and dotted(made.func).startswith("collect_ignore"):
            return statement, "the tests are not collected"
        if not function or not function.name.startswith("test"):
            continue
        if isinstance(statement, ast.Continue) and _drops_its_checks(module, handler):
            return statement, "that case is passed over and the test passes"
        if isinstance(statement, ast.Return) and not made:
            later = (
                start_of(each) > end_of(statement) for each in module.source.within(function, ast.Assert, ast.Call)
            )
            if any(later):
                return statement, "the test returns and passes"
    return (handler.body[-1], "a skip is printed and the run stays green") if _only_says_skip(module, handler) else None


def _only_says_skip(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether a test or a test script reports the failure as a skip of its own making, and goes on."""
    path, function = module.path, module.source.function_of(handler)
    if not all(map(is_notice, handler.body)) or not looks_like_test_file(path) or roles.is_benchmark(path):
        return False
    tried = getattr(module.source.parent(handler), "body", [])
    is_test = function is None or function.name.startswith("test") or function.name == "main"
    only_prepares = all(isinstance(each, ast.Import | ast.ImportFrom | ast.Assign) for each in tried)
    return is_test and not only_prepares and "skip" in " ".join(map(ast.unparse, handler.body)).lower()


def _drops_its_checks(module: Module, handler: ast.ExceptHandler) -> bool:
    """Whether a loop goes on with no record of the failure, and nothing after it would notice."""
    source = module.source
    loop, function = source.enclosing(handler, ast.For), source.function_of(handler)
    if loop is None or function is None or function.body[-1] is not loop:
        return False
    checks = [each for each in source.within(loop, ast.Assert, ast.Call) if start_of(each) > end_of(handler)]
    return all(map(is_notice, handler.body[:-1])) and any(
        isinstance(each, ast.Assert) or last_name(each).startswith("assert") for each in checks
    )


def _on_every_path(module: Module, statement: ast.stmt, handler: ast.ExceptHandler) -> bool:
    """Directly in the handler, or in the last `else` of a chain that sorts the errors."""
    parent = module.source.parent(statement)
    return parent is handler or (
        isinstance(parent, ast.If) and statement in parent.orelse and _on_every_path(module, parent, handler)
    )


def _outcome(
    module: Module,
    attempt: Attempt,
    handler: ast.ExceptHandler | ast.With,
    ending: tuple[ast.stmt, str] | None,
    fallbacks: list[Fallback],
) -> Iterator[Defect]:
    if attempt.act is Act.CALL and _needs_the_network(module, handler):
        return
    header = module.source.place(handler)
    if ending:
        last = module.source.place(ending[0]).end_line
        place = Place(module.path, header.line, last) if last - header.line < 6 else header
        yield _defect(module, handler, attempt, place, ending[1])
        return
    if attempt.act is Act.CALL and any(fallback.is_answer for fallback in fallbacks):
        return  # it asks the project what the machine can do
    tried = "\n".join(module.source.lines[attempt.place.line - 1 : attempt.place.end_line])
    for fallback in sorted(fallbacks, key=lambda each: attempt.act is Act.IMPORT and each.name not in tried):
        if gate := gate_fed_by(module, fallback):
            place = Place(module.path, header.line, min(handler.body[-1].lineno, header.line + 2))
            yield _defect(module, handler, attempt, place, _consequence(fallback.name, gate), gate)
            return


def _needs_the_network(module: Module, handler: ast.AST) -> bool:
    texts = (each.value for each in module.source.within(handler, ast.Constant))
    return any(isinstance(text, str) and _BLAMES_THE_NETWORK.search(text) for text in texts)


def _consequence(name: str, gate: Gate) -> str:
    if gate.selects_cases:
        return f"its cases drop out of {code(name)} without a word"
    return f"{code(name)} falls back and the condition at {code(gate.place)} skips the tests"


def _defect(
    module: Module,
    node: ast.AST,
    attempt: Attempt,
    place: Place,
    outcome: str,
    gate: Gate | None = None,
    advice: str = "",
) -> Defect:
    what = _NOUNS[attempt.act].format(code(attempt.spelled or attempt.name))
    advice = advice or _ADVICE[attempt.act]
    related = [attempt.place.noted("what may fail")]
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
        convention=attempt.name if attempt.act in (Act.CALL, Act.IMPORT) else "",
        message=f"If {what} {_failure(node, attempt)}, {outcome}. {advice}",
        gist=f"a failure of {what} ends green",
        related=tuple(related),
        blame=(attempt.place, *([gate.place] if gate else [])),
    )


def _failure(node: ast.AST, attempt: Attempt) -> str:
    caught = _error_names([node.type]) if isinstance(node, ast.ExceptHandler) else _ANY
    if caught & _ANY or not (broad := sorted(caught & _BROAD[attempt.act])):
        return "fails" if isinstance(node, ast.Call) else "fails, for any reason"
    return f"raises any {listed([code(name) for name in broad], conjunction='or')}"


def _strict_probe(module: Module, offender: ast.AST) -> Place | None:
    helpers = module.project.derived(_strict_probes)
    here = module.source.function_of(offender)
    return next((each for each in helpers if not (here and each == module.source.place(here))), None)


def _strict_probes(project: Project) -> list[Place]:
    """The harness's functions that count GPUs and raise when they cannot, each noted with its name."""
    found = []
    for path in project.search((*PROBES, *project.options.probes, *_DRIVER_COUNTS), "*.py"):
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
    return last_name(call) in _DRIVER_COUNTS or (attempt is not None and attempt.act is Act.PROBE)


def _is_quiet(module: Module, call: ast.Call) -> bool:
    """Whether the command's failure raises nothing."""
    line, checks = command_line(module, call), argument(call, None, "check")
    if re.search(r"\|\s*(wc|awk|sed|head|tail|true)\b|\|\|", line) and "pipefail" not in line:
        return True
    unchecked = last_name(call) == "run" and (checks is None or is_nothing(checks))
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
            if gate := gate_fed_by(module, Fallback(name, origin)):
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


def _tested(module: Module, reported: list[Defect]) -> Iterator[Defect]:
    """Skips under a test for failure: a bad exit status, or a server that did not come up."""
    source = module.source
    for skip in skips_in(module):
        guards = [test for test, _ in module.scopes.guards(skip)]
        place = source.place(skip)
        if any(place.overlaps(other.place) for other in reported):
            continue
        if guards and skip.lineno - guards[0].lineno < 6:
            place = Place(module.path, source.statement_of(guards[0]).lineno, place.end_line)
        if len(guards) == 1 and (attempt := _failed_command(module, guards[0], skip)):
            yield _defect(module, skip, attempt, place, "the test is skipped")
        elif defect := unstarted_server(module, skip, place):
            yield defect


def _failed_command(module: Module, test: ast.expr, skip: ast.stmt) -> Attempt | None:
    branch = module.source.parent(test)
    if not isinstance(branch, ast.If) or fails(module, branch):
        return None
    found = (each for call in _failing_when(module, test, skip in branch.body) for each in attempts(module, [call]))
    programs = (*PROBES, *module.project.options.probes)  # a function that counts gives a count, and no status
    return next((each for each in found if each.act in (Act.BUILD, Act.LAUNCH) or each.name in programs), None)


def _failing_when(module: Module, test: ast.expr, outcome: bool) -> list[ast.expr]:
    """The calls whose bad exit status is enough to give the test this outcome."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _failing_when(module, operand, not outcome)
        case ast.BoolOp(operator, parts) if isinstance(operator, ast.Or) == outcome:
            return [call for part in parts for call in _failing_when(module, part, outcome)]
        case ast.Compare(status, [ast.NotEq() | ast.Gt() | ast.Eq() as operator], [ast.Constant(0)]):
            return [_maker_of(module, status)] if isinstance(operator, ast.Eq) != outcome else []
        case ast.Attribute(_, "returncode") | ast.Call(ast.Attribute(_, "system" | "call")):
            return [_maker_of(module, test)] if outcome else []
        case ast.Call(ast.Name()) if not outcome and (helper := in_harness(module, test)) and helper.function:
            last = helper.module.source.segment(helper.function.body[-1])
            builds = (each.act is Act.BUILD for each in attempts(module, [test]))
            return [test] if last.endswith(".returncode == 0") and any(builds) else []
    return []


def _maker_of(module: Module, status: ast.expr) -> ast.expr:
    if isinstance(status, ast.Attribute) and status.attr == "returncode":
        status = status.value
    return next(iter(sources(module, status)), status)


def _imported_or_skipped(module: Module) -> Iterator[Defect]:
    for call in module.calls("pytest.importorskip"):
        name = argument(call, 0, "modname")
        for attempt in own_import(module, str(name.value), call) if isinstance(name, ast.Constant) else ():
            yield _defect(module, call, attempt, attempt.place, "the tests are skipped")
