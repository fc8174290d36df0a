"""Bounds that no play follows, as in C++ and data files. They are known by name, where only a line's numbers change."""

import re
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.bounds import is_tolerance_name
from rules.facts.view import Change
from rules.repo.diff import Diff
from rules.repo.project import Project

NUMBER = r"(?<![\w.])(\d{0,12}\.?\d{1,12}(?:[eE][-+]?\d\d?)?)"
_SETTING = regex(rf"(?<![\w-])(-{{0,2}}[A-Za-z][\w-]{{0,60}})[\"']?(?: *:?= *|:-| *: *| +)[\"']?{NUMBER}f?(?![\w.])")
_HARM = r"(regression|slowdown|perplexity|(abs|rel)_?(err(or)?|diff))"
_MERIT = r"(accuracy|speedup|bandwidth|busbw|throughput)"
_CEILING = regex(rf"(^|_)(max|allowed)_(\w+_)?{_HARM}|{_HARM}_(threshold|margin|limit)|_NEAR$", re.I)
_FLOOR = regex(rf"(^|_)min(imum)?_(\w+_)?{_MERIT}|{_MERIT}_(floor|threshold)", re.I)
_NEAR = regex(rf"\b((?:EXPECT|ASSERT)_NEAR)\(.*, *{NUMBER}f? *\)")
_MAX_LINE = 500


def widened_by_name(change: Change, path: str) -> Iterator[tuple[Place, str, int, float, float]]:
    """Each with its name, the direction that loosens it, and its values before and after."""
    for line, (old, new) in change.head.derived(_renumbered, change.base, change.diff, path).items():
        for (name, was), (_, now) in zip(_settings(old), _settings(new), strict=False):
            if (now - was) * (sign := _direction(name)) > 0:
                yield Place.at(path, line), name, sign, was, now


def rewritten_fraction(change: Change, place: Place) -> tuple[float, float] | None:
    """Before and after, where it is all that changes on the line."""
    lines = change.head.derived(_renumbered, change.base, change.diff, place.path)
    old, new = (_code_of(text) for text in lines.get(place.line, ("", "")))
    pairs = zip(map(float, re.findall(NUMBER, old)), map(float, re.findall(NUMBER, new)), strict=False)
    moved = [(was, now) for was, now in pairs if was != now]
    return moved[0] if len(moved) == 1 and moved[0][0] % 1 else None


def _renumbered(head: Project, base: Project, diff: Diff, path: str) -> dict[int, tuple[str, str]]:
    """The lines on which only numbers change, before and after."""
    before, after = base.lines(diff.base_path(path), needed=False), head.lines(path, needed=False)
    found = {}
    for edit in diff.replacements(path):
        olds, news = before[edit.old.start - 1 : edit.old.stop - 1], after[edit.new.start - 1 : edit.new.stop - 1]
        for line, old, new in zip(edit.new, olds, news, strict=False) if len(olds) == len(news) else ():
            if len(new) <= _MAX_LINE and _skeleton(old) == _skeleton(new):
                found[line] = old, new
    return found


def _direction(name: str) -> int:
    words = name.replace("-", "_")
    return 1 if is_tolerance_name(words) or _CEILING.search(words) else -1 if _FLOOR.search(words) else 0


def _settings(line: str) -> list[tuple[str, float]]:
    found = () if line.lstrip().startswith(("//", "# ", "*", "/*")) else (*_SETTING.findall(line), *_NEAR.findall(line))
    return [(name, float(value)) for name, value in found if _direction(name)]


def _skeleton(line: str) -> str:
    return re.sub(rf"{NUMBER}|\s", "", _code_of(line))


def _code_of(line: str) -> str:
    return re.split(r" #| //", line[:_MAX_LINE])[0]
