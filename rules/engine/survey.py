"""What rules have seen in one tree, before the engine makes findings of it. Plain data."""

from msgspec import Struct, field

from rules.core.finding import Defect, Identity, Undecided
from rules.engine.report import Crash


class Sighting(Struct):
    """What one rule made of one tree."""

    defects: dict[Identity, Defect] = field(default_factory=dict)
    undecided: list[Undecided] = field(default_factory=list)
    inherited: list[Identity] = field(default_factory=list)
    """The defects that were taken out since the base has them too."""
    crash: Crash | None = None
    ran_out_of_time: bool = False


class Survey(Struct):
    """What some of the rules of a scan have seen."""

    sightings: dict[str, Sighting] = field(default_factory=dict)
    """By the rules' ids."""
    unread: dict[str, str] = field(default_factory=dict)
    is_hurried: bool = False
