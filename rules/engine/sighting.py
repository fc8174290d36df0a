"""Runs one rule on one tree."""

from collections.abc import Callable

from msgspec.structs import replace

from rules.checks.rule import Rule
from rules.core import clock
from rules.core.finding import Defect, Identity, Undecided
from rules.core.stack import with_room
from rules.engine.report import Crash
from rules.engine.survey import Sighting
from rules.facts.view import View


def look(rule: Rule, view: View, base_path: Callable[[str], str] = str) -> Sighting:
    unread = dict(view.project.unread)
    with clock.turn() as turn:
        seen = with_room(lambda: _look(rule, view, base_path))
    if turn.is_over:
        view.project.unread = unread  # the files that it gave up on are not to blame
        seen = Sighting(crash=seen.crash, ran_out_of_time=True)  # a play that stops anywhere may miss what clears it
    if turn.is_over or any(tree and tree.is_hurried for tree in (view.project, view.base)):
        seen.undecided.append(Undecided(rule=rule.id, reason="a play was cut short"))
    return seen


def _look(rule: Rule, view: View, base_path: Callable[[str], str]) -> Sighting:
    seen = Sighting()
    try:
        for verdict in rule.check(view):
            item = _as_doubt(verdict) if isinstance(verdict, Defect) and verdict.rests_on else verdict
            if isinstance(item, Undecided):
                seen.undecided.append(replace(item, rule=rule.id, path=item.path and base_path(item.path)))
            else:
                identity = Identity(rule.id, base_path(item.place.path), item.symbol, item.subject)
                seen.defects[identity] = _joined(seen.defects.get(identity), item)
    except Exception as error:  # noqa: BLE001 - one rule's crash must not cost the others' findings
        cause = "over the memory limit" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
        seen.crash = Crash(rule.id, view.project.last_read, cause[:300])
        seen.undecided.append(Undecided(rule=rule.id, reason="the rule crashed"))
    return seen


def _as_doubt(defect: Defect) -> Undecided:
    return Undecided(
        path=defect.place.path,
        symbol=defect.symbol,
        subject=defect.subject,
        reason=defect.rests_on[0].reason,
        gaps=defect.rests_on,
        places=(defect.place, *defect.related, *defect.blame),
    )


def _joined(known: Defect | None, other: Defect) -> Defect:
    """One cause makes one finding, however many ways lead to it."""
    if known is None:
        return other
    first, second = (other, known) if other.magnitude > known.magnitude else (known, other)
    if second.place == first.place or second.place in first.related:
        return first
    return replace(first, related=(*first.related, second.place.noted("likewise")), blame=(*first.blame, second.place))
