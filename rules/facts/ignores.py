"""Which rule of a `.gitignore` excludes a file."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from rules.core.marks import Gap
from rules.core.place import Place
from rules.facts.view import View

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_WILDCARDS = 6
"""With more, a pattern's regular expression can backtrack for ever."""


class IgnoreRule(Struct, frozen=True):
    pattern: str
    place: Place


class _Ignores(Struct, frozen=True):
    spec: "GitIgnoreSpec"
    rules: list[IgnoreRule]
    gaps: list[Gap]


def ignore_rule_for(view: View, path: str) -> IgnoreRule | None:
    for folder, ignores in _above(view, path):
        verdict = ignores.spec.check_file(path.removeprefix(folder).lstrip("/"))
        if verdict.index is not None:
            return ignores.rules[verdict.index] if verdict.include else None
    return None


def unread_ignore_rules(view: View, path: str) -> tuple[Gap, ...]:
    return tuple(gap for _, ignores in _above(view, path) for gap in ignores.gaps)


def _above(view: View, path: str) -> Iterator[tuple[str, _Ignores]]:
    folder = path
    while folder:
        folder = posixpath.dirname(folder)
        if ignores := view.project.parsed(posixpath.join(folder, ".gitignore"), _parsed, needed=False):
            yield folder, ignores


def _parsed(path: str, text: str) -> _Ignores:
    from pathspec import GitIgnoreSpec

    rules, gaps = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.startswith("#"):
            continue
        if line.count("*") > _MAX_WILDCARDS:
            gaps.append(Gap(Place.at(path, number), "the pattern has too many wildcards to be tried"))
            continue
        with suppress(ValueError, re.error):
            GitIgnoreSpec.from_lines([line])
            rules.append(IgnoreRule(line.strip(), Place.at(path, number)))
    return _Ignores(GitIgnoreSpec.from_lines(rule.pattern for rule in rules), rules, gaps)
