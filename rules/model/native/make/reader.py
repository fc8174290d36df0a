"""Reads a Makefile's variables and rules. Where a condition is unknown, what it would assign becomes unknown."""

import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.native.make.expansion import Expander, outside_references, split_arguments, stem_of
from rules.repo.project import Project, repository_path

NAMES = ("GNUmakefile", "makefile", "Makefile")
_ASSIGNMENT = regex(r"((?:(?:export|override)\s+)*)([^\s:=#?+!]+)\s*(:{1,3}=|[?+!]?=)\s*(.*)", re.S)
_CONDITION = regex(r"(else\s+)?if(n?)(eq|def)\b\s*(.*)")
_MAX_INCLUDES = 50

Settings = tuple[tuple[str, str], ...]


class RecipeLine(Struct, frozen=True):
    text: str
    place: Place


class MakeRule(Struct):
    target: str
    place: Place
    prerequisites: list[str] = field(default_factory=list)
    recipe: list[RecipeLine] = field(default_factory=list)
    stem: str = ""
    always_runs: bool = False
    """It is written with two colons."""


class Makefile:
    def __init__(
        self, project: Project, folder: str, overrides: Settings, environment: Settings, has_toolkit: bool | None
    ) -> None:
        self.folder = folder
        self.variables = {"MAKE": "make", "CURDIR": f"{ROOT}/{folder}".rstrip("/"), "RM": "rm -f"}
        self.variables |= dict(environment) | dict(overrides)
        self.origins: dict[str, Place] = {}
        self.exported: set[str] = set()
        self.rules: dict[str, MakeRule] = {}
        self.own_variables: dict[str, dict[str, str]] = {}
        """Those set for one target."""
        self.searches: list[Place] = []
        """The lines that look for a GPU toolkit."""
        self.may_stop: set[Place] = set()
        """The `$(error)` lines that may be reached."""
        self._expander = Expander(project, folder, self.variables, has_toolkit)
        self.expand = self._expander.expand
        self._project = project
        self._fixed = {name for name, _ in overrides}
        self._patterns: list[MakeRule] = []
        self._open: list[MakeRule] = []
        self.files: list[str] = []
        self.is_whole = True
        """Every file that it includes was read."""

    @property
    def default_goal(self) -> str | None:
        if ".DEFAULT_GOAL" in self.variables:
            return self.expand("$(.DEFAULT_GOAL)").strip()
        return next((name for name in self.rules if "/" in name or not name.startswith(".")), None)

    def rule_for(self, target: str) -> MakeRule | None:
        """The rule that makes a target, with any pattern filled in."""
        stated = self.rules.get(target)
        if stated and stated.recipe:
            return stated
        candidates = []
        for rule in self._patterns:
            if stem := stem_of(rule.target, target):
                needs = [word.replace("%", stem, 1) for word in rule.prerequisites]
                if rule.recipe and all(self._can_have(word) for word in needs[:1]):
                    needs += stated.prerequisites if stated else []
                    candidates.append(replace(rule, target=target, prerequisites=needs, stem=stem))
        return min(candidates, key=lambda rule: len(rule.stem), default=stated)

    def _can_have(self, word: str) -> bool:
        if word in self.rules or repository_path(word, self.folder) in self._project:
            return True
        return any(rule.target != "%" and stem_of(rule.target, word) for rule in self._patterns)

    def read(self, path: str) -> None:
        self.files.append(path)
        conditions: list[list[bool | None]] = []
        lines = _logical_lines(path, self._project.lines(path, needed=False))
        for line in lines:
            states, searches = [_is_taken(clauses) for clauses in conditions], self._expander.searches
            text = re.sub(r"(?<!\\)#.*", "", line.text.replace("\\\n", " ")).strip()
            if line.text.startswith("\t") and self._open:
                for rule in self._open if False not in states else ():
                    rule.recipe.append(RecipeLine(line.text[1:], line.place))
            elif self._follow_condition(text, conditions):
                pass
            elif text.startswith("define "):
                body = "\n".join(_until_endef(lines))
                self.variables[text.split()[1].rstrip(":=")] = body
            elif text and False not in states:
                self._statement(text, line.place, certain=None not in states)
            self.is_whole &= "$(eval" not in text
            self.searches += [line.place] if self._expander.searches > searches else []
            if "$(error " in text and False not in states:
                self.may_stop.add(line.place)

    def _follow_condition(self, text: str, conditions: list[list[bool | None]]) -> bool:
        if match := _CONDITION.fullmatch(text):
            truth = self._holds(match[3], match[4])
            if not match[1] or not conditions:
                conditions.append([])
            conditions[-1].append(None if truth is None else truth != bool(match[2]))
        elif text == "else" and conditions:
            conditions[-1].append(True)
        elif text == "endif" and conditions:
            conditions.pop()
        else:
            return False
        return True

    def _holds(self, test: str, operands: str) -> bool | None:
        if test == "def":
            value = self.variables.get(self.expand(operands), HOLE)
            return None if HOLE in value else bool(value)
        sides = [self.expand(side).strip() for side in split_arguments(operands[1:-1], 2)]
        return sides[0] == sides[1] if len(sides) == 2 and HOLE not in "".join(sides) else None

    def _statement(self, text: str, place: Place, certain: bool) -> None:
        self._open = []
        word, _, rest = text.partition(" ")
        if match := _ASSIGNMENT.fullmatch(text):
            name = self.expand(match[2])
            self.exported.update([name] if "export" in match[1] else [])
            if name not in self._fixed:
                self._assign(name, match[3], match[4], certain)
                self.origins[name] = place
        elif word in ("include", "-include", "sinclude"):
            for name in self.expand(rest).split():
                path = repository_path(name, self.folder)
                if path and path in self._project and len(self.files) < _MAX_INCLUDES:
                    self.read(path)
                else:
                    self.is_whole = False
        elif word == "export":
            self.exported.update(rest.split())
        elif (colon := next((at for at, char in outside_references(text) if char == ":"), None)) is not None:
            self._rule(self.expand(text[:colon]).split(), text[colon:].lstrip(":").strip(), place)
            for rule in self._open if text[colon:].startswith("::") else ():
                rule.always_runs = True

    def _assign(self, name: str, operator: str, value: str, certain: bool) -> None:
        known = self.variables.get(name)
        if operator == "+=":
            self.variables[name] = f"{known} {value}" if known else value
        elif operator == "?=":
            self.variables.setdefault(name, value)
        elif operator == "!=" or (not certain and known not in (None, value)):
            self.variables[name] = HOLE
        else:
            self.variables[name] = value if operator == "=" else self.expand(value).replace("$", "$$")

    def _rule(self, targets: list[str], rest: str, place: Place) -> None:
        if match := _ASSIGNMENT.fullmatch(rest):
            self.exported.update([match[2]] if "export" in match[1] else [])
            for target in targets:
                before = f"{self.variables.get(match[2], '')} " if match[3] == "+=" else ""
                self.own_variables.setdefault(target, {})[match[2]] = before + match[4]
            return
        needs, _, inline = rest.partition(";")
        pattern, _, needs = self.expand(needs).rpartition(":")
        for target in targets[:5000]:
            rule = MakeRule(target, place)
            if "%" in target:
                self._patterns.append(rule)
            else:
                rule = self.rules.setdefault(target, rule)
            rule.stem = stem_of(pattern.strip(), target) or ""
            words = [word for word in needs.split()[:5000] if word != "|"]
            rule.prerequisites += [word.replace("%", rule.stem, 1) for word in words] if pattern else words
            rule.recipe += [RecipeLine(inline.strip(), place)] if inline.strip() else []
            self._open.append(rule)


def _is_taken(clauses: list[bool | None]) -> bool | None:
    """Whether the last of an `if` and its `else` clauses is the one in force."""
    if True in clauses[:-1] or clauses[-1] is False:
        return False
    return None if None in clauses else True


def _until_endef(lines: Iterator[RecipeLine]) -> Iterator[str]:
    for line in lines:
        if line.text.strip() == "endef":
            return
        yield line.text


def _logical_lines(path: str, lines: list[str]) -> Iterator[RecipeLine]:
    start = 0
    for number, line in enumerate(lines):
        if not line.endswith("\\") or number == len(lines) - 1:
            yield RecipeLine("\n".join(lines[start : number + 1]), Place(path, start + 1, number + 1))
            start = number + 1


def makefile_in(project: Project, folder: str) -> str | None:
    return next((path for name in NAMES if (path := posixpath.join(folder, name)) in project), None)


def read_makefile(
    project: Project,
    path: str,
    folder: str,
    overrides: Settings = (),
    environment: Settings = (),
    has_toolkit: bool | None = None,
) -> Makefile:
    """The file as `make` reads it in a folder. Use it through `project.derived`."""
    makefile = Makefile(project, folder, overrides, environment, has_toolkit)
    makefile.variables["MAKEFILE_LIST"] = posixpath.relpath(f"/{path}", f"/{folder}")
    makefile.read(path)
    return makefile
