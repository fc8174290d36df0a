"""What both interpreters note in a timed play, so that a hand-kept figure can be held against what it counts."""

from msgspec import Struct

from rules.core.place import Place


class Factor(Struct, frozen=True):
    """A variable's whole number multiplies or divides."""

    place: Place
    """The arithmetic. Whatever is worked out from it has this among its origins."""
    number: int
    origins: tuple[Place, ...]
    divides: bool


class Listing(Struct, frozen=True):
    """A list that Python code names, loops over or spreads out."""

    name: str
    place: Place
    symbol: str
    size: int | None
    origins: tuple[Place, ...] = ()
    items: tuple[str, ...] = ()
    """Those that are plain."""
