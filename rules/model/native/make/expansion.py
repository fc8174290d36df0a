"""Make's variables and text functions. An unknown value is `HOLE`."""

import posixpath
from collections.abc import Callable, Iterator, Mapping

from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.native import toolkits
from rules.model.world.patterns import files_matching
from rules.repo.project import Project

_FUEL = 100_000
_MAX_DEPTH = 40
_MAX_LENGTH = 200_000
_ASKS_TOOLKIT = regex(r"(which |command -v |type -[pP] )?(\S+)(?: --version)?(?: 2> ?/dev/null)?")
_CLOSERS = {"(": ")", "{": "}"}


def stem_of(pattern: str, word: str) -> str | None:
    """What `%` stands for where the word fits the pattern."""
    before, percent, after = pattern.partition("%")
    if not percent:
        return "" if pattern == word else None
    fits = word.startswith(before) and word.endswith(after) and len(word) >= len(before) + len(after)
    return word[len(before) : len(word) - len(after)] if fits else None


def _patsubst(pattern: str, replacement: str, text: str) -> str:
    stems = ((word, stem_of(pattern.strip(), word)) for word in text.split())
    return " ".join(word if stem is None else replacement.strip().replace("%", stem, 1) for word, stem in stems)


def _filtered(patterns: str, text: str, keep: bool) -> str:
    wanted = patterns.split()[:200]
    return " ".join(w for w in text.split() if HOLE in w or any(stem_of(p, w) is not None for p in wanted) == keep)


def _each(change: Callable[[str], str]) -> Callable[[str], str]:
    return lambda text: " ".join(map(change, text.split()))


_FUNCTIONS: dict[str, tuple[int, Callable[..., str]]] = {
    "subst": (3, lambda old, new, text: text.replace(old, new) if old else text),
    "findstring": (2, lambda part, text: part if part in text else HOLE if HOLE in part + text else ""),
    "patsubst": (3, _patsubst),
    "filter": (2, lambda patterns, text: _filtered(patterns, text, True)),
    "filter-out": (2, lambda patterns, text: _filtered(patterns, text, False)),
    "addprefix": (2, lambda prefix, text: " ".join(prefix.strip() + word for word in text.split())),
    "addsuffix": (2, lambda suffix, text: " ".join(word + suffix.strip() for word in text.split())),
    "strip": (1, _each(str)),
    "sort": (1, lambda text: " ".join(sorted(set(text.split())))),
    "firstword": (1, lambda text: "".join(text.split()[:1])),
    "lastword": (1, lambda text: "".join(text.split()[-1:])),
    "notdir": (1, _each(posixpath.basename)),
    "dir": (1, _each(lambda word: f"{posixpath.dirname(word) or '.'}/")),
    "basename": (1, _each(lambda word: posixpath.splitext(word)[0])),
    "info": (1, lambda text: ""),
    "warning": (1, lambda text: ""),
}


def outside_references(text: str) -> Iterator[tuple[int, str]]:
    """The characters that lie in no brackets, with their positions."""
    depth = 0
    for position, char in enumerate(text):
        depth += (char in "({") - (char in ")}")
        if depth <= 0:
            yield position, char


def split_arguments(text: str, count: int = 99) -> list[str]:
    cuts = [position for position, char in outside_references(text) if char == ","][: count - 1]
    return [text[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


class Expander:
    def __init__(self, project: Project, folder: str, variables: Mapping[str, str], has_toolkit: bool | None) -> None:
        self.searches = 0
        """How often it has looked for a GPU toolkit, where that is known to be there or missing."""
        self._has_toolkit = has_toolkit
        self._project = project
        self._folder = folder
        self._variables = variables
        self._fuel = _FUEL
        self._depth = 0

    def expand(self, text: str, local: Mapping[str, str] | None = None) -> str:
        if "$" not in text:
            return text
        if self._fuel <= 0 or self._depth > _MAX_DEPTH:
            return HOLE
        self._depth += 1
        parts, position, size = [], 0, 0
        while (start := text.find("$", position)) >= 0 and size <= _MAX_LENGTH:
            end = _end_of_reference(text, start)
            body = text[start + 2 : end - 1] if end - start > 2 else text[start + 1 : end]
            parts += [text[position:start], "$" if body == "$" else self._reference(body, local or {})]
            position, size = end, size + len(parts[-1])
            self._fuel -= 1 + len(parts[-1]) // 500
        self._depth -= 1
        return "".join(parts) + text[position:] if size <= _MAX_LENGTH else HOLE

    def _reference(self, body: str, local: Mapping[str, str]) -> str:
        name, space, rest = body.partition(" ")
        if space and name.replace("-", "").isalpha():
            return self._function(name, rest.lstrip(), local)
        name, colon, change = self.expand(body, local).partition(":")
        value = self.expand(local.get(name, self._variables.get(name, HOLE)), local)
        if not colon or "=" not in change:
            return value
        old, _, new = change.partition("=")
        return _patsubst(old, new, value) if "%" in old else _patsubst(f"%{old}", f"%{new}", value)

    def _function(self, name: str, rest: str, local: Mapping[str, str]) -> str:
        if name in _FUNCTIONS:
            count, function = _FUNCTIONS[name]
            words = [self.expand(argument, local) for argument in split_arguments(rest, count)]
            affordable = len(words[-1]) * max(map(len, words[:-1]), default=0) <= _MAX_LENGTH * 100
            return function(*words) if len(words) == count and affordable else HOLE
        match name, split_arguments(rest):
            case "foreach", [variable, values, *body]:
                rounds = self.expand(values, local).split()[:2000]
                return " ".join(self.expand(",".join(body), {**local, variable.strip(): value}) for value in rounds)
            case "call", [variable, *given]:
                bound = {str(number): self.expand(value, local) for number, value in enumerate(given, 1)}
                return self.expand(self._variables.get(variable.strip(), HOLE), {**local, **bound})
            case "if", [condition, then, *otherwise] if HOLE not in (test := self.expand(condition, local)):
                return self.expand(then if test.strip() else ",".join(otherwise), local)
            case "wildcard", _:
                return " ".join(path for glob in self.expand(rest, local).split() for path in self._wildcard(glob))
            case "shell", _ if self._has_toolkit is not None:
                return self._from_toolkit(self.expand(rest, local))
            case "abspath" | "realpath", _:
                paths = self.expand(rest, local).split()
                return " ".join(posixpath.normpath(posixpath.join(ROOT, self._folder, path)) for path in paths)
        return HOLE

    def _from_toolkit(self, command: str) -> str:
        asked = _ASKS_TOOLKIT.fullmatch(command.strip())
        if asked is None or posixpath.basename(asked[2]) not in toolkits.COMPILERS:
            return HOLE
        self.searches += 1
        return "" if not self._has_toolkit else posixpath.join("/opt/cuda/bin", asked[2]) if asked[1] else "version"

    def _wildcard(self, glob: str) -> list[str]:
        if self._has_toolkit is not None and toolkits.IN_TOOLKIT.search(glob):
            self.searches += 1
            return [glob] if self._has_toolkit else []
        self._fuel -= len(self._project.paths) // 200
        hits = files_matching(self._project, glob, self._folder) if self._fuel > 0 else None
        return [HOLE] if hits is None else [posixpath.relpath(f"/{hit}", f"/{self._folder}") for hit in hits]


def _end_of_reference(text: str, start: int) -> int:
    opener = text[start + 1 : start + 2]
    if opener not in _CLOSERS:
        return start + 2
    depth = 0
    for position in range(start + 1, len(text)):
        depth += (text[position] == opener) - (text[position] == _CLOSERS[opener])
        if depth == 0:
            return position + 1
    return len(text)
