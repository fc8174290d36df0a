"""One cause makes one finding."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from msgspec.structs import replace

from rules.core.finding import Defect, Undecided
from rules.core.place import Place
from rules.core.values import merged

_OWN_PLACES = 3


def one_for_each_cause(
    defects: Iterable[Defect], cause_of: Callable[[Defect], Hashable], others_at: Callable[[Defect], Iterable[Place]]
) -> Iterator[Defect | Undecided]:
    """The first defect of each cause names the others' places. They are not absent, so they come as undecided."""
    causes = defaultdict(list)
    for defect in sorted(defects, key=lambda defect: (_identity(defect), -defect.magnitude)):
        causes[cause_of(defect)].append(defect)
    for first, *others in causes.values():
        more = (place.noted("likewise") for other in others for place in others_at(other))
        yield replace(first, related=merged(first.related[:_OWN_PLACES], more, first.related[_OWN_PLACES:]))
        for path, symbol, subject in {_identity(other) for other in others} - {_identity(first)}:
            yield Undecided(path=path, symbol=symbol, subject=subject, reason="another finding reports its cause")


def _identity(defect: Defect) -> tuple[str, str, str]:
    return defect.place.path, defect.symbol, defect.subject
