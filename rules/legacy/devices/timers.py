"""The stretches of code that a file times."""

import ast
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.legacy.libraries import Trait, last_names
from rules.legacy.python.flow import calls_with, end_of, frame_of, run_by, sole_value, sources, start_of, traits
from rules.legacy.python.module import Definition, Module, argument, dotted, last_name, load, passed

CLOCK_WORDS = ("time.time", "from time ", "import time as", "perf_counter", "monotonic", "timeit", ".now(")
TIMER_WORDS = (*CLOCK_WORDS, "benchmark)", "benchmark,", "benchmark(", "Timer(")
_MAX_USERS = 8
_CLOCKS = last_names(Trait.CLOCK)
_TIMERS = last_names(Trait.TIMES)


class Interval(Struct, frozen=True):
    """Two readings of a clock in one function."""

    start: ast.Call
    stop: ast.Call
    difference: ast.expr
    frame: ast.AST

    def holds(self, node: ast.AST) -> bool:
        return end_of(self.start) < end_of(node) <= start_of(self.stop)


def host_intervals(module: Module) -> Iterator[Interval]:
    source = module.source
    clocks = [call for call in calls_with(module, _CLOCKS) if traits(module, call) & Trait.CLOCK]
    for frame in dict.fromkeys(frame_of(source, clock) for clock in clocks):
        for difference in run_by(source, frame, ast.BinOp):
            if not isinstance(difference.op, ast.Sub):
                continue
            stop = _reading(module, difference.left, clocks)
            start = stop and _reading(module, difference.right, clocks)
            if not start or not stop or start_of(start) >= start_of(stop):
                continue
            if frame_of(source, start) is frame is frame_of(source, stop):
                yield Interval(start, stop, difference, frame)


def _reading(module: Module, node: ast.expr, clocks: list[ast.Call]) -> ast.Call | None:
    """The clock call that gave this value; of several, the last before it."""
    given = [value for value in (node, *sources(module, node)) if start_of(value) <= start_of(node)]
    return max(
        (value for value in given if isinstance(value, ast.Call) and value in clocks), key=start_of, default=None
    )


def event_intervals(module: Module) -> Iterator[Interval]:
    """From one `event.record()` to the next, in a function that reads the time between events."""
    source = module.source
    for reading in calls_with(module, ["elapsed_time", "get_elapsed_time"]):
        frame = frame_of(source, reading)
        records = [call for call in run_by(source, frame, ast.Call) if last_name(call) == "record"]
        for start, stop in zip(records[::2], records[1::2], strict=False):
            yield Interval(start, stop, reading, frame)


def timed_blocks(module: Module) -> Iterator[tuple[ast.With, ast.Call, Definition]]:
    """`with Timer():`, where the class reads a clock as it enters and leaves; each with that class's `__exit__`."""
    for block in module.source.nodes(ast.With):
        for use in (item.context_expr for item in block.items):
            owner = module.resolve(use) if re.search("time|watch|clock", last_name(use), re.I) else None
            ends = [owner.module.member(owner.node, name) for name in ("__enter__", "__exit__")] if owner else []
            if ends and ends[1] and isinstance(use, ast.Call) and all(end and _reads_a_clock(end) for end in ends):
                yield block, use, ends[1]


def _reads_a_clock(method: Definition) -> bool:
    return any(traits(method.module, call) & Trait.CLOCK for call in method.module.source.within(method.node, ast.Call))


def body_of(module: Module, callee: ast.expr) -> ast.AST | None:
    """The lambda or the function of this file that an expression stands for."""
    value = sole_value(module, callee) or callee
    if isinstance(value, ast.Lambda):
        return value
    found = module.resolve(value) if isinstance(value, ast.Name | ast.Attribute) else None
    return found.function if found and found.module is module else None


def timer_calls(module: Module) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Calls such as `do_bench(f)`, each with what it runs over and over."""
    for call in calls_with(module, {*_TIMERS, "pedantic"}):
        is_timer = traits(module, call) & Trait.TIMES or _is_benchmark_fixture(module, call)
        if is_timer and (timed := argument(call, 0, "fn") or argument(call, None, "stmt")):
            yield call, timed


def timed_callables(module: Module) -> Iterator[tuple[ast.Call, ast.AST]]:
    """Those that run a lambda or a function of this file, each with that."""
    return ((call, body) for call, timed in timer_calls(module) if (body := body_of(module, timed)))


def _is_benchmark_fixture(module: Module, call: ast.Call) -> bool:
    """pytest-benchmark's, which reads a host clock."""
    test = module.source.function_of(call)
    if not test or dotted(call.func) not in ("benchmark", "benchmark.pedantic") or not test.name.startswith("test"):
        return False
    return any(each.arg == "benchmark" for each in test.args.args) and not module.fixture("benchmark", test)


def handed_to_helpers(module: Module) -> Iterator[tuple[Definition, str, ast.AST]]:
    """Each callable that this file gives to a helper of another, timing file, after the helper and its parameter."""
    own = {function.name for function in module.source.functions}
    for call in module.source.nodes(ast.Call):
        given = (*call.args, *(keyword.value for keyword in call.keywords))
        if not any(isinstance(each, ast.Lambda) or getattr(each, "id", "") in own for each in given):
            continue
        helper = module.resolve(call)
        if not helper or not helper.function or helper.module is module:
            continue
        if any(word in helper.module.source.text for word in (*CLOCK_WORDS, "elapsed_time")):
            bodies = ((name, body_of(module, value)) for name, value in passed(call, helper.function).items())
            yield from ((helper, name, body) for name, body in bodies if body)


def bodies_run_by(module: Module, call: ast.Call) -> list[tuple[Module, ast.AST]]:
    """What the call of a variable or a parameter runs, going by this file or else by the files that use it."""
    if bodies := list(filter(None, (body_of(module, value) for value in sources(module, call.func)))):
        return [(module, body) for body in bodies]
    project, function, name = module.project, module.source.function_of(call), dotted(call.func)
    if not function or function.name.startswith("test") or name not in (each.arg for each in function.args.args):
        return []
    paths = [path for path in project.search([f"{function.name}("], "*.py") if project.is_harness(path)]
    users = filter(None, (load(project, path, needed=False) for path in paths[:_MAX_USERS]))
    return [
        (user, body)
        for user in users
        for helper, parameter, body in handed_to_helpers(user)
        if helper.node is function and parameter == name
    ]
