"""A test needs more GPU memory than is said, or than a shared card has."""

import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core import prose
from rules.core.finding import Defect, Severity, Undecided
from rules.core.options import CONFIG_PATH
from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.lanes import lanes_in
from rules.facts.view import View
from rules.legacy.devices.claims import Claim, claimed_tests
from rules.legacy.devices.footprint import Footprint, footprint_of, size_of
from rules.legacy.launch.trees import root_of
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.model import Test
from rules.legacy.suites.runners import selection_of
from rules.legacy.suites.selection import Selection
from rules.repo.project import Project

UNDERSTATED = 1.5
"""How many times the stated figure the tensors must take."""
_MEASURES_MEMORY = regex(r"mem_get_info|total_memory|largeTensorTest|xdist_group")


def _understated(project: Project, test: Test, claim: Claim) -> Iterator[Defect | Undecided]:
    footprint = footprint_of(project, test)
    subject = "stated figure"
    if footprint is None or footprint.may_skip:
        yield Undecided(path=claim.place.path, symbol=test.symbol, subject=subject, reason="its shapes are unknown")
        return
    if claim.of_row and not any(row.overlaps(claim.place) for row in footprint.rows):
        return
    of_one = claim.of_row or re.search("tensor|buffer|matrix|input|output|weight", claim.line, re.I)
    if footprint.bytes < UNDERSTATED * claim.bytes or (
        of_one and any(1 / UNDERSTATED < term.tensor.bytes / claim.bytes < UNDERSTATED for term in footprint.terms)
    ):
        return
    yield Defect(
        place=claim.place,
        symbol=test.symbol,
        subject=subject,
        message=f"This says {claim.text}, but {_needs(test, footprint)}. Whoever sizes a machine or a worker count "
        "by that figure runs out of memory. Correct it, or trim the largest case?",
        gist=f"{prose.code(test.name)} holds {size_of(footprint.bytes)}, not the stated {claim.text}",
        evidence="\n".join(footprint.lines()),
        related=(test.place.noted("the test"), *_causes(footprint)[:3]),
        blame=(*footprint.rows, *_causes(footprint), test.place),
        magnitude=round(footprint.bytes / claim.bytes, 1),
    )


def _needs(test: Test, footprint: Footprint) -> str:
    case = f" at {prose.code(footprint.parameters())}" if footprint.case else ""
    return f"{prose.code(test.name)} holds at least {size_of(footprint.bytes)} of tensors at once{case}"


def _causes(footprint: Footprint) -> list[Place]:
    return [term.place.noted(f"takes {size_of(term.tensor.bytes)}") for term in footprint.terms[:8]]


def _shared_runs(view: View) -> Iterator[tuple[Selection, int, Place, bool]]:
    """The commands that run tests on several workers, with their count and its line, and whether the lane changed."""
    for lane in lanes_in(view, tests=True):
        for node, _ in root_of(lane).walk():
            selection = selection_of(view.project, node)
            workers = selection.workers if selection else None
            if selection and workers and re.fullmatch(r"[0-9]{1,4}", workers.data) and int(workers.data) > 1:
                place = workers.origins[0] if workers.origins else node.place
                yield selection, int(workers.data), place, view.concerns([place.path, node.place.path, CONFIG_PATH])


def _workers_have_own_cards(test: Test) -> bool:
    texts = [module.source.text for module in (test.module, *test.module.conftests())]
    return any(
        re.search("XDIST_WORKER|worker_?id", text) and re.search("VISIBLE_DEV|set_device", text) for text in texts
    )


def _overfull(view: View, card: float) -> Iterator[Defect]:
    project = view.project
    runs = list(_shared_runs(view))
    paths = dict.fromkeys(view.harness_files(".py"))
    paths |= dict.fromkeys(path for selection, _, _, changed in runs if changed for path in selection.files() or ())
    for test in (test for path in paths for test in tests_in(project, path)):
        footprint = footprint_of(project, test)
        if not footprint or footprint.may_skip or _MEASURES_MEMORY.search(test.module.source.text):
            continue
        sharing = [(count, place) for selection, count, place, _ in runs if selection.of_test(test).selected]
        workers, flag = max(sharing) if sharing and not _workers_have_own_cards(test) else (1, None)
        if (total := workers * footprint.bytes) <= card:
            continue
        shared = (
            f". The {workers} workers of {prose.code(flag)} share a card and may need {size_of(total)}" if flag else ""
        )
        flags = (flag.noted("the number of workers"),) if flag else ()
        yield Defect(
            place=test.place,
            symbol=test.symbol,
            subject="card size",
            message=f"{_needs(test, footprint)}{shared}, and a card has {prose.figure(card / 2**30)} GB. "
            f"Trim the largest case{', or run it with fewer workers' if flag else ''}?",
            gist=f"{prose.code(test.name)} can run the card out of memory",
            kind="card size",
            evidence="\n".join(footprint.lines()),
            related=(*flags, *_causes(footprint)[:3]),
            blame=(*footprint.rows, *_causes(footprint), *flags),
            magnitude=total,
        )


def check(view: View) -> Iterator[Defect | Undecided]:
    for tests, claim in claimed_tests(view):
        largest = max(tests, key=lambda test: getattr(footprint_of(view.project, test), "bytes", 0))
        yield from _understated(view.project, largest, claim)
    if gigabytes := view.project.options.thresholds.gpu_memory_gb:
        yield from _overfull(view, gigabytes * 2**30)  # cards are sold by the binary gigabyte


_TEST = """\
import pytest
import torch


@pytest.mark.slow  # needs about {} GB
@pytest.mark.parametrize("rows", [64, 32768])
def test_softmax(rows):
    scores = torch.randn(rows, 32768, device="cuda")
    weights = scores.softmax(-1)
    assert weights.max() <= 1
"""

RULE = Rule(
    id="memory-footprint",
    severity=Severity.MEDIUM,
    summary="A test's worst-case live tensors contradict a stated figure, or overfill a card.",
    explanation="Follows shapes, dtypes and lifetimes through each case of a test, its helpers and its fixtures. It "
    "reports a test whose tensors take half again as much as its comment, mark or docstring says, or a document "
    "that names it or words of its name, or the description of its marker. "
    "With `gpu_memory_gb` configured, it also reports a test that, times the pytest-xdist workers "
    "that share a card, does not fit. `skipjack why` prints the same sum.\n\nSuch tests fail now and then, "
    "depending on what runs beside them. Correct the figure, trim the largest case, or use fewer workers.",
    stays_quiet="Unknown shapes; cases that are skipped; a figure for one tensor, or a lower limit; workers "
    "that are each given a card. The sum leaves out what kernels and autograd allocate, so a figure that is higher "
    "is never reported.",
    flagged=Example(files={"tests/test_softmax.py": _TEST.format(4)}, at="tests/test_softmax.py:5"),
    quiet=Example(files={"tests/test_softmax.py": _TEST.format(9)}),
    check=check,
)
