"""The launches of several ranks that nothing would end if they hung, on lanes that the repository defines."""

import re
from collections.abc import Iterator
from posixpath import commonpath

from msgspec import Struct

from rules.core import roles
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane
from rules.facts.limits import label
from rules.facts.spots import Spot, ends_a_hang, spots_in
from rules.facts.timed_tests import RANK_WORDS
from rules.facts.view import View
from rules.model.ci.devices import declared_devices
from rules.model.runners.ranks import starts_ranks
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_WAIT_LINES = 25
"""How far below a launch in Python the wait for it, with its deadline, usually stands."""
_HEADER_LINES = 40
_MAX_NEIGHBOURS = 4
_HOSTED = regex(r"(?i)^(ubuntu|macos|windows)-(latest|[\d.]+)$")
_FEW_GPUS = regex(
    r"(?i)\b(1[-_]?x?[-_]?gpu|gpus?[-_]?x?1|single[-_]gpu|solo|x1)\b(?![.-]\d)|(?<![a-z])(cpu|xpu|pvc|hpu|gaudi|npu|tpu)(?![a-z])"
)


class Hang(Struct, frozen=True):
    node: Node
    above: tuple[Node, ...]
    lane: Lane

    @property
    def names(self) -> tuple[str, str]:
        return self.node.symbol, f"{self.node.name} {label(self.node)}"

    @property
    def is_hosted(self) -> bool:
        """GitHub's own runners have no GPU, and nobody waits for them."""
        labels = self.lane.runner
        if any(HOLE in each for each in labels):  # a matrix that an expression chooses still spells its rows
            labels = tuple(re.findall(r"[\w.-]+", self.lane.spec["strategy"]["matrix"]["os"].text or ""))
        return any(map(_HOSTED.search, labels)) and "self-hosted" not in labels

    @property
    def lines(self) -> Iterator[Place]:
        """Those that lead to the launch, and then the job, where a limit may have been taken away."""
        nodes = (*self.above, self.node)
        if (start := self.node.place).path.endswith(".py"):
            yield Place(start.path, start.line, start.end_line + _WAIT_LINES)
        yield from (place for node in reversed(nodes) for place in (*node.reasons, node.place))
        yield self.lane.spec.place
        yield from (Place(node.name, 1, _HEADER_LINES) for node in nodes if node.kind is Kind.ALLOCATION)


def hangs_in(view: View) -> list[Hang]:
    spots = spots_in(view).spots
    holding = {(spot.lane, node) for spot in spots if ends_a_hang(spot.limit) for node in (*spot.above, spot.node)}
    watched = {(spot.lane, _program_of(spot)) for spot in spots if spot.node.watchdog or spot.node.name == "poll"}
    return [
        hang
        for spot in spots
        if starts_ranks(spot.node) and (hang := _open_at(spot)) and (spot.lane, spot.node) not in holding
        if watched.isdisjoint((spot.lane, node) for node in spot.above)
    ]


def hiding_launches(view: View) -> Iterator[Gap]:
    """The commands with no limit over them that may start ranks unseen."""
    return (spot.gap for spot in spots_in(view).spots if spot.gap and (hang := _open_at(spot)) and not hang.is_hosted)


def _program_of(spot: Spot) -> Node | None:
    """The test or the Python script whose deadline this is. What that launches is taken to be under it."""
    return next((node for node in reversed(spot.above) if node.kind is Kind.TEST or node.name == "python"), None)


def _open_at(spot: Spot) -> Hang | None:
    """A server that nothing waits for holds up no job, and ranks within ranks are one launch."""
    left = spot.above[: len(spot.above) - len(spot.waiting)]
    is_let_go = bool(left) and (*spot.waiting, spot.node)[0].kind is not Kind.ALLOCATION
    if spot.lane is None or is_let_go or spot.may_be_stopped or not _is_defined_here(spot.lane, spot):
        return None
    if any(
        ends_a_hang(node.limit) or starts_ranks(node) or (node.name == "python" and node.opaque) for node in spot.above
    ):
        return None
    hang = Hang(spot.node, spot.above, spot.lane)
    return None if any(node.kind is Kind.TEST for node in spot.above) and _lacks_the_gpus(hang) else hang


def _is_defined_here(lane: Lane, spot: Spot) -> bool:
    """Whatever starts a plain script may limit it. A batch file of the CI states its own limit."""
    if lane.system != "script":
        return lane.readable
    return roles.is_ci(lane.path.rpartition("/")[0] + "/") and spot.above[0].children[0].kind is Kind.ALLOCATION


def _lacks_the_gpus(hang: Hang) -> bool:
    """A test for several GPUs does not get as far as its ranks on a runner with one, or with another kind."""
    is_small = declared_devices(hang.lane, hang.above) == 1 or any(map(_FEW_GPUS.search, hang.lane.runner))
    return is_small or hang.is_hosted


def launching_near(project: Project, path: str) -> list[str]:
    """The test files nearest to this one that seem to start ranks."""
    others = project.search(RANK_WORDS, "*test*.py") if roles.is_test(path) else []
    return sorted(others, key=lambda other: -len(commonpath([other, path])))[:_MAX_NEIGHBOURS]
