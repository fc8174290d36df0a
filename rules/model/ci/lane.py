"""A lane: one job of a CI system, for one matrix row."""

from collections.abc import Callable, Mapping
from functools import cached_property

from msgspec import Struct, field

from rules.core.marks import Gap
from rules.core.options import CONFIG_PATH, matches
from rules.core.place import Place
from rules.core.prose import printable
from rules.core.values import HOLE, Value
from rules.model.ci.blocks import Blocks
from rules.model.ci.mentions import files_reached, outline, text_of
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Limit, Node
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml

MAX_ROWS = 256
"""The most rows that one job's matrix yields. GitHub allows no more, and GitLab fewer."""
MAX_PARTS = 10_000


class Fuel(Struct):
    """Bounds the jobs or steps that one file expands to, since matrices and templates multiply."""

    project: Project
    path: str
    left: int = MAX_PARTS

    def spend(self) -> bool:
        self.left -= 1
        if self.left < 0:
            self.project.give_up_on(self.path, f"expands to more than {MAX_PARTS:,} jobs or steps")
        return self.left >= 0


class Trigger(Struct, frozen=True):
    """The path filters of an event that starts a lane."""

    paths: tuple[str, ...] = ()
    paths_ignore: tuple[str, ...] = ()

    def fires_on(self, path: str) -> bool:
        return (not self.paths or matches(path, self.paths)) and not matches(path, self.paths_ignore)


class Lane(Struct, eq=False, kw_only=True, dict=True):
    project: Project
    system: str
    """"github", "buildkite", "gitlab", "azure", "jenkins", "other", or "script" for what nothing launches."""
    path: str
    """The file that the CI system starts from. The job itself may be written in one that it calls or includes."""
    job: str
    """The job's id, after the ids of the jobs that call it. All rows of a matrix share it."""
    title: str
    """As the CI system shows it, such as "gpu / test (a100, 3.11)". Unknown stretches are `HOLE`."""
    place: Place
    """The job's first line."""
    spec: Yaml
    """The job as it is written; empty where it is not written in YAML."""
    lay_out: Callable[[Blocks], Node]
    workflow: str = ""
    """The name of the workflow that holds it."""
    triggers: Mapping[str, Trigger] = field(default_factory=dict)
    runner: tuple[str, ...] = ()
    """Labels, tags, queue or pool. Unknown stretches are `HOLE`."""
    image: str | None = None
    matrix: Mapping[str, str] = field(default_factory=dict)
    needs: tuple[str, ...] = ()
    condition: str | None = None
    """Its `if`, as written."""
    declared_in: frozenset[str] = frozenset()
    """The CI files and tables that it is put together from."""
    sources: tuple[Yaml | str, ...] = ()
    """Besides `spec`, the texts that can name what it runs: shared variables, inputs, its matrix row."""
    readable: bool = True

    @property
    def id(self) -> str:
        """Tells it from the other lanes of its file, and stays the same when lines move."""
        return f"{self.job} ({', '.join(self.matrix.values())})" if self.matrix else self.job

    @cached_property
    def name(self) -> str:
        """As a list of checks shows it, such as "CI / gpu"."""
        is_whole = self.workflow in ("", self.path, self.title) or self.title.startswith(f"{self.workflow} / ")
        return printable(self.title if is_whole else f"{self.workflow} / {self.title}")

    @property
    def _names(self) -> tuple[str, ...]:
        return self.id, self.job, self.title, self.name, self.path

    def __post_init__(self) -> None:
        if self.project.options.variables:
            self.sources += tuple(text.data for text in outside_variables(self.project, *self._names).values())

    def run(self, blocks: Blocks) -> Node:
        """Its launch tree. This is the costly part: it interprets every script."""
        blocks.start_with(outside_variables(self.project, *self._names))
        root = self.lay_out(blocks)
        for limits in self.project.options.limits_at(self.path):
            if fitting := [each for each in limits if any(_fits(name, each.lane) for name in self._names)]:
                outside = min(fitting, key=lambda each: each.seconds)
                root.limit = _tighter(root.limit, outside.seconds, Place.at(CONFIG_PATH, outside.line))
                break
        return root

    @cached_property
    def reach(self) -> frozenset[str]:
        """The files that it may use, judged by the names in its text and in the scripts so named. Cheap."""
        named = (files_reached(self.project, source, self.path) for source in (self.spec, *self.sources))
        return frozenset((self.path, self.place.path)).union(self.declared_in, *named)

    def is_like(self, other: "Lane", changed: frozenset[str]) -> bool:
        """Whether it does what a lane of another tree does, given the files in which the trees differ."""
        if not changed.isdisjoint(self.reach - self.declared_in - {self.path}) or not self.spec:
            return False
        ours, theirs = ([outline(lane.project, part) for part in (lane.spec, *lane.sources)] for lane in (self, other))
        return (ours, self.triggers, self.runner) == (theirs, other.triggers, other.runner)

    def mentions(self, *words: str) -> bool:
        """Whether its text, or a script that it names, may hold any of these words. Cheap."""
        if not self.readable:
            return True
        own = (text_of(self.project, source) for source in (self.spec, *self.sources))
        if any(word in text for text in own for word in words):
            return True
        shared = {self.path, self.place.path} if self.spec else set()
        return any(self.project.derived(_holds_any, path, words) for path in self.reach - shared)


def _holds_any(project: Project, path: str, words: tuple[str, ...]) -> bool:
    text = project.text(path, needed=False) or ""
    return any(word in text for word in words)


def unreadable_lane(project: Project, system: str, path: str, reason: str = "the file cannot be read") -> Lane:
    """Stands for the jobs of a file that cannot be read, so that no rule takes them to be absent."""
    place = Place.at(path, 1)
    limit = Limit(None, place, "timeout", marks=frozenset([Gap(place, reason)]))
    return Lane(
        project=project,
        system=system,
        path=path,
        job=path,
        title=path,
        place=place,
        spec=Yaml(place),
        lay_out=lambda blocks: Node(kind=Kind.LANE, name=path, place=place, limit=limit, opaque=reason),
        runner=(HOLE,),
        readable=False,
    )


def outside_variables(project: Project, *names: str) -> dict[str, Text]:
    """What the configuration gives a lane of these names. Of two entries, the later wins."""
    fitting = (each for each in project.options.variables if any(_fits(name, each.lane) for name in names))
    return {name: Text(value, (Place.at(CONFIG_PATH, each.line),)) for each in fitting for name, value in each.env}


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or matches(name, (pattern,))


def _tighter(stated: Limit | None, seconds: float, place: Place) -> Limit:
    if stated and stated.seconds and not stated.platform_default and stated.seconds.data <= seconds:
        return stated
    return Limit(Value(seconds, (place,)), place, "limits")
