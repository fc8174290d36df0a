"""Each time limit, with the worst case of what runs under it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Gap, gap_behind
from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.facts.limits import identity_of
from rules.facts.plays import play_clocked
from rules.facts.skips import skips_of
from rules.facts.timed_runs import TimedRun, timed_runs
from rules.facts.view import View
from rules.model.ci.devices import labelled_card
from rules.model.python.hosts import asked_in, asks_for_model
from rules.model.python.record import Entrusted, Exhausted
from rules.model.world.budget import Budget, Reckoner, Term, gap_of
from rules.model.world.durations import seconds_of
from rules.model.world.kinds import is_compile
from rules.model.world.texts import marks_of
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project

__all__ = ["Allowance", "Budget", "Term", "allowances_in", "allowances_of", "doubts_of_model", "limits_over"]

_SHORTEST_CAP = 10


class Allowance(Struct, frozen=True, eq=False, dict=True):
    run: TimedRun
    node: Node
    limit: Limit
    budget: Budget

    @property
    def allowed(self) -> float:
        return self.limit.seconds.data if self.limit.seconds else float("inf")

    @property
    def share(self) -> float:
        return self.budget.seconds / self.allowed

    @property
    def names(self) -> tuple[str, str]:
        return identity_of(self.node, self.limit)

    @cached_property
    def build(self) -> Node | None:
        """A compile that shares the limit and has no cap."""
        return next(filter(is_compile, self.budget.uncapped), None)

    @cached_property
    def gaps(self) -> tuple[Gap, ...]:
        """What keeps the limit, or a part of the sum, from being known."""
        own = [] if self.limit.seconds else [gap_of(self.limit)]
        own = [replace(gap, key=gap.key or "limits") for gap in own] if self.node is self.run.played.root else own
        hidden = filter(None, map(hidden_in, self.budget.uncapped))
        left_out = (gap for runner, gap in self.run.left_out if runner in self.budget.uncapped)
        return tuple(dict.fromkeys((*own, *self.budget.unknown, *hidden, *left_out, *self._in_python())))

    def _in_python(self) -> Iterator[Gap]:
        """Nothing says below which node these lie, so they count for the limits over whole programs."""
        if any(node.name in ("python", "pytest") for node in self.budget.uncapped):
            yield from (each.gap for each in self.run.played.seen if isinstance(each, Entrusted | Exhausted))


def hidden_in(node: Node, least: float = _SHORTEST_CAP) -> Gap | None:
    """It is not followed, or it is an unknown program that is given a figure and then a command."""
    if HOLE in node.name:
        return (
            None
            if node.children
            else gap_behind(node.place, "the program is unknown, and may hold caps", marks_of(node.argv))
        )
    if node.opaque:
        return Gap(node.place, f"{code(node.name)} may hold caps, and {node.opaque}")
    words = [word.data for word in node.argv[1:4]]
    timed = next((at for at, word in enumerate(words) if (seconds_of(word) or 0) >= least), None)
    if timed is None or node.children or not any("/" in word.data for word in node.argv[timed + 2 :]):
        return None
    reason = f"{code(node.name)} is given a figure and a command, and what it does is not known"
    return Gap(node.place, reason, "launch_wrappers")


def allowances_in(view: View) -> list[Allowance]:
    return [each for run in timed_runs(view).runs for each in view.project.derived(allowances_of, run)]


def allowances_of(project: Project, run: TimedRun) -> list[Allowance]:
    reckoner = Reckoner()
    found = (
        Allowance(run, node, node.limit, reckoner.inside(node))
        for node, _ in run.played.root.walk()
        if node.limit and (node.kind is Kind.TEST or not node.limit.per_test)
    )
    return [each for each in found if each.allowed > 0]


def limits_over(lane: Lane, runner: Node, test_id: str) -> list[Limit]:
    """Those that a lane sets a test which this command runs, outermost first."""
    played = play_clocked(lane.project, lane, frozenset([test_id.partition("::")[0]]))
    ways = [
        (*above, node) for node, above in played.root.walk() if (node.name, node.place) == (runner.name, runner.place)
    ]
    words = [word.data for word in runner.argv]
    way = next((way for way in ways if [word.data for word in way[-1].argv] == words), ways[0] if ways else ())
    tests = [node for node, _ in way[-1].walk() if node.name == test_id and node.limit] if way else []
    limits = [node.limit for node in way if node.limit and not (tests and node.limit.per_test)]
    return [*limits, *(test.limit for test in tests[:1] if test.limit)]


def doubts_of_model(allowance: Allowance, terms: Sequence[Term]) -> tuple[Gap, ...]:
    """Where all these caps lie in tests that are marked for some models of GPU, and the lane has one model.

    Such a suite has a lane for each model, so any one lane is as likely to skip them as to run them.
    """
    lane = allowance.run.lane
    if lane is None or not labelled_card(" ".join(lane.runner)).vendor:
        return ()
    capped = {term.node for term in terms}
    ways = ((*above, node) for node, above in allowance.node.walk() if node in capped)
    tests = {next((node.name.partition("[")[0] for node in way if node.kind is Kind.TEST), "") for way in ways}
    marks = [_mark_for_a_model(lane.project, test) for test in sorted(tests)]
    reason = f"whether {code(lane.title)} has the GPU that this test asks for is not known"
    return tuple(Gap(place, reason) for place in marks if place) if all(marks) else ()


def _mark_for_a_model(project: Project, test_id: str) -> Place | None:
    path, _, test = test_id.partition("::")
    skips = skips_of(project, path, test, frozenset([test])) if test else []
    asking = (skip for skip in skips if skip.is_shared and any(map(asks_for_model, asked_in(skip.marks))))
    return next((skip.place for skip in asking), None)
