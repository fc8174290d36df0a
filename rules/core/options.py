"""A repository's options, as rules see them. `rules.engine.config` reads them from `.github/skipjack.yml`."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.finding import Severity

CONFIG_PATH = ".github/skipjack.yml"


class Thresholds(Struct, frozen=True):
    compile_share: float = 0.8
    """The share of a job's limit that caps may fill while a compile with no cap shares the job."""
    hang_guard_factor: float = 2.0
    """Caps whose sum was already this many times the limit are hang guards, not a budget."""
    duration_tolerance: float = 0.1
    """How far a stated duration may be from the real one."""
    case_count_change: float = 0.25
    """The change in a selection's case count that outdates its documented duration."""
    near_timeout: float = 0.8
    """The share of its limit that a job or test may use in a CI run."""
    gpu_memory_gb: float | None = None
    """The memory of one card."""


class LaunchWrapper(Struct, frozen=True):
    """One of the project's own programs that runs the rest of its arguments as a command."""

    name: str
    timeout_flag: str | None = None
    """The flag whose value is its time limit, in seconds unless it has a unit."""
    arguments: int = 0
    """How many positional arguments come before the command."""
    multi_rank: bool = False


class OutsideLimit(Struct, frozen=True):
    """A time limit that the repository does not state, such as a partition's."""

    lane: str
    """A glob for the lane's name or its file."""
    seconds: float
    line: int
    """Its line in the configuration file."""


class OutsideVariables(Struct, frozen=True):
    """Variables that the repository does not state, such as a runner's or those in a CI system's settings."""

    lane: str
    """A glob for the lane's name or its file."""
    env: tuple[tuple[str, str], ...]
    line: int


class Override(Struct, frozen=True):
    """What differs for some paths."""

    paths: tuple[str, ...]
    enabled: Mapping[str, bool] = field(default_factory=dict)
    severities: Mapping[str, Severity] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    limits: tuple[OutsideLimit, ...] = ()


class Options(Struct, frozen=True):
    enabled: Mapping[str, bool] = field(default_factory=dict)
    severities: Mapping[str, Severity] = field(default_factory=dict)
    fail_on: Severity | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    test_paths: tuple[str, ...] = ()
    """Files that count as test code although their names do not say so."""
    thresholds: Thresholds = Thresholds()
    skip_patterns: tuple[str, ...] = ()
    """Literal text that the project's programs print when they skip."""
    probes: tuple[str, ...] = ()
    """Commands and functions that count or query GPUs."""
    launch_wrappers: tuple[LaunchWrapper, ...] = ()
    limits: tuple[OutsideLimit, ...] = ()
    variables: tuple[OutsideVariables, ...] = ()
    summary: Literal["always", "auto", "never"] = "auto"
    overrides: tuple[Override, ...] = ()

    def at(self, path: str) -> "Options":
        """As they hold for one file. Of two overrides, the later wins."""
        options = self
        for override in (each for each in self.overrides if matches(path, each.paths)):
            options = replace(
                options,
                enabled={**options.enabled, **override.enabled},
                severities={**options.severities, **override.severities},
                thresholds=replace(options.thresholds, **override.thresholds),
            )
        return options

    def limits_at(self, path: str) -> list[tuple[OutsideLimit, ...]]:
        """The lists that may hold for the lanes of one file. The first that has an entry for a lane wins."""
        overriding = (each.limits for each in reversed(self.overrides) if matches(path, each.paths))
        return list(filter(None, (*overriding, self.limits)))

    def wants(self, rule: str) -> bool:
        """Whether the rule is on for any file."""
        return self.enabled.get(rule, True) or any(each.enabled.get(rule) for each in self.overrides)

    def is_off(self, rule: str, path: str) -> bool:
        return bool(path) and not self.at(path).enabled.get(rule, True)

    def gated(self, fail_on: Severity | None) -> "Options":
        """With one more gate, from the command line."""
        is_stricter = fail_on and not (self.fail_on and fail_on.reaches(self.fail_on))
        return replace(self, fail_on=fail_on) if is_stricter else self

    def covers(self, path: str) -> bool:
        """Whether findings in this file are wanted."""
        return (not self.include or matches(path, self.include)) and not matches(path, self.exclude)


def matches(path: str, patterns: tuple[str, ...]) -> bool:
    """Whether the path fits these patterns, which are written as in `.gitignore`."""
    return bool(patterns) and _matcher(patterns)(path)


@lru_cache(maxsize=64)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file
