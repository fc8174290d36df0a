"""What a benchmark runs over and over while it is timed, and what each round starts from."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from rules.core.marks import Gap
from rules.core.place import Place
from rules.facts.device_work import DeviceWork, parts_leading_to
from rules.facts.timer_signs import TIMES, is_preamble, may_keep_state, names_a_preamble
from rules.facts.timings import inside, timed_work_in
from rules.facts.view import View
from rules.model.devices.acts import Act, Does, Interval
from rules.model.devices.table import Trait
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name

_CALLS = (Does.CHANGES, Does.ENTERS, Does.UNSEEN, Does.STALLS)
_MAX_OTHER_FILES = 30
_STATEMENTS_BEFORE, _LINES_BEFORE = 3, 30


class Repetition(Struct, frozen=True):
    """A call that is timed in two rounds, and is given the same things in both."""

    place: Place
    symbol: str
    name: str
    spelling: str
    blame: tuple[Place, ...]
    between: tuple[str, ...]
    """The names of the other calls that a round makes."""
    unknown_between: tuple[str, ...]
    """Those of them whose code is unknown."""
    is_for_effect: bool
    """It is no library's, and nothing is done with its result but to keep it."""
    feeds_on: str = ""
    """The array that it overwrites with a result of that array, where nothing else writes to it between the rounds."""
    is_collective: bool = False
    may_feed: bool = False
    """Likewise, where the call or the array is unknown."""
    gaps: tuple[Gap, ...] = ()


class Caller(Struct, frozen=True):
    preamble: Place | None
    """A call just before it that is named after it or shares an operand. The note is its name."""
    is_repeated: bool
    """It stands in a loop, or in the library, which runs it for each of its own callers."""


def repetitions_in(view: View) -> Iterator[Repetition | Gap]:
    project = view.project
    timing = (path for path in view.harness_files(".py") if parts_leading_to(project, path, TIMES))
    for work, intervals in timed_work_in(view, (path for path in timing if may_keep_state(project, path)), TIMES):
        yield from work.unplayed
        timed = {act: interval for interval in intervals for act in interval.acts if act.does in _CALLS}
        acts, latest, done = work.acts, dict[object, int](), set[object]()
        for index, act in enumerate(acts):
            key = act.does, *(site.node for site in act.sites)
            if act in timed and key not in done:
                earlier = acts[latest[key]] if key in latest else None
                if earlier and act.follows(earlier) and act.operands == earlier.operands:
                    done.add(key)
                    between = [one for one in acts[latest[key] + 1 : index] if one.sites != act.sites]
                    yield from _repetition(work, timed[act], act, between)
                latest[key] = index


def _repetition(work: DeviceWork, interval: Interval, act: Act, between: list[Act]) -> Iterator[Repetition]:
    sites = [site for site in inside(act, interval) if work.project.is_harness(site.place.path)]
    if not sites and not interval.stop.is_written_out:
        sites = [interval.stop.sites[-1]]
    names = dict(zip(act.sites, act.names, strict=False))
    site = next((one for one in sites if names.get(one)), sites[-1] if sites else None)
    if site is None or not work.project.is_harness(site.place.path):
        return
    owners = {array.owner for array in act.arrays if array.has_values or act.does is Does.CHANGES}
    writers = (one for one in between if one.does in (Does.WRITES, Does.CHANGES))
    untouched = owners - {array.owner for one in writers for array in one.arrays}
    node, source = site.node, work.source(site)
    loop = source.enclosing(node, ast.For, ast.While, ast.FunctionDef) or node
    makers = (array.made_at for array in owners if array.made_at)
    others = {last_name(each.node) for one in between for each in one.sites} - {
        last_name(one.node) for one in act.sites
    }
    is_own_call = isinstance(node, ast.Call) and site is act.sites[-1] and act.does is not Does.CHANGES
    yield Repetition(
        place=source.place(node),
        symbol=site.symbol,
        name=last_name(node),
        spelling=work.spelling(site, getattr(node, "func", node)),
        blame=(source.place(loop), interval.start.sites[-1].place, *sorted(makers)),
        between=tuple(others),
        unknown_between=tuple(one.name for one in between if one.does in (Does.UNSEEN, Does.STALLS)),
        is_for_effect=is_own_call and isinstance(source.parent(node), ast.stmt | ast.Lambda),
        feeds_on=names.get(site, "") if any(not array.is_inferred for array in untouched) else "",
        is_collective=bool(act.traits & Trait.COLLECTIVE),
        may_feed=bool(untouched),
        gaps=act.gaps,
    )


def other_callers(project: Project, call: Repetition) -> list[Caller]:
    """The calls of the same name in other functions."""
    paths = project.search([f"{call.name}("], "*.py")
    paths, found = paths if len(paths) <= _MAX_OTHER_FILES else [call.place.path], list[Caller]()
    if not any(_may_have_preamble(project.lines(path, needed=False), call.name) for path in paths):
        return []
    for source in filter(None, (project.parsed(path, Source, needed=False) for path in paths)):
        for node in source.nodes(ast.Call):
            if last_name(node) == call.name and (source.path, source.symbol(node)) != (call.place.path, call.symbol):
                is_repeated = not project.is_harness(source.path) or bool(source.enclosing(node, ast.For, ast.While))
                preambles = (other for other in _before(source, node) if is_preamble(other.note))
                found.append(Caller(next(preambles, None), is_repeated))
    return found


def _may_have_preamble(lines: list[str], name: str) -> bool:
    """A cheap test, which spares most timed calls the parsing of their other callers."""
    numbers = [number for number, line in enumerate(lines) if f"{name}(" in line][:_MAX_OTHER_FILES]
    return any(names_a_preamble("\n".join(lines[max(number - _LINES_BEFORE, 0) : number])) for number in numbers)


def _before(source: Source, call: ast.Call) -> Iterator[Place]:
    statement = source.statement_of(call)
    blocks = (getattr(source.parent(statement), name, []) for name in ("body", "orelse"))
    block = next((block for block in blocks if statement in block), [statement])
    for earlier in reversed(block[: block.index(statement)][-_STATEMENTS_BEFORE:]):
        for other in source.within(earlier, ast.Call):
            if last_name(call) in last_name(other) or _operands(source, call) & _operands(source, other):
                yield source.place(other, last_name(other))


def _operands(source: Source, call: ast.Call) -> set[str]:
    receiver = getattr(call.func, "value", None)
    given = (*call.args, *([] if last_name(receiver) in source.aliases else [receiver]))
    return {source.segment(one) for one in given if isinstance(one, ast.Name | ast.Attribute)}
