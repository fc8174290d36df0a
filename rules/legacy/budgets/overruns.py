"""Weighs the caps under each limit against that limit, and against what the base had."""

from collections import defaultdict
from functools import cached_property

from msgspec import Struct

from rules.core.options import Thresholds
from rules.legacy.budgets.forest import Forest, Spot
from rules.legacy.budgets.limits import identity_of, moved, only_fetches
from rules.legacy.budgets.sums import runs_by_cap
from rules.model.world.budget import Budget
from rules.model.world.kinds import is_compile
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.diff import Diff

_BLANKET = 20


class Scope(Struct, frozen=True, eq=False, dict=True):
    """A limit, and the worst case of what runs under it."""

    spot: Spot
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
        return identity_of(self.spot.node, self.limit)

    @cached_property
    def build(self) -> Node | None:
        """A compile that shares the limit and has no cap."""
        return next(filter(is_compile, self.budget.uncapped), None)

    @cached_property
    def doubts(self) -> int:
        """How many of its parts might hold caps that cannot be seen."""
        return len(self.budget.unknown) + sum(bool(node.opaque) for node in self.budget.uncapped)

    def is_tight(self, thresholds: Thresholds) -> bool:
        if self.share <= thresholds.compile_share or self._is_of_long_caps():
            return False
        if self.limit.platform_default and max(runs_by_cap(self.budget).values()) >= _BLANKET:
            return False  # one hang guard on every command, under a limit that nobody chose
        capped = [term.node for term in self.budget.terms if not term.node.pause]
        if capped and all(map(only_fetches, capped)):
            return False
        return self.share > 1 or self.build is not None

    def _is_of_long_caps(self) -> bool:
        """That is no matter of a sum: such a cap cannot fire, which `timeout-inversion` reports."""
        long = [term for term in self.budget.terms if term.cap.data >= self.allowed and not term.waits]
        rest = self.budget.seconds - sum(term.seconds for term in long)
        are_alone = len(long) == 1 or (bool(long) and self.limit.platform_default)
        return are_alone and all(term.count == 1 for term in long) and rest <= self.allowed


def scopes_in(forest: Forest) -> list[Scope]:
    found = []
    for spot in forest.spots:
        limit = spot.node.limit
        if limit and (spot.node.kind is Kind.TEST or not limit.per_test):
            reckoner = forest.without_tests if limit.platform_default or not limit.seconds else forest.with_tests
            found.append(Scope(spot, limit, reckoner.inside(spot.node)))
    return [scope for scope in found if scope.allowed > 0]


class Earlier:
    """The base's scopes, to be found again by name or, after a renaming, by line."""

    def __init__(self, scopes: list[Scope], diff: Diff) -> None:
        self._diff = diff
        self._by_name: dict[tuple[str, ...], list[Scope]] = defaultdict(list)
        self._by_line: dict[tuple[str, int], list[Scope]] = defaultdict(list)
        for scope in scopes:
            self._by_name[diff.head_path(scope.limit.place.path), *scope.names].append(scope)
            self._by_line[moved(diff, scope.limit.place)].append(scope)

    def form_of(self, scope: Scope) -> Scope | None:
        """Of several that fit equally, the fullest: a new matrix row that is like its neighbours is nothing new."""
        place, lane = scope.limit.place, scope.spot.lane
        named = self._by_name.get((place.path, *scope.names), [])
        in_place = [
            old for old in self._by_line.get((place.path, place.line), []) if old.limit.name == scope.limit.name
        ]
        fitting = [old for old in named if old in in_place] or named or in_place
        same_lane = [old for old in fitting if lane and old.spot.lane and old.spot.lane.id == lane.id]
        return max(same_lane or fitting, key=lambda old: (old.share, old.budget.seconds), default=None)
