"""Calls: of the program's functions and classes, of the model's own, and of what is unknown."""

import ast
import errno
from collections.abc import Callable, Sequence
from math import prod

from rules.core.marks import Gap, gaps_in
from rules.core.prose import printable
from rules.model.python import effects, watchers
from rules.model.python.attributes import bound
from rules.model.python.containers import OTHER_KEYS, Items, Slot, Table
from rules.model.python.notices import goes_on_working, may_be_judged
from rules.model.python.objects import (
    Arguments,
    Bound,
    Class,
    Descriptor,
    Function,
    Instance,
    Module,
    Native,
    Scope,
    Stream,
    builtin_class,
    is_skip,
)
from rules.model.python.operations import Form, frozen
from rules.model.python.paths import End, How, OutOfStepsError
from rules.model.python.record import Entrusted, GuardedCall
from rules.model.python.spoiling import marks_inside, spoil
from rules.model.python.survey import is_generator, parameter_names
from rules.model.python.values import (
    NONE,
    SCALARS,
    TRUE,
    Either,
    Many,
    Unknown,
    Val,
    any_of,
    is_partial,
    is_vague,
    marks_of,
    mutables,
    resolved,
    union,
    unknown_from,
)
from rules.model.python.walker import Frame, Walker
from rules.model.world.faults import CallFault

_MAX_DEPTH = 240
_IDLE_CALLS = 1
_STEPS_OF_IDLE_CALL = 1_500
_UNKNOWNS_OF_IDLE_CALL = 20
_MAX_WAYS = 16
_SHORTEST_CAP = 10
_STEPS_OF_DISTANT_CALL = 2_000
_FILES_OF_DISTANT_CALL = 3


def invoke(it: Walker, callee: Val, arguments: Arguments) -> Val:
    it.steps -= 2
    if it.steps < 0 or it.heap.work:
        it.spend(0)
    if it.onlooker and (answer := it.onlooker.calls(callee, arguments)):
        return answer
    data = callee.data
    kind = type(data)
    if kind is Function:
        return _call_function(it, data, arguments)
    if kind is Bound:
        return invoke(it, data.function, arguments.after(data.receiver))
    if kind is Native:
        return _call_native(it, data, arguments)
    if kind is Class:
        if data.meta and (custom := data.meta.member("__call__")):
            return invoke(it, custom, arguments.after(callee))
        return instantiate(it, data, arguments)
    if kind is Either:
        return it.split(callee, lambda leaf: invoke(it, leaf, arguments))
    if kind is Instance and (method := data.cls.member("__call__")):
        return invoke(it, bound(it, method, callee, data.cls), arguments)
    if kind is Descriptor:
        return invoke(it, data.function, arguments)
    if data is None:
        it.throw(TypeError, "not callable", callee)
    if kind is Stream and data.manages:  # as a decorator
        return arguments.get(0)
    return call_unknown(it, callee if kind is Unknown else it.unknown("the callee is not known", callee), arguments)


def _call_native(it: Walker, native: Native, arguments: Arguments) -> Val:
    for value in arguments.values if native.splits else ():
        if type(value.data) is Either:
            return _call_on_each(it, native, arguments)
    return native.run(it, arguments)


def _call_on_each(it: Walker, native: Native, arguments: Arguments) -> Val:
    values = [resolved(value) for value in (*arguments.positional, *arguments.named.values())]
    if prod(value.data.size for value in values if type(value.data) is Either) > _MAX_WAYS:
        values = [any_of([value]) if type(value.data) is Either else value for value in values]

    def run(done: list[Val], rest: list[Val]) -> Val:
        if rest:
            return it.split(rest[0], lambda leaf: run([*done, leaf], rest[1:]))
        count = len(arguments.positional)
        named = dict(zip(arguments.named, done[count:], strict=True))
        return native.run(it, Arguments(done[:count], named, arguments.others))

    return run([], values)


def call_unknown(it: Walker, callee: Val, arguments: Arguments) -> Val:
    data: Unknown = callee.data
    if data.name in effects.STAND_INS and (it.play.timed or it.play.lists_commands):
        return invoke(it, it.library("_stand_ins", effects.STAND_INS[data.name]), arguments)
    if it.play.timed:
        watchers.note_call(it, data, arguments)
    given = frozen(arguments) if it.play.lists_operations else None  # before the call spoils them
    result = _result_of_unknown(it, callee, arguments)
    is_method = data.of is not None and (not data.name or "()" in data.name or data.of.kind is str)
    form, name = (Form.METHOD, data.attribute) if is_method else (Form.CALL, data.name)
    return it.does(form, name, given, result, data) if given else result


def _result_of_unknown(it: Walker, callee: Val, arguments: Arguments) -> Val:
    data: Unknown = callee.data
    if it.has_devices and effects.asks_for_a_device(data.name) and not it.guards:
        return TRUE
    it.unknown_calls += not data.name.startswith(("logging.", "warnings.", "str."))
    gaps = gaps_in(callee.marks)
    if data.name and not data.name.startswith("str.") and "()" not in data.name:
        gaps = (Gap(it.place, f"what `{data.name}` does is not known"),)
    _at_the_boundary(it, data.name, data.own, gaps[0] if gaps and not data.name and not _is_method_call(it) else None)
    given = arguments.values
    if it.struck and effects.connects(data.name) and getattr(it.play.fault, "serves", False):
        if data.name.endswith("connect_ex"):  # which gives the error's number instead
            return Val(errno.ECONNREFUSED, (), it.struck)
        it.raise_(it.new_error(effects.REFUSED, Val(Unknown(kind=str), (), it.struck)))
    own = data.own or (effects.wraps(data.name) and any(_is_own(it, value) for value in given))
    if own or effects.is_check(data.name):
        goes_on_working(it)
    marks = union(frozenset(gaps[:1]), union(marks_of(given), callee.marks))
    if effects.is_check(data.name):
        it.work.append(it.place)
        may_be_judged(it)
    if effects.may_act(data.name):
        if gaps and _holds_timed_command(given):
            it.note(Entrusted(gaps[0]))
        if it.is_consequence(told := union(marks, marks_inside(it, given)) if it.struck else marks):
            it.escapes.append(told)
        spoil(it, [*data.aliases, *given], marks)
        if (receiver := data.of) and receiver.kind is None and (not receiver.name or "()" in receiver.name):
            receiver.derived, receiver.choice = {}, None  # a method may change its object
    name = f"{data.name}()" if data.name else ""
    return Val(Unknown(name, effects.result_kind(data.name), mutables([callee, *given]), own), (), marks)


def _is_method_call(it: Walker) -> bool:
    node = it.frame.node
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def _is_own(it: Walker, value: Val) -> bool:
    data = value.data
    return it.is_under_test(data.module) if type(data) is Function else type(data) is Unknown and data.own


def _holds_timed_command(values: Sequence[Val]) -> bool:
    if not any(type(value.data) in (int, float) and value.data >= _SHORTEST_CAP for value in values):
        return False
    lists = (value.data.content[:4] for value in values if type(value.data) is Items)
    return any(type(word.data) is str and "/" in word.data for words in lists for word in words)


def _at_the_boundary(it: Walker, name: str, own: bool, gap: Gap | None) -> None:
    """A call that leaves the harness may fail: notes it where that could be caught, and plays the fault."""
    if not it.guards or it.distant_files is not None:
        return
    place, fault = it.place, it.play.fault
    it.note(GuardedCall(place, it.symbol, name, own, it.guards, gap))
    if type(fault) is CallFault and fault.place == place and fault.name == name:
        marks = it.strike(fault)
        error = it.new_error(effects.error_named(fault.error), Val(Unknown(kind=str), (), marks))
        it.raise_(error)


def _leaves_the_harness(it: Walker, callee: Module) -> bool:
    return bool(it.guards) and it.is_under_test(callee) and not it.is_under_test(it.shown_frame.module)


def _call_function(it: Walker, function: Function, arguments: Arguments) -> Val:
    module = function.module
    if module.is_library:
        return _enter(it, function, arguments)
    if _leaves_the_harness(it, module):
        _at_the_boundary(it, f"{module.name}.{function.symbol}", True, None)
    if module.is_distant and it.distant_files is None:
        return distantly(it, f"{module.name}.{function.symbol}", arguments, lambda: _enter(it, function, arguments))
    return _enter(it, function, arguments)


def distantly(it: Walker, name: str, arguments: Arguments, action: Callable[[], Val]) -> Val:
    """Enters a large package under test for as long as that is cheap. If it is not, the call is unknown."""
    callee = Val(Unknown(name, own=True))
    unknowns = [value for value in arguments.values if type(value.data) is Unknown]
    is_helper = it.play.lists_operations and not it.onlooker and effects.may_compare(name)
    if is_helper or not unknowns or (it.onlooker and any(map(it.onlooker.follows, unknowns))):
        start, steps, frame = it.end(How.ON), it.steps, it.frame
        it.heap.seal()
        it.steps = allowed = min(steps, _STEPS_OF_DISTANT_CALL)
        it.distant_files = _FILES_OF_DISTANT_CALL
        try:
            ends = it.collect(action)
        except OutOfStepsError:
            ends = []
        finally:
            it.steps, it.frame, it.distant_files = steps - (allowed - max(it.steps, 0)), frame, None
        # An error of its own that nothing known has caused is likelier to be the model's than the library's.
        caused = [end for end in ends if _is_meant(end) or (is_helper and it.is_consequence(end.value.marks))]
        if going_on := [end for end in ends if end.how is How.ON or end.struck != start.struck or end in caused]:
            it.ends += [end for end in going_on if end.how is not How.ON]
            return it.meet([end for end in going_on if end.how is How.ON])
        it.resume(start)
    guards, it.guards = it.guards, ()
    try:
        return call_unknown(it, callee, arguments)
    finally:
        it.guards = guards


def _is_meant(end: End) -> bool:
    return end.how is How.EXIT or is_skip(end.value.data)


def _enter(it: Walker, function: Function, arguments: Arguments) -> Val:
    if it.frame.depth >= _MAX_DEPTH:
        return call_unknown(it, it.unknown("calls are nested too deeply to follow"), arguments)
    variables = _parameters(it, function, arguments)
    is_library = function.module.is_library
    if variables and not is_library and function.node in it.entered and _recurs_blindly(it, function, variables):
        return call_unknown(it, it.unknown(f"how deep `{function.name}` calls itself is not known"), arguments)
    if variables is None:
        return call_unknown(it, it.unknown(f"`{function.name}` is called in a way that is not modelled"), arguments)
    node = function.node
    it.entered.add(node)
    if it.play.cases_at is not None and not (it.frame.module.is_library or is_library):
        it.does(Form.ENTRY, function.name, Arguments([], variables))
    receiver = arguments.positional[0] if arguments.positional else NONE
    scope = Scope(it.heap, variables, function.scope)
    frame = Frame(scope, function.module, it.frame, function.symbol, node, function, receiver)
    # The restated pytest goes a dozen calls deeper for each fixture, and must leave room for the test.
    frame.depth = it.frame.depth + (1 if is_library else 4)
    if is_generator(node):
        return _generator(it, frame)
    if not is_library and it.idle_calls.get(node, 0) >= _IDLE_CALLS and it.play.healthy:
        return call_unknown(it, Val(Unknown(f"{function.module.name}.{function.symbol}")), arguments)
    result = run_frame(it, frame) if is_library else _watched(it, frame)
    if function.wrapped and result.data is not None and not it.onlooker:
        return unknown_from(result).marked(function.wrapped)
    return result


def _recurs_blindly(it: Walker, function: Function, variables: dict[str, Val]) -> bool:
    """Whether it has called itself twice, and nothing that is known has changed since that could make it stop."""
    if Unknown not in [type(value.data) for value in variables.values()]:
        return False
    earlier = [frame.scope.content for frame in it.shown_frames() if frame.function is function and not frame.home]
    if len(earlier) < 2:
        return False
    changed = [value for name, value in variables.items() if value.data is not earlier[0].get(name, NONE).data]
    return bool(changed) and all(is_vague(value.data) for value in changed)


def _watched(it: Walker, frame: Frame) -> Val:
    """Counts the calls that cost much, and do nothing but hand unknown values from one library to the next."""
    assert frame.function
    steps, vague, before = it.steps, it.unknown_calls, (it.launches, it.play.strikes, len(it.notices))
    first_end = len(it.ends)
    result = run_frame(it, frame)
    if steps - it.steps > _STEPS_OF_IDLE_CALL and it.unknown_calls - vague > _UNKNOWNS_OF_IDLE_CALL:
        is_idle = before == (it.launches, it.play.strikes, len(it.notices)) and not it.is_consequence(result.marks)
        errors = (end.value.data for end in it.ends[first_end:])
        is_idle = is_idle and all(type(error) is Instance and error.cls.real for error in errors)
        is_test = frame.function.name.startswith("test") and frame.caller and frame.caller.module.is_library
        is_idle = is_idle and not (it.play.lists_operations and effects.may_compare(frame.function.name))
        it.idle_calls[frame.function.node] += is_idle and not is_test
    return result


def run_frame(it: Walker, frame: Frame) -> Val:
    assert frame.function
    node, caller, control, route = frame.function.node, it.frame, it.control, it.route
    if not caller.module.is_library and not frame.module.is_library:
        it.route = (*route, it.place)
    it.frame = frame
    try:
        if isinstance(node, ast.Lambda):
            result = it.evaluate(node.body)
        else:
            result = it.catch(lambda: _run_body(it, node.body), How.RETURN)
    finally:
        it.frame, it.route = caller, route
    it.control = control
    return result


def _run_body(it: Walker, body: list[ast.stmt]) -> Val:
    """A last `return` need not leave, which is costly."""
    if type(last := body[-1]) is not ast.Return:
        it.run(body)
        return NONE.marked(it.control)
    it.run(body[:-1])
    it.frame.node = last
    it.spend()
    return returned(it, last)


def returned(it: Walker, node: ast.Return) -> Val:
    value = (it.evaluate(node.value) if node.value else NONE).marked(it.control)
    return value if it.frame.module.is_library else it.uses(node, _with_row(it, value))


def _with_row(it: Walker, value: Val) -> Val:
    """For the trace, where the fault has led to the value."""
    frame, data = it.frame, value.data
    if frame.function is None or not it.is_consequence(value.marks):
        return value
    if type(data) in SCALARS and not is_partial(data):
        shown = repr(data)
    elif type(data) in (tuple, Items, Table):
        shown = "" if it.truth(value).data is not False else "nothing"
    else:
        shown = ""
    if not shown or len(shown) > 24:
        return value
    return value.marked(frozenset([it.play.happens(printable(f"{frame.function.name}() returns {shown}"), it.place)]))


def _generator(it: Walker, frame: Frame) -> Val:
    def drive(body: Callable[[Val], Val | None], throws_in: bool) -> None:
        consumer, outer_ends, guards = it.frame, it.ends, it.guards

        def on_yield(value: Val) -> Val | None:
            own = it.ends, it.guards
            it.frame = consumer
            if not throws_in:
                it.ends, it.guards = outer_ends, guards
            try:
                return body(value)
            finally:
                it.frame, (it.ends, it.guards) = frame, own

        frame.on_yield, frame.caller, frame.depth = on_yield, consumer, consumer.depth + 1
        if frame.depth > _MAX_DEPTH:
            raise OutOfStepsError
        run_frame(it, frame)

    return Val(Stream(lambda body: drive(body, False), Slot(it.heap, NONE), around=lambda body: drive(body, True)))


def _parameters(it: Walker, function: Function, arguments: Arguments) -> dict[str, Val] | None:
    """None where the arguments do not fit. One that is missing is unknown, since a decorator may add it."""
    signature = function.node.args
    names, keyword_only, by_name = parameter_names(signature)
    positional, others = arguments.positional, arguments.others
    if len(positional) > len(names) and not signature.vararg:
        return None
    variables = dict(zip(names, positional))  # noqa: B905 - the keyword doubles its cost
    if len(positional) == len(names) and not (arguments.named or keyword_only or signature.vararg or signature.kwarg):
        return variables
    extra: dict[str, Val] = {}
    for name, value in arguments.named.items():
        (variables if name in by_name else extra)[name] = value
    if extra and not signature.kwarg:
        return None
    for name in (*names[len(positional) :], *keyword_only):
        if name not in variables:
            default = unknown_from(others) if others else function.defaults.get(name)
            variables[name] = default or it.unknown(f"the argument `{name}` is not known")
    more = Val(Many(), (), others.marks) if others else None
    if signature.vararg:
        variables[signature.vararg.arg] = Val((*positional[len(names) :], *([more] if more else [])))
    if signature.kwarg:
        variables[signature.kwarg.arg] = table = it.new_dict(extra)
        if more:
            table.data.content[OTHER_KEYS] = more, unknown_from(more)
    return variables


def instantiate(it: Walker, cls: Class, arguments: Arguments) -> Val:
    if cls.real:
        return it.construct(cls, arguments)
    module = cls.module
    if module and _leaves_the_harness(it, module):
        _at_the_boundary(it, f"{module.name}.{cls.name}", True, None)
    if module and module.is_distant and it.distant_files is None:
        return distantly(it, f"{module.name}.{cls.name}", arguments, lambda: _built(it, cls, arguments))
    return _built(it, cls, arguments)


def _built(it: Walker, cls: Class, arguments: Arguments) -> Val:
    new = cls.member("__new__")
    made = invoke(it, new, arguments.after(Val(cls))) if new else bare_instance(it, cls, arguments)
    is_ours = type(made.data) is Instance and cls in made.data.cls.mro
    if (is_ours or (type(made.data) is Class and made.data.meta is cls)) and (init := cls.member("__init__")):
        invoke(it, init, arguments.after(made))
    return made


def bare_instance(it: Walker, cls: Class, arguments: Arguments) -> Val:
    """`object.__new__`, or that of the built-in type that the class derives from."""
    base = next(owner for owner in cls.mro if owner.real)
    if base.real is type:
        return it.construct(builtin_class(type), arguments, cls)
    if cls.derives_from(BaseException):
        return it.new_error(cls, *arguments.positional)
    fills_itself = base.real in (dict, list, set) and cls.member("__init__")
    payload = None if base.real is object else it.construct(base, Arguments() if fills_itself else arguments)
    return Val(Instance(it.heap, cls, {}, payload), (it.place,))
