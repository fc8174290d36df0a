"""A generated pull request, and what is needed to run it. Nothing here says whether it is defective."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Literal

Files = dict[str, str]
"""Text by path, relative to the repository's root."""


@dataclass(frozen=True)
class Machine:
    """What stands in for the hardware and for everything that is built or installed."""

    programs: dict[str, str] = field(default_factory=dict)
    """The bash text of each stub. A bare name goes on PATH; one with a slash is a path in the repository."""
    modules: Files = field(default_factory=dict)
    """Third-party Python modules, such as `torch.py`."""
    files: Files = field(default_factory=dict)
    """Files of the repository that are replaced, such as a module that fails to import."""

    def __or__(self, other: "Machine") -> "Machine":
        return Machine(self.programs | other.programs, self.modules | other.modules, self.files | other.files)


@dataclass(frozen=True)
class Claim:
    """Where a figure is written down, and what it is a figure of."""

    path: str
    pattern: str
    """A regular expression whose first group is the figure."""
    of: Literal["launches", "cap", "total"]
    """The number of launches, the largest cap, or the worst case of the whole lane."""
    unit: int = 1
    """The seconds in one unit of a duration."""


@dataclass(frozen=True)
class Run:
    lane: str
    """A GitHub workflow with one job, or a SLURM script. The commands and the time limit are read from it."""
    machine: Machine = field(default_factory=Machine)
    """The healthy machine. `python`, `pytest`, `timeout`, `pip`, `cmake`, `make` and `srun` are always there."""
    workload: str = ""
    """The stub whose launches are the lane's work."""
    fault: Machine | None = None
    """For `silent-skip` and `exit-code-only`: what differs on the faulty machine."""
    crash: Machine | None = None
    """For `exit-code-only`: the program exits 1. The lane must go red, or the defect would be another rule's."""
    claim: Claim | None = None
    """For `stale-timeout-math`."""


@dataclass(frozen=True)
class Program:
    rule: str
    seed: int
    base: Files
    head: Files
    """The whole tree, not only what changed."""
    places: tuple[str, ...]
    """The files in which a finding may stand."""
    carriers: tuple[str, ...]
    """The constructs that the relevant value passes through, from its source on."""
    run: Run
    shape: tuple[str, ...] = ()
    """Labels for the rest: the kind of lane, of change and of check."""
    variant: str = ""
    """How this was derived from the seed's own program; empty for that one."""
    ignore_low: bool = False
    """The rule may fairly make a low finding here whatever the truth, so one counts neither for nor against."""

    def digest(self) -> str:
        """A hash of everything that the truth depends on."""
        text = json.dumps([self.rule, self.base, self.head, asdict(self.run)], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:24]
