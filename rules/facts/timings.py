"""The stretches that tests and benchmarks time, and the work that is still on the device when the clock is read."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from rules.core.finding import Edit
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import Sign
from rules.facts.device_work import DeviceWork, device_work_in
from rules.facts.timer_signs import UNWAITED_CLOCK, may_use_a_gpu
from rules.facts.view import View
from rules.model.devices.acts import Act, Does, Interval, Site
from rules.model.devices.device import Device
from rules.syntax.python.source import Source

_WAITS = {"torch": "torch.cuda.synchronize()", "cupy": "cupy.cuda.Device().synchronize()"}


class Unfinished(Struct, frozen=True):
    """Work that is, or may be, in the device's queue at the end of a stretch that a host clock times."""

    reading: Place
    symbol: str
    start: Place | None
    work: Place
    label: str
    is_queued: bool
    """Otherwise the work is unknown."""
    gaps: tuple[Gap, ...]
    """What may wait after it, or else the work itself."""
    words: str
    """What the code calls the figure."""
    wait: str = ""
    """The library's own way to wait."""
    fix: tuple[Edit, ...] = ()


def timed_work_in(view: View, paths: Iterable[str], sign: Sign) -> Iterator[tuple[DeviceWork, list[Interval]]]:
    for work in device_work_in(view, (path for path in paths if may_use_a_gpu(view.project, path)), Device, sign):
        yield work, [one for one in work.seen if type(one) is Interval]


def inside(act: Act, interval: Interval) -> Sequence[Site]:
    """The sites that lead to the act, from the code that is timed on."""
    pairs = zip(act.sites, interval.start.sites, strict=False)
    shared = next((depth for depth, (one, other) in enumerate(pairs) if one.node is not other.node), None)
    return act.sites[min(len(act.sites) - 1, len(interval.start.sites)) if shared is None else shared :]


def unfinished_in(view: View) -> Iterator[Unfinished | Gap]:
    for work, intervals in timed_work_in(view, view.harness_files(".py"), UNWAITED_CLOCK):
        yield from work.unplayed
        # In a loop, a wait that follows the reading counts for the next round. So the last round is judged.
        rounds: dict[object, tuple[Interval, Act]] = {}
        for interval in intervals:
            if interval.stop.does is Does.CLOCK and (last := _last_work(interval)):
                rounds[tuple(site.node for site in (*interval.stop.sites, *last.sites))] = interval, last
        for interval, last in rounds.values():
            if not _is_waited_for(interval, last) and _is_a_measurement(work, interval, last):
                yield _unfinished(work, interval, last)


def _last_work(interval: Interval) -> Act | None:
    acts = interval.acts[::-1]
    unknown = (act for act in acts if act.does in (Does.UNSEEN, Does.STALLS) and act.gaps)
    return next((act for act in acts if act.does is Does.QUEUES), None) or next(unknown, None)


def _is_waited_for(interval: Interval, last: Act) -> bool:
    """A wait before all of the work is for what came earlier, unless that is the round before."""
    earlier, acts = interval.unfinished, interval.acts
    queued = [act for act in acts if act.does is Does.QUEUES] or [last]
    is_next_round = earlier is not None and any(act.sites == earlier.sites for act in queued)
    return any(act.does is Does.WAITS for act in acts if is_next_round or act.number > queued[0].number)


def _is_a_measurement(work: DeviceWork, interval: Interval, last: Act) -> bool:
    """Not a deadline, a wall time beside the device's own, a library's own log, or one clock around every test."""
    project, difference, stop = work.project, interval.difference, interval.stop
    statement = work.source(difference).statement_of(difference.node)
    if isinstance(statement, ast.While | ast.If) or any(act.does is Does.EVENT for act in interval.acts):
        return False
    if "LAUNCH_BLOCKING" in (project.text(work.path, needed=False) or ""):
        return False
    outermost = work.source(last.sites[0]).function_of(last.sites[0].node)
    is_asked_for = outermost is not None and stop.sites[0].symbol in [one.arg for one in outermost.args.args]
    is_own = any(project.is_harness(site.place.path) for site in inside(last, interval))
    is_own |= not stop.is_written_out and project.is_harness(stop.sites[-1].place.path)
    return is_own and (is_asked_for or stop.sites[0].symbol == last.sites[0].symbol)


def _unfinished(work: DeviceWork, interval: Interval, last: Act) -> Unfinished:
    start, stop, site = interval.start, interval.stop, inside(last, interval)[0]
    # A timer class is named where it is used.
    is_class = any(one.symbol.endswith("__exit__") for one in stop.sites)
    blocks = [one for one in start.sites if isinstance(one.node, ast.With)]
    sites = blocks if is_class else stop.sites
    reading = ([one for one in sites if work.project.is_harness(one.place.path)] or stop.sites)[-1]
    source, is_direct = work.source(reading), stop.is_written_out and reading is stop.sites[-1]
    operators = () if isinstance(site.node, ast.Call) else work.source(site).within(site.node, ast.BinOp)
    node = next(iter(operators), site.node)
    is_on_gpu = last.does is not Does.STALLS and any(array.on_gpu for array in last.arrays)
    is_handed = site.node is stop.sites[-1].node
    library = last.arrays[0].library if last.arrays else "torch"
    return Unfinished(
        reading=source.place(source.statement_of(reading.node)),
        symbol=reading.symbol,
        start=start.sites[-1].place.noted("the clock starts") if start.is_written_out else None,
        work=site.place,
        label=last.name if is_handed else work.spelling(site, node.func if isinstance(node, ast.Call) else node),
        is_queued=last.does is Does.QUEUES,
        gaps=_doubts(interval, last) if is_on_gpu else (),
        words=" ".join(_words_at(work, one) for one in (*blocks, start.sites[-1], interval.difference)),
        wait=_WAITS.get(library, "block_until_ready()"),
        fix=_added_wait(source, reading, library, site) if is_direct else (),
    )


def _doubts(interval: Interval, last: Act) -> tuple[Gap, ...]:
    """What may wait for the last work. A library's own call may also wait for the round before."""
    first = next(act for act in interval.acts if act.does is Does.QUEUES or act is last)
    since = {Does.UNSEEN: last.number, Does.STALLS: first.number}
    unsure = [act for act in interval.acts if act.number >= since.get(act.does, interval.stop.number)]
    elsewhere = [act.sites for act in unsure[-8:] if not (act is last or act.follows(last) or last.follows(act))]
    gaps = (
        act.gaps[0] if act.gaps else Gap(act.sites[-1].place, "whether this waits for the GPU is not known")
        for act in unsure
        if act.sites not in elsewhere
    )
    return tuple(gaps)[-1:]


def _words_at(work: DeviceWork, site: Site) -> str:
    source = work.source(site)
    line = source.statement_of(site.node).lineno
    above = source.comments.get(line - 1)
    return f"{source.lines[line - 1]} {site.symbol} {above.text if above else ''}"


def _added_wait(source: Source, reading: Site, library: str, work: Site) -> tuple[Edit, ...]:
    statement, wait = source.statement_of(reading.node), _WAITS.get(library, "")
    if library == "jax" and (work.place.path, work.symbol) == (source.path, reading.symbol):
        made = source.statement_of(work.node)
        result = made.targets[0] if isinstance(made, ast.Assign) else None
        wait = f"jax.block_until_ready({result.id})" if isinstance(result, ast.Name) else ""
    name = next((name for name, meant in source.aliases.items() if meant == library), None)
    place = source.place(statement)
    lines = source.lines[place.line - 1 : place.end_line]
    indent = lines[0][: statement.col_offset]
    if not wait or not name or indent.strip():
        return ()
    text = "".join(f"{line}\n" for line in (indent + name + wait.removeprefix(library), *lines))
    return (Edit(source.path, place.line, place.end_line, text),)
