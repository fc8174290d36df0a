"""What the rules on devices say of code that was too long to play."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from rules.core.finding import Defect, Undecided
from rules.core.marks import Gap
from rules.facts.view import View

Site = TypeVar("Site")


def at_each_played(
    sites: Callable[[View], Iterable[Site | Gap]], judge: Callable[[Site, View], Iterable[Defect | Undecided]]
) -> Callable[[View], Iterator[Defect | Undecided]]:
    def check(view: View) -> Iterator[Defect | Undecided]:
        for site in sites(view):
            if isinstance(site, Gap):
                yield Undecided(path=site.place.path, reason=site.reason, gaps=(site,), places=(site.place,))
            else:
                yield from judge(site, view)

    return check
