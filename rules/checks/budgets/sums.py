"""Shows a budget: as arithmetic, and as a Mermaid timeline."""

import re
from collections import Counter
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.prose import duration, figure
from rules.facts.allowances import Budget
from rules.facts.limits import label

_MAX_TERMS = 8
_MAX_BARS = 20


def runs_by_cap(budget: Budget) -> Counter[float]:
    runs: Counter[float] = Counter()
    for term in budget.terms:
        runs[term.cap.data] += term.count
    return runs


def addition(budget: Budget) -> str:
    """Such as "8 × 600 s + 1800 s"."""
    groups = sorted(runs_by_cap(budget).items())
    large = sorted(sorted(groups, key=lambda group: -group[0] * group[1])[:_MAX_TERMS])
    parts = [f"{count} × {figure(cap)} s" if count > 1 else f"{figure(cap)} s" for cap, count in large]
    if rest := sum(cap * count for cap, count in groups if (cap, count) not in large):
        parts.append(f"{figure(rest)} s of others")
    return " + ".join(parts) or "no caps"


def arithmetic(rows: Mapping[str, Budget]) -> str:
    """One sum for each row, with the figures lined up."""
    sums = [addition(budget) for budget in rows.values()]
    leads = [len(text.partition(" ")[0]) if text.split()[1] == "×" else 0 for text in sums]
    sums = [" " * (max(leads) - lead if lead else 0) + text for text, lead in zip(sums, leads, strict=True)]
    totals = [figure(budget.seconds) for budget in rows.values()]
    widths = [max(map(len, column)) for column in (rows, sums, totals)]
    return "\n".join(
        f"{name + ':':<{widths[0] + 1}} {text:<{widths[1]}} = {total:>{widths[2]}} s"
        + (f" ({duration(budget.seconds)})" if budget.seconds >= 60 else "")
        for (name, budget), text, total in zip(rows.items(), sums, totals, strict=True)
    )


class Stretch(Struct, frozen=True):
    """Neighbouring runs of one cap."""

    name: str
    place: Place
    cap: float
    runs: int
    start: float

    @property
    def end(self) -> float:
        return self.start + self.cap * self.runs


def stretches(budget: Budget) -> list[Stretch]:
    found: list[Stretch] = []
    for term in budget.terms:
        name = "queue" if term.waits and not term.node.pause else label(term.node)
        place, cap = next(iter(term.cap.origins), term.node.place), term.cap.data
        if found and (found[-1].name, found[-1].place, found[-1].cap) == (name, place, cap):
            found[-1] = replace(found[-1], runs=found[-1].runs + term.count)
        else:
            found.append(Stretch(name, place, cap, term.count, found[-1].end if found else 0))
    return found


def timeline(budget: Budget, limit: float) -> str:
    """A Gantt chart. Its axis counts seconds since the epoch, which is how Mermaid draws plain numbers."""
    lines = ["gantt", "  dateFormat X", "  axisFormat %s", "  todayMarker off", "  section Limit"]
    lines += [f"  ({duration(limit)}) :done, 0, {round(limit)}", "  section Caps"]
    bars = [
        (f"{each.runs} × {each.name}" if each.runs > 1 else each.name, each.start, each.end)
        for each in stretches(budget)
    ]
    if len(bars) > _MAX_BARS:
        bars[_MAX_BARS - 1 :] = [(f"{len(bars) - _MAX_BARS + 1} more", bars[_MAX_BARS - 1][1], budget.seconds)]
    for name, start, end in bars:
        tag = "crit, " if end > limit else ""
        lines.append(f"  ({duration(end - start)}) {_plain(name)} :{tag}{round(start)}, {round(end)}")
    return "\n".join(lines)


def _plain(name: str) -> str:
    """Leaves nothing that Mermaid or Markdown would take for syntax."""
    return " ".join(re.sub(r"[^A-Za-z0-9_.×-]", " ", name).split())[:50]
