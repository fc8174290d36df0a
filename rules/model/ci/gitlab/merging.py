"""Puts a GitLab configuration together: `include`, `extends` and `!reference`."""

import re

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.options import matches
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_MAX_INCLUDES = 150
_MAX_DEPTH = 11
_MAX_LINES = 5000
_HEADER = regex(r"\A(?:(?:#.*|---|[ \t]*)\n)*+spec:.*\n(?:.*\n)*?---")


def _parse(path: str, text: str) -> Yaml:
    """A file that declares inputs has two documents. Its inputs are left unknown."""
    text = _HEADER.sub(lambda header: "\n" * header[0].count("\n"), text)
    return parse_yaml(path, re.sub(r"\$\[\[[^]$\n]*\]\]", HOLE, text))


def overlaid(under: Yaml, over: Yaml) -> Yaml:
    """Mappings merge key by key; anything else replaces."""
    if not (under.fields and over.fields):
        return over
    both = {key: overlaid(under[key], value) for key, value in over.fields.items()}
    return replace(over, fields=under.fields | both, keys=under.keys | over.keys)


class Configuration(Struct):
    project: Project
    files: list[str] = field(default_factory=list)
    missing: list[Yaml] = field(default_factory=list)
    """The includes that lie outside the repository, or cannot be read."""
    _extended: dict[str, Yaml | None] = field(default_factory=dict)

    def load(self, path: str) -> Yaml | None:
        self.files.append(path)
        own = self.project.parsed(path, _parse)
        return own and overlaid(self.included(own["include"]), own)

    def included(self, entries: Yaml) -> Yaml:
        whole = Yaml(entries.place)
        for entry in entries:
            pattern = (entry["local"].text or entry.text or HOLE).lstrip("/")
            paths = self._fitting(pattern) if "*" in pattern else [pattern]
            for path in (path for path in paths if path not in self.files):
                if len(self.files) < _MAX_INCLUDES and path in self.project and (part := self.load(path)):
                    whole = overlaid(whole, part)
                else:
                    self.missing.append(entry)
        return whole

    def _fitting(self, pattern: str) -> list[str]:
        patterns = ("/" + re.sub(r"\*\*(?!/)", "**/*", pattern),)
        return [path for path in self.project.paths if path.endswith((".yml", ".yaml")) and matches(path, patterns)]

    def extended(self, whole: Yaml, name: str, depth: int = 0) -> Yaml | None:
        """The job with all that it extends. None where it is not in the repository."""
        if name not in self._extended and name in whole and depth < _MAX_DEPTH:
            self._extended[name] = None  # a job that extends itself
            job, inherited = whole[name], Yaml(whole[name].place)
            unknown: list[Yaml] = []
            for parent in job["extends"]:
                found = self.extended(whole, parent.text or "", depth + 1)
                inherited = overlaid(inherited, found) if found else inherited
                unknown += found["extends"].items if found else [parent]
            if job.fields:
                left = Yaml(job["extends"].place, items=tuple(unknown[:1]))
                job = replace(job, fields=job.fields | {"extends": left})
            self._extended[name] = overlaid(inherited, job)
        return self._extended.get(name)

    def referenced(self, whole: Yaml, node: Yaml) -> Yaml:
        """What `!reference [job, key]` stands for; any other node stands for itself."""
        if node.tag != "!reference" or not node.items:
            return node
        name, *keys = (item.text or "" for item in node.items)
        target = self.extended(whole, name) or Yaml(node.place)
        for key in keys:
            target = target[key]
        return target or Yaml(node.place, text=HOLE)

    def lines(self, whole: Yaml, script: Yaml) -> list[Yaml]:
        """A script's entries, with nested lists and references flattened."""
        found: list[Yaml] = []
        pending = [script]
        for _ in range(_MAX_LINES):
            if not pending:
                return found
            node = self.referenced(whole, pending.pop())
            if node.tag == "!reference":
                pending.append(node)
            else:
                pending += reversed(node.items)
                found += [node] if node.text else []
        self.project.give_up_on(script.place.path, f"a script expands to more than {_MAX_LINES:,} entries")
        return [Yaml(script.place, text=HOLE)]
