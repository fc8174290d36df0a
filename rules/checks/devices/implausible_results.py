"""A results table that contradicts itself."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate, permutations
from math import prod

from rules.checks.rule import Example, Rule
from rules.core import prose
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.place import DESCRIPTION_PATH, Place
from rules.core.regex import regex
from rules.facts.results import Column, Role, Table, is_contender, may_hold_results, results_in
from rules.facts.view import View

SEVERALFOLD = 3
NOISE_SECONDS = 50e-6
"""A few kernel launches."""
SPEEDUP_SLACK = 0.1
_MAX_SERIES = 40
_SUMMARY_ROW = regex(r"mean|average|avg|median|total|overall", re.I)
_FROM_PERCENT: tuple[Callable[[float], float], ...] = (
    lambda percent: 1 + percent / 100,
    lambda percent: 100 / max(100 - percent, 1e-6),
    lambda percent: percent / 100,
)


def check(view: View) -> Iterator[Defect | Undecided]:
    change = view.change
    if change:
        yield from _verdicts(DESCRIPTION_PATH, change.description)
    for path in filter(may_hold_results, view.files):
        found = list(_verdicts(path, view.project.text(path, needed=False) or ""))
        before = change.base.text(change.diff.base_path(path), needed=False) if found and change else None
        old = {(one.subject, one.message) for one in _verdicts(path, before or "") if isinstance(one, Defect)}
        yield from (one for one in found if isinstance(one, Undecided) or (one.subject, one.message) not in old)


def _verdicts(path: str, text: str) -> Iterator[Defect | Undecided]:
    for table, columns in results_in(path, text):
        speedups = (_wrong_speedup(path, table, columns, one) for one in columns if one.role is Role.SPEEDUP)
        yield from filter(None, (_falling_time(path, table, columns), *speedups))
        for row in (row for row in table.rows if any("{{" in cell or "${" in cell for cell in row.cells)):
            if any(column.role is Role.TIME for column in columns):
                gap = Gap(Place.at(path, row.line), "a figure of this table is filled in later")
                yield Undecided(path=path, symbol=table.heading, reason=gap.reason, gaps=(gap,), places=(gap.place,))


def _series(columns: list[Column], rows: int) -> Iterator[list[tuple[int, list[float]]]]:
    """Rows that differ in their sizes alone, with those sizes, smallest first."""
    groups = defaultdict(list)
    labels: dict[int, str] = {}
    for row in range(rows):
        # An empty label repeats the one above.
        labels = {i: c.cells[row] or labels.get(i, "") for i, c in enumerate(columns) if c.role is Role.SETTING}
        sizes = [column.figures[row] for column in columns if column.role is Role.WORK]
        if sizes and all(sizes):
            groups[tuple(labels.values())].append((row, [size.value for size in sizes if size]))
    for group in groups.values():
        if len({tuple(sizes) for _, sizes in group}) == len(group):  # else something unstated tells the rows apart
            yield sorted(group, key=lambda entry: prod(entry[1]))[-_MAX_SERIES:]


def _falls(columns: list[Column], time: Column) -> Iterator[tuple[float, float, int, int]]:
    """How much the time falls and the work grows, from which row to which."""
    for series in _series(columns, len(time.cells)):
        spikes = _spikes({row: figure.value for row, _ in series if (figure := time.figures[row])})
        for large, large_sizes in series[len(series) // 2 :]:
            for small, small_sizes in series:
                slow, fast = time.figures[small], time.figures[large]
                if not slow or not fast or slow.value - slow.rounding < SEVERALFOLD * (fast.value + fast.rounding):
                    continue
                growth = prod(large_sizes) / prod(small_sizes)
                grows = growth >= 2 and all(a <= b for a, b in zip(small_sizes, large_sizes, strict=True))
                is_noise = (time.in_seconds and slow.value < NOISE_SECONDS) or small in spikes
                if grows and not is_noise:
                    yield slow.value / fast.value, growth, small, large


def _spikes(times: dict[int, float]) -> set[int]:
    """A lone slow row, such as a warm-up or a fallback path, after which the series goes on as before."""
    rows = list(times)
    for position, row in enumerate(rows[:-3]):
        rest = [times[other] for other in (*rows[:position], *rows[position + 1 :])]
        if all(2 * later > slowest for slowest, later in zip(accumulate(rest, max), rest, strict=True)):
            return {row}
    return set()


def _falling_time(path: str, table: Table, columns: list[Column]) -> Defect | None:
    work = [column for column in columns if column.role is Role.WORK]
    falls = [
        (fall, column)
        for column in columns
        if column.role is Role.TIME and not column.amortised and not _times_a_fixed_job(work, column)
        for fall in _falls(columns, column)
    ]
    if not falls:
        return None
    (factor, growth, small, large), time = max(falls, key=lambda entry: entry[0])
    sizes = [prose.code(", ".join(f"{c.title}={c.cells[row]}" for c in work)) for row in (small, large)]
    earlier = Place.at(path, table.rows[small].line, "the smaller size")
    return Defect(
        place=Place.at(path, table.rows[large].line),
        symbol=table.heading,
        subject=f"falling time in {'|'.join(table.header.cells)}",
        message=f"{prose.code(time.title)} falls from {prose.code(time.cells[small])} at {sizes[0]} to "
        f"{prose.code(time.cells[large])} at {sizes[1]}: {growth:.0f} times the work, {factor:.0f} times as fast. "
        "Did the timing wait for the GPU, and leave out warm-up?",
        gist="a results table has time falling as the work grows",
        related=(earlier,),
        blame=(earlier,),
    )


def _times_a_fixed_job(work: list[Column], time: Column) -> bool:
    """Larger batches rightly get through the same data sooner. Such runs take seconds, unlike one call."""
    batched = any(re.match(r"batch|bs?\b", column.title, re.I) and len(set(column.cells)) > 1 for column in work)
    return batched and (not time.in_seconds or any(figure.value >= 1 for figure in time.figures if figure))


def _wrong_speedup(path: str, table: Table, columns: list[Column], speedup: Column) -> Defect | None:
    results = [column for column in columns if column.role in (Role.TIME, Role.MEASURE)]
    rows = [i for i, row in enumerate(table.rows) if speedup.figures[i] and not _SUMMARY_ROW.search(row.cells[0])]
    in_percent = "%" in speedup.title or any(figure.unit == "%" for figure in speedup.figures if figure)
    readings = [
        ([row for row in rows if _disagrees(slow, fast, speedup, row, as_ratio)], slow, fast)
        for slow, fast in permutations(results, 2)
        for as_ratio in (_FROM_PERCENT if in_percent else (float,))
        if slow.in_seconds == fast.in_seconds
    ]
    if not readings:
        return None
    wrong, slow, fast = min(readings, key=lambda reading: len(reading[0]))
    if not wrong or slow.role is not Role.TIME or fast.role is not Role.TIME:
        return None
    agreeing = sum(1 for row in rows if row not in wrong and slow.figures[row] and fast.figures[row])
    # A column that starts at 1 may be relative to the first row.
    starts_at_one = (first := speedup.figures[rows[0]]) and first.value == 1
    plain_pair = len(results) == 2 and any(is_contender(column.title) for column in results) and not starts_at_one
    if not plain_pair and agreeing < max(2, len(wrong)):
        return None
    row = wrong[0]
    ratio = prod(f.value**power for f, power in ((slow.figures[row], 1), (fast.figures[row], -1)) if f)
    more = f" So it is in {prose.counted(len(wrong) - 1, 'more row')}." if wrong[1:] else ""
    others = tuple(Place.at(path, table.rows[other].line, "disagrees too") for other in wrong[1:])
    return Defect(
        place=Place.at(path, table.rows[row].line),
        symbol=table.heading,
        subject=f"{speedup.title} in {'|'.join(table.header.cells)}",
        message=f"{prose.code(speedup.title)} says {prose.code(speedup.cells[row])}, but the row's own times give "
        f"{prose.code(f'{slow.cells[row]} / {fast.cells[row]}')} = {ratio:.2f}×.{more} Which figure is right?",
        gist="a speedup disagrees with the times beside it",
        related=others,
        blame=others,
    )


def _disagrees(slow: Column, fast: Column, speedup: Column, row: int, as_ratio: Callable[[float], float]) -> bool:
    above, below, claim = slow.figures[row], fast.figures[row], speedup.figures[row]
    if not above or not below or not claim or below.value <= below.rounding:
        return False
    least = (above.value - above.rounding) / (below.value + below.rounding) * (1 - SPEEDUP_SLACK)
    most = (above.value + above.rounding) / (below.value - below.rounding) * (1 + SPEEDUP_SLACK)
    if "slower" in speedup.cells[row].lower():
        return False
    return as_ratio(claim.value + claim.rounding) < least or as_ratio(claim.value - claim.rounding) > most


_TABLE = "# GEMM latency (ms)\n\n| M | ours |\n|---|---|\n| 64 | {} |\n| 512 | {} |\n| 4096 | {} |\n"

RULE = Rule(
    id="implausible-results",
    severity=Severity.MEDIUM,
    summary="A results table in which time falls as the work grows, or a speedup disagrees with its own times.",
    explanation="Reads the Markdown, boxed and space-aligned tables of changed documents and of the pull request's "
    "description, and CSV files among benchmarks. It reports a time that falls to a third or less while the size "
    "grows and every other setting stays, and a speedup more than 10% away from the times in its row, beyond their "
    "rounding.\n\nThe first usually means that the clock did not wait for the GPU, or that it timed a warm-up. "
    "Measure again, or correct the figure.",
    stays_quiet="Throughput and per-item columns; noise at small sizes, under 50 µs or in one early row; "
    "more GPUs, threads or other settings that are no size; a fixed job in larger batches; a speedup over a baseline "
    "that the table does not show; a table that a document quotes as Markdown source.",
    flagged=Example(files={"benchmarks/RESULTS.md": _TABLE.format(9.4, 4.1, 0.8)}, at="benchmarks/RESULTS.md:7"),
    quiet=Example(files={"benchmarks/RESULTS.md": _TABLE.format(0.02, 0.11, 0.84)}),
    hidden=Example(files={"benchmarks/RESULTS.md": _TABLE.format(9.4, 4.1, "{{ gemm_4096 }}")}),
    check=check,
    compares=True,
)
