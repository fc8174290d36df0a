"""Weighs the caps under a limit against that limit, and against what the base had."""

from collections import defaultdict
from collections.abc import Iterable

from rules.checks.budgets.sums import runs_by_cap
from rules.core.options import Thresholds
from rules.facts.allowances import Allowance, allowances_in, allowances_of
from rules.facts.limits import only_fetches
from rules.facts.timed_runs import runs_like
from rules.facts.view import Change, View

_BLANKET = 20


def is_tight(allowance: Allowance, thresholds: Thresholds) -> bool:
    budget = allowance.budget
    if allowance.share <= thresholds.compile_share or _is_of_long_caps(allowance):
        return False
    if allowance.limit.platform_default and max(runs_by_cap(budget).values()) >= _BLANKET:
        return False  # one hang guard on every command, under a limit that nobody chose
    capped = [term.node for term in budget.terms if not term.node.pause]
    if capped and all(map(only_fetches, capped)):
        return False
    return allowance.share > 1 or allowance.build is not None


def _is_of_long_caps(allowance: Allowance) -> bool:
    """That is no matter of a sum: such a cap cannot fire, which `timeout-inversion` reports."""
    long = [term for term in allowance.budget.terms if term.cap.data >= allowance.allowed and not term.waits]
    rest = allowance.budget.seconds - sum(term.seconds for term in long)
    are_alone = len(long) == 1 or (bool(long) and allowance.limit.platform_default)
    return are_alone and all(term.count == 1 for term in long) and rest <= allowance.allowed


class Earlier:
    """What the base had under these limits, to be found again by name or, after a renaming, by line."""

    def __init__(self, change: Change, wanted: list[Allowance]) -> None:
        self._change = change
        self._by_name: dict[tuple[str, ...], list[Allowance]] = defaultdict(list)
        self._by_line: dict[tuple[str, int], list[Allowance]] = defaultdict(list)
        base, diff = change.base, change.diff
        runs = runs_like(base, list(dict.fromkeys(each.run for each in wanted)), diff.base_path)
        self._add(old for run in runs for old in base.derived(allowances_of, run))
        # Where the same run had no such limit, another may have had it.
        if paths := {diff.base_path(each.limit.place.path) for each in wanted if self.form_of(each) is None}:
            self._add(allowances_in(View(base, diff.touched | paths)))

    def _add(self, allowances: Iterable[Allowance]) -> None:
        diff = self._change.diff
        for old in allowances:
            self._by_name[diff.head_path(old.limit.place.path), *old.names].append(old)
            self._by_line[diff.moved(old.limit.place)].append(old)

    def form_of(self, now: Allowance) -> Allowance | None:
        """Of several that fit equally, the fullest: a new matrix row that is like its neighbours is nothing new."""
        place, lane = now.limit.place, now.run.lane
        named = self._by_name.get((place.path, *now.names), [])
        in_place = [old for old in self._by_line.get((place.path, place.line), []) if old.limit.name == now.limit.name]
        fitting = [old for old in named if old in in_place] or named or in_place
        same_lane = [old for old in fitting if lane and old.run.lane and old.run.lane.id == lane.id]
        return max(same_lane or fitting, key=lambda old: (old.share, old.budget.seconds), default=None)
