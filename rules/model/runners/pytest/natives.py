"""What the restated pytest cannot do in Python: look at signatures, remember places, and keep wide fixtures."""

import ast

from msgspec import Struct

from rules.core.place import Place
from rules.model.python import texts
from rules.model.python.containers import Namespace, Table
from rules.model.python.handling import within_generator
from rules.model.python.iteration import first_of
from rules.model.python.objects import Arguments, Bound, Class, Descriptor, Function, Instance, Module, Native, Stream
from rules.model.python.paths import End, How
from rules.model.python.plain import NotKnownError, key_of
from rules.model.python.record import Decided, Gate
from rules.model.python.subscripts import look_up, store
from rules.model.python.values import ABSENT, NONE, Either, Val, present, resolved, union
from rules.model.python.walker import Walker, source_of


class Site(Struct, eq=False):
    """Where a mark is written."""

    place: Place
    symbol: str
    condition: str
    decorator: str
    node: ast.AST
    given: Val | None = None
    """The value of its condition."""


def _here(it: Walker, given: Arguments) -> Val:
    node = it.shown_frame.node
    is_call = isinstance(node, ast.Call) and bool(node.args)
    name = source_of(node.func).rpartition(".")[2] if is_call else ""
    return Val(Site(it.place, it.symbol, source_of(node.args[0]) if is_call else "", name, node))


def _with_row(it: Walker, site: Site, truth: Val) -> Val:
    if type(truth.data) is Either or not truth.data or not it.is_consequence(truth.marks):
        return truth
    what = f"{site.decorator}({site.condition}) applies" if site.condition else "the skip applies"
    row = Decided(len(it.play.seen), what, site.place, site.symbol)
    it.play.seen.append(row)
    return truth.marked(frozenset([row]))


def _settles(it: Walker, given: Arguments) -> Val:
    site, truth = given.get(0).data, resolved(it.truth(given.get(1)))
    return _with_row(it, site, truth) if type(site) is Site else truth


def _decided(it: Walker, given: Arguments) -> Val:
    """Notes a condition for skipping where it is written, for a harness whose tests are not at hand."""
    site, truth = given.get(0).data, resolved(it.truth(given.get(1)))
    if type(site) is Site and not it.rehearsal:
        site.given = given.get(1)
        holds = truth.data if type(truth.data) is bool else None
        marks = union(_with_row(it, site, truth).marks, it.control)
        it.play.seen.append(Gate(site.place, site.symbol, holds, marks, texts.piece(given.get(2))))
    return NONE


def _raise_at(it: Walker, given: Arguments) -> Val:
    site, error = given.get(0).data, given.get(1)
    if type(site) is Site and type(error.data) is Instance:
        error.data.raised_at = site.place, site.symbol
        error.data.content["_site"] = given.get(0)
    it.raise_(error)


def innermost(function: Val) -> Function | None:
    """The function whose signature pytest goes by."""
    data = resolved(function).data
    for _ in range(16):
        if type(data) in (Bound, Descriptor):
            data = data.function.data
        elif isinstance(data, Namespace) and type(data) is not Class and "__wrapped__" in data.content:
            data = data.content["__wrapped__"].data
        else:
            break
    return data if type(data) is Function else None


def _parameters(it: Walker, given: Arguments) -> Val:
    """The names of those with no default. Given a class too, the function is a method of it."""
    value, function = given.get(0), innermost(given.get(0))
    if function is None:
        return it.new_list([])
    signature = function.node.args
    is_static = type(value.data) is Descriptor and value.data.kind is staticmethod
    skipped = type(value.data) is Bound or (given.get(1).data is not None and not is_static)
    names = [parameter.arg for parameter in (*signature.args[skipped:], *signature.kwonlyargs)]
    return it.new_list([Val(name) for name in names if name not in function.defaults])


def _members(it: Walker, given: Arguments) -> Val:
    """The functions of a module or class that have an attribute, by name. Or whether it defines one of a name."""
    holder, attribute, wanted = (given.get(index).data for index in range(3))
    if wanted is not None:
        holder = holder.cls if type(holder) is Instance else holder
        if type(wanted) is not str or not isinstance(holder, Namespace):
            return Val(False)
        found = holder.member(wanted) if type(holder) is Class else holder.content.get(wanted)
        return Val(found is not None and innermost(found) is not None)
    variables = holder.content if type(holder) in (Module, Class) else {}
    it.spend(len(variables) >> 3)
    functions = ((name, present(value)) for name, value in variables.items())
    return it.new_list(
        [Val((Val(n), v)) for n, v in functions if type(v.data) is Function and attribute in v.data.content]
    )


def _around(it: Walker, given: Arguments) -> Val:
    if type(given.get(0).data) is Stream and given.get(0).data.around:
        within_generator(it, given.get(0).data, lambda value: it.call(given.get(1), value), None)
    return NONE


def _remembered(it: Walker, given: Arguments) -> Val:
    """Calls a function once for each key. What it raised is raised again, as for a fixture of a wider scope."""
    table, parts = given.get(0).data, [_as_key(it, value) for value in given.positional[2:]]
    key = Val(tuple(parts))
    if type(table) is not Table:
        return it.unknown("what outlives a test is not known")

    def first_time() -> Val:
        ends = it.collect(lambda: it.call(given.get(1)))
        going_on: list[End] = []
        for end in ends:
            it.resume(end)
            store(it, table, key, Val((Val(end.how is How.RAISE), end.value)))
            (going_on if end.how is How.ON else it.ends).append(it.end(end.how, end.value))
        return it.meet(going_on)

    def again(kept: Val) -> Val:
        if kept is ABSENT:
            return first_time()
        if type(kept.data) is not tuple:
            return kept
        pair: tuple[Val, Val] = kept.data
        has_raised, value = pair
        return it.raise_(value) if has_raised.data else value

    # Earlier tests that may have ended before they came here would have it set up, and its launches counted, again.
    kept = look_up(it, table, key)
    return it.split(present(kept), again)


def _as_key(it: Walker, value: Val) -> Val:
    try:
        key_of(it, value)
    except NotKnownError:
        return NONE
    return value


def _is_test_or_class(it: Walker, given: Arguments) -> Val:
    data = given.get(0).data
    return Val(type(data) in (Class, Descriptor) or (type(data) is Function and not isinstance(data.node, ast.Lambda)))


def _is_generator(it: Walker, given: Arguments) -> Val:
    data = given.get(0).data
    return Val(type(data) is Stream and data.around is not None and not data.manages)


FOR_PYTEST = {
    "_here": Native(_here),
    "_decided": Native(_decided, splits=False),
    "_is_test_or_class": Native(_is_test_or_class, splits=False),
}
FOR_SESSION = {
    "_around": Native(_around),
    "_enter": Native(lambda it, given: it.or_else(first_of(it, given.get(0)), lambda: NONE)),
    "_is_generator": Native(_is_generator, splits=False),
    "_members": Native(_members),
    "_parameters": Native(_parameters),
    "_raise_at": Native(_raise_at),
    "_remembered": Native(_remembered, splits=False),
    "_settles": Native(_settles, splits=False),
}
