"""Chooses the lines that a finding is shown on."""

from rules.diff import Diff
from rules.finding import Defect, Finding, Identity, Place, Severity

MAX_LINES = 12
MAX_RELATED = 12


def place_finding(identity: Identity, severity: Severity, defect: Defect, diff: Diff | None) -> Finding:
    place = _shortened(_changed_place(defect, diff) or defect.place)
    others = dict.fromkeys((defect.place.noted(defect.place.note or "the cause"), *defect.related))
    related = [_shortened(other) for other in others if not other.overlaps(place)]
    return Finding(
        identity=identity,
        severity=severity,
        place=place,
        inline=diff is not None and diff.in_hunk(place),
        message=defect.message,
        gist=defect.gist,
        evidence=defect.evidence,
        related=tuple(related[:MAX_RELATED]),
        fix=defect.fix,
        chart=defect.chart,
        links=defect.links,
    )


def _changed_place(defect: Defect, diff: Diff | None) -> Place | None:
    if diff is None:
        return None
    for candidate in (defect.place, *defect.blame):
        if changed := diff.changed_lines(candidate):
            return changed
    return next((place for place in (defect.place, *defect.blame) if diff.touches(place)), None)


def _shortened(place: Place) -> Place:
    return Place(place.path, place.line, min(place.end_line, place.line + MAX_LINES - 1), place.note)
