"""The launches of several ranks that nothing would end if they hung, on lanes that the repository defines."""

import re
from collections.abc import Iterator
from posixpath import commonpath

from msgspec import Struct
from msgspec.structs import replace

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
from rules.model.ci.devices import declared_devices, is_hosted, labelled_card
from rules.model.runners.ranks import starts_ranks
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_WAIT_LINES = 25
"""How far below a launch in Python the wait for it, with its deadline, usually stands."""
_HEADER_LINES = 40
_MAX_NEIGHBOURS = 4
_MAY_LACK_GPUS = regex(
    r"(?i)\b(gpus?[-_]?x?1|single[-_]gpu|solo|x1|latest-1)\b(?![.-]\d)|(?<![a-z])(cpu|xpu|pvc|hpu|gaudi|npu|tpu)(?![a-z])"
)
"""Labels that do not settle what a runner has, but are reason enough to keep quiet."""


class Hang(Struct, frozen=True):
    node: Node
    above: tuple[Node, ...]
    lane: Lane
    gaps: tuple[Gap, ...]
    """What may set a limit unseen."""

    @property
    def names(self) -> tuple[str, str]:
        return self.node.symbol, f"{self.node.name} {label(self.node)}"

    @property
    def is_hosted(self) -> bool:
        """GitHub's own runners have no GPU, and nobody waits for them."""
        lane = self.lane
        if HOLE in "".join(lane.runner):  # a matrix that an expression chooses still spells its rows
            labels = re.findall(r"[\w.-]+", lane.spec["strategy"]["matrix"]["os"].text or "")
            return "self-hosted" not in labels and any(is_hosted(replace(lane, runner=(each,))) for each in labels)
        return is_hosted(lane)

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
    if any(ends_a_hang(node.limit) or starts_ranks(node) for node in spot.above):
        return None
    hang = Hang(spot.node, spot.above, spot.lane, tuple(filter(None, (spot.watcher, *map(_doubt_of, spot.above)))))
    return None if any(node.kind is Kind.TEST for node in spot.above) and _lacks_the_gpus(hang) else hang


def _doubt_of(above: Node) -> Gap | None:
    if above.name == "pytest" and any(word.data == HOLE for word in above.argv):
        return Gap(above.place, "some of pytest's arguments are not known, and may set a timeout")
    if above.opaque and above.kind is Kind.COMMAND and (above.name == "python" or HOLE in above.name):
        return Gap(above.place, f"this command may set a limit, and {above.opaque}")
    return None


def _is_defined_here(lane: Lane, spot: Spot) -> bool:
    """Whatever starts a plain script may limit it. A batch file of the CI states its own limit."""
    if lane.system != "script":
        return lane.readable
    return roles.is_ci(lane.path.rpartition("/")[0] + "/") and spot.above[0].children[0].kind is Kind.ALLOCATION


def _lacks_the_gpus(hang: Hang) -> bool:
    """A test for several GPUs does not get as far as its ranks on a runner with one, or with another kind."""
    labels = " ".join(hang.lane.runner)
    count = declared_devices(hang.lane, hang.above) or labelled_card(labels).count
    return count == 1 or hang.is_hosted or bool(_MAY_LACK_GPUS.search(labels))


def launching_near(project: Project, path: str) -> list[str]:
    """The test files nearest to this one that seem to start ranks."""
    others = project.search(RANK_WORDS, "*test*.py") if roles.is_test(path) else []
    return sorted(others, key=lambda other: -len(commonpath([other, path])))[:_MAX_NEIGHBOURS]
