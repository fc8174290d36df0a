"""A timed loop whose rounds do not start from the same state."""

import ast
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.checks.rule import Example, Rule
from rules.core import prose
from rules.core.finding import Defect, Severity
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.view import View
from rules.legacy.devices.residence import parts_of, puts_on_gpu
from rules.legacy.devices.timers import (
    TIMER_WORDS,
    body_of,
    event_intervals,
    handed_to_helpers,
    host_intervals,
    timed_callables,
)
from rules.legacy.libraries import Trait, last_names
from rules.legacy.python.flow import (
    calls_with,
    each_judged,
    end_of,
    frame_of,
    ingredients,
    modules_with,
    operands,
    run_by,
    sources,
    spelling,
    traits,
)
from rules.legacy.python.module import Module, argument, dotted, last_name, load, passed
from rules.repo.project import Project

_PREAMBLE = regex(r"preamble|prologue|rearm|(^|_)(reset|clear)(_|$)")
_BOOKKEEPING = regex(r"cache|memory|stat|seed|log|timer|parameters|dynamo")
_IDEMPOTENT = ("MAX", "MIN", "AVG", "BAND", "BOR")
_NO_VALUES = ("zeros", "zeros_like", "new_zeros", "empty", "empty_like", "new_empty")
_READS_ONLY = ("numel", "nelement", "element_size", "size", "len", "print")
_MAX_OTHER_FILES = 30
_RESETS = last_names(Trait.RESETS)


class _Repeated(Struct, frozen=True):
    """Code that is run over and over while it is timed."""

    module: Module
    bodies: tuple[ast.AST, ...]
    """The loop or the callable, and any callable that the loop was handed."""
    calls: tuple[ast.Call, ...]
    timed: tuple[ast.Call, ...]


def _repeated(module: Module) -> Iterator[_Repeated]:
    source = module.source
    for interval in (*host_intervals(module), *event_intervals(module)):
        calls = run_by(source, interval.frame, ast.Call)
        timed = [call for call in calls if interval.holds(call)]
        for loop in filter(None, dict.fromkeys(source.enclosing(call, ast.For, ast.While) for call in timed)):
            if isinstance(loop, ast.For) and _is_a_sweep(module, loop, interval.start):
                continue
            rounds = tuple(call for call in calls if source.contains(loop, call))
            inside = tuple(call for call in rounds if call in timed)
            yield _Repeated(module, (loop,), rounds, inside)
            for value in (value for call in inside for value in sources(module, call.func)):
                if body := body_of(module, value):
                    own = tuple(run_by(source, body, ast.Call))
                    yield _Repeated(module, (loop, body), rounds + own, own)
    for timer, body in timed_callables(module):
        if not any(keyword.arg == "setup" for keyword in timer.keywords):
            own = tuple(run_by(source, body, ast.Call))
            yield _Repeated(module, (body,), own, own)


def _is_a_sweep(module: Module, loop: ast.For, start: ast.Call) -> bool:
    """Over shapes or buffers, where a repetition counts its rounds or walks its events."""
    events = {f"{name.id}.record" for name in module.source.within(loop.target, ast.Name)}
    return last_name(loop.iter) not in ("range", "trange") and dotted(start.func) not in events


def _repeated_by_helpers(module: Module) -> Iterator[_Repeated]:
    """Callables that a timed loop in another file runs, with no other callable that could restore the state."""
    for helper, parameter, body in handed_to_helpers(module):
        names = {each.arg for each in helper.function.args.args} if helper.function else set()
        for loop in _repeated(helper.module):
            run = {dotted(call.func) for call in loop.calls} & names
            if run == {parameter} and helper.module.source.contains(helper.node, loop.bodies[0]):
                own = tuple(run_by(module.source, body, ast.Call))
                yield _Repeated(module, (body,), own, own)
                break


def _overwritten(module: Module, call: ast.Call, depth: int = 0) -> tuple[ast.expr, Trait] | None:
    """The operand that the call both reads and replaces, here or in the helper that it calls."""
    known = traits(module, call)
    if any(last_name(each) in _IDEMPOTENT for each in (*call.args, *(keyword.value for keyword in call.keywords))):
        return None
    asked = getattr(argument(call, None, "inplace"), "value", None) is True and "relu" not in last_name(call)
    if known & Trait.IN_PLACE or (known & Trait.QUEUES and asked):
        target = next(iter(operands(module, call)), None) or argument(call, None, "tensor")
        return (target, known) if target else None
    out = argument(call, None, "out")
    if known & Trait.QUEUES and out and dotted(out) and dotted(out) in map(dotted, call.args):
        return out, known
    helper = module.resolve(call) if depth == 0 else None
    if not helper or not helper.function:
        return None
    given = passed(call, helper.function)
    inner = tuple(run_by(helper.module.source, helper.function, ast.Call))
    round_ = _Repeated(helper.module, (helper.function,), inner, inner)
    for each in inner:
        found = not any(helper.module.scopes.guards(each)) and _overwritten(helper.module, each, depth + 1)
        if found and dotted(found[0]) in given and not _is_renewed(round_, found[0], each):
            return given[dotted(found[0])], found[1]
    return None


def _is_renewed(repeated: _Repeated, target: ast.expr, op: ast.AST) -> bool:
    """Whether a round assigns the operand, or hands it to anything else that may write it."""
    module, name = repeated.module, dotted(target)
    for body in repeated.bodies:
        stores: list[ast.Name | ast.Attribute | ast.Subscript]
        stores = module.source.within(body, ast.Name, ast.Attribute, ast.Subscript)
        for store in stores:
            root = store.value if isinstance(store, ast.Subscript) else store
            writes = isinstance(store.ctx, ast.Store) and module.source.parent(store) is not op
            if writes and dotted(root) in (name, name.partition(".")[0], f"{name}.data"):
                return True
    for call in repeated.calls:
        given = (*operands(module, call), *(keyword.value for keyword in call.keywords))
        wholes = (each.value if isinstance(each, ast.Subscript) else each for each in given)
        mentions = any(dotted(each) in (name, f"{name}.data") for each in wholes) or _runs_a_reset(
            module, call, name, op
        )
        if (
            call is not op
            and last_name(call) not in _READS_ONLY
            and (mentions or re.search("reset|setup|restore|fill|prepare|preamble", last_name(call)))
        ):
            return True
    return False


def _runs_a_reset(module: Module, call: ast.Call, name: str, op: ast.AST) -> bool:
    """Whether the call runs a closure or a callback, other than the timed one, that reaches the operand."""
    bodies = filter(None, (body_of(module, value) for value in (call.func, *sources(module, call.func))))
    return any(
        not module.source.contains(body, op) and re.search(rf"\b{re.escape(name)}\b", module.source.segment(body))
        for body in bodies
        if isinstance(body, ast.Lambda | ast.FunctionDef)
    )


def _makers(module: Module, target: ast.expr) -> list[ast.Call]:
    made = [part for part in ingredients(module, target) if isinstance(part, ast.Call)]
    return [call for call in made if module.qualified(call).startswith(("torch.", "cupy."))]


def _made_afar(module: Module, target: ast.expr) -> list[ast.Call]:
    """By a fixture or a helper of the harness."""
    calls = ((holder, part) for holder, part in parts_of(module, target) if isinstance(part, ast.Call))
    return [call for holder, call in calls if holder.qualified(call).startswith(("torch.", "cupy."))]


def _holds_values(module: Module, target: ast.expr) -> bool:
    """Zeros stay zeros, and nobody expects anything of an empty buffer."""
    fills = [
        call
        for call in calls_with(module, _RESETS)
        if end_of(call) < end_of(target)
        and module.source.contains(frame_of(module.source, call), target)
        and dotted(call.func).startswith(f"{dotted(target)}.")
    ]
    if fills:
        return not re.search(r"zero_\(|fill_?\(0\.?0?\)", module.source.segment(fills[-1]))
    if not (makers := _makers(module, target) or _made_afar(module, target)):
        return False
    filler = argument(makers[0], 1, "fill_value") if last_name(makers[0]) in ("full", "full_like") else None
    return last_name(makers[0]) not in _NO_VALUES and getattr(filler, "value", None) != 0


def _updates(repeated: _Repeated) -> Iterator[tuple[ast.Call | ast.AugAssign, ast.expr, Trait]]:
    """What a round does in place, with the operand that it overwrites. Accumulators are left out."""
    module = repeated.module
    stores_only = _Repeated(module, repeated.bodies, (), ())
    for call in repeated.timed:
        if (found := _overwritten(module, call)) and not any(_is_renewed(stores_only, a, call) for a in call.args):
            yield call, *found
    for update in (each for body in repeated.bodies for each in module.source.within(body, ast.AugAssign)):
        made = [
            each.value
            for each in module.scopes.bindings(frame_of(module.source, update)).get(dotted(update.target), ())
        ]
        is_tensor = made and isinstance(made[0], ast.Call) and puts_on_gpu(module, made[0])
        if is_tensor and isinstance(update.op, ast.Mult | ast.Div | ast.Pow):
            yield update, update.target, Trait.IN_PLACE


def _fed_back(repeated: _Repeated) -> Iterator[Defect]:
    module, source = repeated.module, repeated.module.source
    for call, target, known in _updates(repeated):
        if not dotted(target) or _is_renewed(repeated, target, call) or not _holds_values(module, target):
            continue
        name, op = prose.code(dotted(target)), prose.code(spelling(source, getattr(call, "func", call)))
        effect = "grow by the world size each round" if known & Trait.COLLECTIVE else "drift"
        yield Defect(
            place=source.place(call),
            symbol=source.symbol(call),
            subject=f"{last_name(call)} feeds on {dotted(target)}",
            message=f"{op} writes its result into {name}, and the timed loop feeds that back in, so the values "
            f"{effect}. Only the first round runs on the intended input. Refill {name} in each round, outside "
            "the timed part?",
            gist="a timed loop feeds an in-place op its own output",
            kind="own output",
            severity=None if known & Trait.COLLECTIVE else Severity.LOW,
            blame=tuple(source.place(node) for node in (*repeated.bodies, *_makers(module, target)[:1])),
        )


def _is_preamble(call: ast.Call) -> bool:
    return bool(_PREAMBLE.search(last_name(call))) and not _BOOKKEEPING.search(last_name(call))


def _preamble_before(module: Module, call: ast.Call) -> ast.Call | None:
    """A call, shortly before this one, that readies the same object or arguments."""
    source = module.source
    statement = source.statement_of(call)
    shared = {dotted(each) for each in operands(module, call)} - {""}
    holder = source.parent(statement)
    block = next((b for name in ("body", "orelse") if statement in (b := getattr(holder, name, []))), [statement])
    for earlier in reversed(block[: block.index(statement)][-3:]):
        for other in source.within(earlier, ast.Call):
            named_after = last_name(call) in last_name(other)
            if _is_preamble(other) and (named_after or shared & {dotted(each) for each in operands(module, other)}):
                return other
    return None


def _other_callers(project: Project, here: Module, name: str) -> Iterator[tuple[Module, ast.Call]]:
    paths = project.search([f"{name}("], "*.py")
    for path in paths if len(paths) <= _MAX_OTHER_FILES else [here.path]:
        if module := load(project, path, needed=False):
            yield from ((module, call) for call in calls_with(module, [name]))


def _may_have_preamble(module: Module, call: ast.Call) -> bool:
    """A cheap test, which spares most timed calls a search of the repository."""
    if traits(module, call) or (module.qualified(call) and not module.resolve(call)) or not last_name(call):
        return False
    found = module.resolve(call)
    if any(
        _PREAMBLE.search(function.name) and not _BOOKKEEPING.search(function.name)
        for function in (found.module if found else module).source.functions
    ):
        return True
    if any(map(_is_preamble, module.source.nodes(ast.Call))):
        return True
    texts = (module.project.text(path, needed=False) or "" for path in module.project.search(["preamble("], "*.py"))
    return any(f"{last_name(call)}(" in text for text in texts)


def _skipped_preamble(repeated: _Repeated) -> Iterator[Defect]:
    module, source = repeated.module, repeated.module.source
    if any(_is_preamble(call) or re.search("setup|prepare", last_name(call)) for call in repeated.calls):
        return
    for call in repeated.timed:
        if not isinstance(source.parent(call), ast.stmt | ast.Lambda) or not _may_have_preamble(module, call):
            continue
        others = [
            (other, each, _preamble_before(other, each))
            for other, each in _other_callers(module.project, module, last_name(call))
            if other is not module or source.function_of(each) is not source.function_of(call)
        ]
        readied = [(other, each, preamble) for other, each, preamble in others if preamble]
        if not readied or len(readied) * 2 <= len(others):
            continue
        other, _, preamble = readied[0]
        # Run once before a single call, it may be one-off set-up. Its name, a loop or a wrapper says otherwise.
        if "preamble" not in last_name(preamble) and not any(_runs_for_each_call(o, p) for o, _, p in readied):
            continue
        example: Place = other.source.place(preamble, "runs the preamble first")
        yield Defect(
            place=source.place(call),
            symbol=source.symbol(call),
            subject=f"{last_name(call)} without its preamble",
            message=f"Other callers run {prose.code(last_name(preamble))} before each {prose.code(last_name(call))} "
            f"({prose.code(example)}), and this timed loop does not. From the second round on it times a call on "
            "left-over state. Run it in each round, outside the timed part?",
            gist=f"a timed loop leaves out {prose.code(last_name(preamble))}",
            related=(example,),
            blame=tuple(source.place(body) for body in repeated.bodies),
        )


def _runs_for_each_call(module: Module, call: ast.Call) -> bool:
    return not module.project.is_harness(module.path) or module.source.enclosing(call, ast.For, ast.While) is not None


def check(view: View) -> Iterator[Defect]:
    words = (*TIMER_WORDS, "elapsed_time", "do_bench", "cupyx", "all_reduce")
    return each_judged(modules_with(view.project, view.harness_files(".py"), *words), _defects)


def _defects(module: Module) -> Iterator[Defect]:
    for repeated in (*_repeated(module), *_repeated_by_helpers(module)):
        yield from _fed_back(repeated)
        yield from _skipped_preamble(repeated)


_BENCHMARK = """\
import torch
import torch.distributed as dist
from triton.testing import do_bench


def bench(size):
    buffer = torch.{}(size, device="cuda")
    return do_bench(lambda: dist.all_reduce(buffer))
"""

RULE = Rule(
    id="stale-benchmark-state",
    severity=Severity.MEDIUM,
    summary="A timed loop feeds an in-place op its own output, or skips a preamble that other callers run.",
    explanation="An in-place all-reduce multiplies its buffer by the world size in each round, so most rounds are "
    "timed on infinities. An op whose other callers reset its flags or workspace before each call may, without "
    "that, return at once. Either way the benchmark times something that no user runs. Low for in-place ops that "
    "are no collective.\n\nRestore the state in each round, outside the timed part.",
    stays_quiet="A reset in the loop or in a set-up callback; zeros and empty buffers; reductions that give the "
    "same result again, such as `MAX`; accumulators; set-up that other callers also run only once.",
    flagged=Example(files={"benchmarks/bench_sum.py": _BENCHMARK.format("ones")}, at="benchmarks/bench_sum.py:8"),
    quiet=Example(files={"benchmarks/bench_sum.py": _BENCHMARK.format("zeros")}),
    check=check,
)
