"""Turns GitLab's jobs into lanes. A `retry` is a new job with a new limit, so it adds to no sum.

Sources: the CI/CD YAML syntax reference, and "Set `script` and `after_script` timeouts" under Configuring runners.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import islice, product

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, Value
from rules.model.ci.blocks import STRICT, Blocks
from rules.model.ci.gitlab.merging import Configuration, overlaid
from rules.model.ci.lane import MAX_ROWS, Fuel, Lane, Trigger, unreadable_lane
from rules.model.ci.limits import MINUTE, platform_default
from rules.model.ci.variables import expanded, texts, with_variables
from rules.model.shell.run import Snippet
from rules.model.world.tree import Environment, Kind, Limit, Loss, Node
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml

_GLOBAL_DEFAULTS = ("image", "before_script", "after_script")
_NOT_JOBS = ("default", "include", "stages", "variables", "workflow", "services", "cache", *_GLOBAL_DEFAULTS)
_BUILT_IN = {"CI": Value("true"), "GITLAB_CI": Value("true"), "CI_PROJECT_DIR": Value(ROOT)}
_CHECK_OF_STATUS = "[ $? -eq 0 ] || exit 1"
"""With that feature flag the runner checks each entry, and does not leave it to `set -e`."""
_DURATION_PART = regex(
    r"(\d{1,9}(?:\.\d{1,9})?) *(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)?(?![a-z])"
)
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def _limit_of_section(section: str, env: Environment, place: Place) -> Limit | None:
    name = f"RUNNER_{section.upper()}_TIMEOUT"
    if (word := env.get(name)) is None:
        return platform_default(5 * MINUTE, place, name) if section == "after_script" else None
    seconds = duration_seconds(word.data)
    return Limit(Value(seconds, word.origins) if seconds else None, next(iter(word.origins), place), name)


def pipeline_files(project: Project) -> list[str]:
    return [path for path in (".gitlab-ci.yml", ".gitlab-ci.yaml") if path in project]


def duration_seconds(text: str) -> float | None:
    """Such as "3 hours 30 minutes", "1h 30m" or "01:30:00"."""
    text = text.strip().lower()
    if re.fullmatch(r"\d{1,9}(:\d\d){1,2}", text):
        return float(sum(int(part) * 60**power for power, part in enumerate(reversed(text.split(":")))))
    parts = _DURATION_PART.findall(text)
    if not parts or _DURATION_PART.sub("", text).replace("and", "").strip(", "):
        return None
    return sum(float(amount) * _UNITS[unit[:1]] for amount, unit in parts)


def read_pipeline(project: Project, path: str) -> list[Lane]:
    configuration = Configuration(project)
    whole = configuration.load(path)
    if whole is None:
        return [unreadable_lane(project, "gitlab", path)]
    return list(_lanes(configuration, whole, Fuel(project, path)))


def _lanes(configuration: Configuration, whole: Yaml, fuel: Fuel) -> Iterator[Lane]:
    for name in whole.fields:
        spec = None if name.startswith(".") or name in _NOT_JOBS else configuration.extended(whole, name)
        if not spec or not spec.fields or _never_runs(spec):
            continue
        if child := spec["trigger"]["include"]:
            inner = Configuration(configuration.project, configuration.files)
            pipeline = inner.included(child)
            inherited = Yaml(spec.place, fields={"variables": overlaid(whole["variables"], spec["variables"])})
            yield from _lanes(inner, overlaid(pipeline, inherited) if pipeline else pipeline, fuel)
            continue
        spec = _with_defaults(whole, spec)
        yield from (_Job(configuration, whole, name, spec, row).lane(fuel.path) for row in _rows(spec) if fuel.spend())
    if any(not entry["template"] for entry in configuration.missing):
        yield unreadable_lane(configuration.project, "gitlab", fuel.path, "it includes files that cannot be read")


def _never_runs(spec: Yaml) -> bool:
    return all(rule["when"].text == "never" for rule in spec["rules"] or [spec])


def _with_defaults(whole: Yaml, spec: Yaml) -> Yaml:
    defaults = {key: whole[key] for key in _GLOBAL_DEFAULTS if key in whole} | whole["default"].fields
    defaults.pop("timeout", None)  # GitLab accepts it there, and never applies it
    wanted = spec["inherit"]["default"]
    if wanted and wanted.text != "true":
        defaults = {key: value for key, value in defaults.items() if key in texts(wanted)}
    return replace(spec, fields=defaults | spec.fields)


def _as_rules_leave(variables: Mapping[str, Yaml], rules: Yaml) -> dict[str, Yaml]:
    """The rule that matches may set variables. Which one does is known only in a run, unless they all agree."""
    ways = [{**variables, **rule["variables"].fields} for rule in rules if rule["when"].text != "never"]
    found = dict(variables)
    for name, value in (pair for rule in rules for pair in rule["variables"].fields.items()):
        is_agreed = all(name in way and way[name].text == value.text for way in ways)
        found[name] = value if is_agreed else Yaml(value.place, text=HOLE)
    return found


def _rows(spec: Yaml) -> list[dict[str, Yaml]]:
    entries = (entry.fields for entry in spec["parallel"]["matrix"] if entry.fields)
    rows = (dict(zip(axes, row, strict=True)) for axes in entries for row in product(*axes.values()))
    return list(islice(rows, MAX_ROWS)) or [{}]


class _Job(Struct, frozen=True):
    configuration: Configuration
    whole: Yaml
    name: str
    spec: Yaml
    row: dict[str, Yaml]

    @property
    def place(self) -> Place:
        return self.whole.keys[self.name]

    def _setting(self, key: str) -> Yaml:
        return self.configuration.referenced(self.whole, self.spec[key])

    def _lines(self, *keys: str) -> list[Yaml]:
        return [line for key in keys for line in self.configuration.lines(self.whole, self.spec[key])]

    def _environment(self) -> Environment:
        shared = _as_rules_leave(self.whole["variables"].fields, self.whole["workflow"]["rules"])
        if (wanted := self.spec["inherit"]["variables"]) and wanted.text != "true":
            shared = {name: value for name, value in shared.items() if name in texts(wanted)}
        own = _as_rules_leave(shared | self._setting("variables").fields, self._setting("rules"))
        # GitLab expands variables after it has merged them. The second pass lets a global one see the job's.
        merged = Yaml(self.place, fields=own | self.row)
        return with_variables(_BUILT_IN, merged, merged)

    def lane(self, entry: str) -> Lane:
        env, image = self._environment(), self._setting("image")
        matrix = {key: value.text or "" for key, value in self.row.items()}
        rules = list(self._setting("rules"))
        filters = [texts(rule["changes"]["paths"] or rule["changes"]) for rule in rules or [self.spec["only"]]]
        script = "\n".join(line.text or "" for line in self._lines("before_script", "script", "after_script"))
        return Lane(
            project=self.configuration.project,
            system="gitlab",
            path=entry,
            job=self.name,
            title=f"{self.name}: [{', '.join(matrix.values())}]" if matrix else self.name,
            place=self.place,
            spec=self.spec,
            lay_out=self._lay_out,
            triggers={"pipeline": Trigger(tuple(path for paths in filters for path in paths) if all(filters) else ())},
            runner=tuple(expanded(tag, env).data for tag in self._setting("tags")),
            image=expanded(image["name"] or image, env).data or None,
            matrix=matrix,
            needs=tuple(need["job"].text or need.text or "" for need in self.spec["needs"]),
            condition=" || ".join(filter(None, (rule["if"].text for rule in rules))) or None,
            declared_in=frozenset(self.configuration.files),
            sources=(self.whole["variables"], script),
        )

    def _lay_out(self, blocks: Blocks) -> Node:
        env, tolerance = self._environment(), self._setting("allow_failure")
        root = Node(kind=Kind.LANE, name=self.name, place=self.place, symbol=self.name, env=env, limit=self._limit(env))
        if (tolerance.text == "true" or "1" in texts(tolerance["exit_codes"])) and self.spec["when"].text != "manual":
            root.loss = Loss("continue-on-error", tolerance.place)
        if self.spec["extends"] or not self.spec["script"]:
            root.opaque = "part of the job is not in this repository"
        blocks.job = self.name
        for name, keys in (("script", ("before_script", "script")), ("after_script", ("after_script",))):
            if pieces := [Snippet(line.text or "", line.place) for line in self._lines(*keys)]:
                if env.get("FF_ENABLE_BASH_EXIT_CODE_CHECK", Value("")).data in ("true", "1"):
                    pieces = [each for piece in pieces for each in (piece, Snippet(_CHECK_OF_STATUS, piece.place))]
                step = Node(kind=Kind.STEP, name=name, place=self.spec[name].place, symbol=self.name, env=env)
                step.children = [blocks.run(pieces, env, "", STRICT)]
                step.limit = _limit_of_section(name, env, step.place)
                step.loss = (
                    Loss("after-script", self.spec.keys.get(name, step.place)) if name == "after_script" else None
                )
                root.children.append(step)
        return root

    def _limit(self, env: Environment) -> Limit:
        setting = self._setting("timeout")
        if not setting:
            # The project's settings hold the default, an hour at first. A template from elsewhere may hold a limit.
            unknown = Limit(None, self.place, "timeout")
            return unknown if self.spec["extends"] else platform_default(None, self.place, "timeout")
        word = expanded(setting, env)
        seconds = duration_seconds(word.data)
        return Limit(Value(seconds, word.origins) if seconds else None, setting.place, "timeout")
