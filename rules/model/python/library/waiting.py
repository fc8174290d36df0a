"""How a program waits for what it starts, and what ends a wait that lasts too long. Only timed plays ask."""

from rules.core.values import Value
from rules.model.python.library.processes import seconds_of
from rules.model.python.objects import Arguments, Bound, Function, Instance, Native
from rules.model.python.record import Launch
from rules.model.python.values import NONE, Val, leaves, resolved
from rules.model.python.walker import Walker
from rules.model.world.tree import Kind, Limit, Node


def _launches(value: Val) -> list[Launch]:
    return [leaf.data for leaf in leaves(value) if isinstance(leaf.data, Launch)]


def _limit_from(it: Walker, time: Val, name: str) -> Limit | None:
    """Of a number of seconds or a `timedelta`. None and zero set no limit."""
    given = [leaf for leaf in leaves(resolved(time)) if leaf.data is not None]
    options = [
        seconds_of(each.data.content.get("_total", each) if type(each.data) is Instance else each) for each in given
    ]
    seconds = None if None in options else max(filter(None, options), key=lambda one: one.data, default=Value(0.0))
    return None if seconds and seconds.data <= 0 else Limit(seconds, it.place, name, marks=time.marks)


def _placed(it: Walker, kind: Kind, name: str) -> Node:
    node = Node(kind=kind, name=name, place=it.place, symbol=it.symbol, reasons=it.reasons)
    if not it.rehearsal:
        it.timeline.add(it.heap, node)
        it.play.seen.append(node)
    return node


def _watch(it: Walker, given: Arguments) -> Val:
    """Sets a watchdog: by which call, under which name, and after how long."""
    if it.play.timed and (limit := _limit_from(it, given.get(2), given.get(1).data)):
        _placed(it, Kind.GROUP, given.get(0).data).watchdog = limit
    return NONE


def _start_ranks(it: Walker, given: Arguments) -> Val:
    """By which call, and how many where that is known."""
    node, count = _placed(it, Kind.COMMAND, given.get(0).data), resolved(given.get(1))
    node.ranks = Value(count.data, count.origins) if type(count.data) is int else None
    node.multi_rank = node.ranks is None or node.ranks.data > 1
    it.play.seen.append(launch := Launch(node, it.calls))
    return Val(launch)


def _join(it: Walker, given: Arguments) -> Val:
    """After a loop that has waited for them, or a kill, a timeout is only a time of grace."""
    for launch in _launches(given.get(0)):
        if not (launch.is_waited_for or launch.is_polled or launch.is_stopped):
            launch.node.watchdog = _limit_from(it, given.get(1), "timeout")
        launch.is_waited_for = True
    return NONE


def _poll(it: Walker, given: Arguments) -> Val:
    for launch in _launches(given.get(0)):
        launch.is_polled |= it.rehearsal is not None
    return NONE


def _stop(it: Walker, given: Arguments) -> Val:
    for launch in _launches(given.get(0)):
        launch.is_stopped |= not launch.is_waited_for
    return NONE


def _function_of(value: Val) -> Function | None:
    data = value.data.function.data if type(value.data) is Bound else value.data
    return data if type(data) is Function else None


def _may_wait(it: Walker, given: Arguments) -> Val:
    """Whether a worker is worth entering. Most only compute."""
    if (function := _function_of(given.get(0))) is None or function.module.is_library:
        return Val(True)
    entered, text = it.play.entered(function.module.path), it.project.text(function.module.path, needed=False) or ""
    is_named = entered is None or function.symbol.partition(".")[0] in entered
    return Val(is_named and ("timeout" in text or "subprocess" in text))


def _rank_of(it: Walker, given: Arguments) -> Val:
    """What a worker is given as its rank, among these arguments and keywords. None where it takes none."""
    target, function = given.get(0), _function_of(given.get(0))
    names = [each.arg for each in function.node.args.args[type(target.data) is Bound :]] if function else []
    at = next((at for at, name in enumerate(names) if "rank" in name.lower().split("_")), None)
    if at is None:
        return NONE
    positional = it.items(given.get(1))
    return positional[at] if at < len(positional) else it.method(given.get(2), "get", Val(names[at]))


def _remotely(it: Walker, given: Arguments) -> Val:
    """Puts what a function has launched on the clock, under its name and its limit."""
    launched, name, limit = (given.get(index).data for index in range(3))
    node = _placed(it, Kind.SCRIPT, name)
    node.children, node.symbol = [launched] if type(launched) is Node else [], name
    if type(limit) is Limit:
        node.limit, node.place = limit, limit.place
    return NONE


def _limit(it: Walker, given: Arguments) -> Val:
    """The one that is given, or else the platform's."""
    default = Limit(seconds_of(given.get(1)), it.place, "timeout", platform_default=True)
    return Val(_limit_from(it, given.get(0), "timeout") or default)


FOR_BUILTINS = {
    "_is_timed": Native(lambda it, given: Val(it.play.timed)),
    "_join": Native(_join, splits=False),
    "_limit": Native(_limit, splits=False),
    "_may_wait": Native(_may_wait),
    "_poll": Native(_poll, splits=False),
    "_rank_of": Native(_rank_of),
    "_remotely": Native(_remotely),
    "_start_ranks": Native(_start_ranks, splits=False),
    "_stop": Native(_stop, splits=False),
    "_watch": Native(_watch, splits=False),
}
