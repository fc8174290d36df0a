"""Keeps track of a program's words of a skip or a wrong result, so that each of its ends shows which still stand."""

from rules.model.native.outcomes.notices import Notice, Topic, notice_in
from rules.model.python.record import Sought
from rules.model.python.values import ABSENT, TRUE, Val, leaves
from rules.model.python.walker import Walker

_MAX_NOTICES = 16
_LINES_OF_ONE_MESSAGE = 3


def says(it: Walker, text: Val) -> None:
    it.split(text, lambda leaf: _says(it, leaf.data) if type(leaf.data) is str and leaf.data.strip() else None)


def _says(it: Walker, text: str) -> None:
    place = it.place
    notice = notice_in(text, place, it.project.options.skip_patterns)
    key = f"{place} {notice.topic}" if notice else ""
    if notice and (key in it.notices or len(it.notices) < _MAX_NOTICES):
        it.notices.setdefault(key, notice)
        it.heap.edit(it.said)[key] = TRUE
    elif it.said.content:
        earlier = (it.notices[key].place for key in it.said.content)
        if not any(
            one.path == place.path and 0 <= place.line - one.end_line <= _LINES_OF_ONE_MESSAGE for one in earlier
        ):
            goes_on_working(it)


def goes_on_working(it: Walker) -> None:
    """What it has skipped was then only a part."""
    for key in [key for key in it.said.content if it.notices[key].topic is not Topic.MISMATCH]:
        del it.heap.edit(it.said)[key]


def may_be_judged(it: Walker) -> None:
    """A library's check may fail on what the program has reported."""
    if it.said.content:
        it.heap.put(it.said, {})


def standing(it: Walker) -> tuple[Notice, ...]:
    said = it.said.content.items()
    return tuple(it.notices[key] for key, flag in said if any(leaf is not ABSENT for leaf in leaves(flag)))


def sought(it: Walker, text: Val) -> None:
    if it.launches and type(text.data) in (str, bytes) and len(text.data) < 200:
        wanted = text.data if type(text.data) is str else text.data.decode(errors="replace")
        it.play.seen.append(Sought(wanted, it.place, it.symbol))
