"""How the lanes configure and compile the project's C, CUDA and HIP."""

import json
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane, ci_lanes
from rules.facts.plays import play_launches
from rules.model.native.cmake.configuring import Configured, Defines, configure
from rules.model.native.cmake.reader import LIST_FILE
from rules.model.world.context import Context
from rules.model.world.flags import flags_anywhere
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project, repository_path

_OTHER_MODES = ("--build", "--install", "-E", "-P", "--version", "--help", "--workflow")
_VALUED = ("-S", "-B", "-G", "-C", "--preset", "--toolchain", "--install-prefix")
_DEFINE = regex(r"(\w+)(?::\w+)?=(.*)", re.S)
_MAX_PRESETS = 20


class Configuration(Struct, frozen=True):
    """A `cmake` command that configures a project."""

    lane: Lane
    node: Node
    root: str | None
    """None where the project or the settings are unknown."""
    defines: Defines = ()
    folder: str | None = None
    """Where it builds, if that is known to lie in the repository."""

    def result(self, *, has_toolkit: bool = True) -> Configured | None:
        found = (
            None if self.root is None else self.lane.project.derived(configure, self.root, self.defines, has_toolkit)
        )
        return None if found is None or found.build.cut_short else found


def commands_of(lane: Lane) -> list[Node]:
    return [node for node in play_launches(lane.project, lane).all_seen(Node) if node.kind is Kind.COMMAND]


def building_lanes(project: Project, *tools: str) -> list[Lane]:
    return [lane for lane in ci_lanes(project) if lane.mentions(*tools)]


def first_rows(lanes: list[Lane], word: str) -> list[Lane]:
    """One row of each job that has the word."""
    jobs = {(lane.path, lane.job): lane for lane in reversed(lanes) if lane.system != "script"}
    return [lane for lane in reversed(jobs.values()) if lane.mentions(word)]


def configurations_of(lane: Lane) -> Iterator[Configuration]:
    for node in commands_of(lane):
        if node.name == "cmake" and node.argv[1:] and not any(word.data in _OTHER_MODES for word in node.argv):
            yield _configuration(lane, node)


def _configuration(lane: Lane, node: Node) -> Configuration:
    settings, words = dict[str, str](), []
    for before, word in pairwise(node.argv):
        if word.data.startswith("-D") or before.data == "-D":
            define = _DEFINE.fullmatch(word.data.removeprefix("-D"))
            settings |= {define[1]: define[2]} if define else {}
        else:
            words.append(word)
    flags, operands = flags_anywhere(words, valued=_VALUED)
    source = flags.get("-S") or next(reversed(operands), None)
    root = Context(lane.project, node.cwd).folder(source.data if source else ".")
    if root is None or posixpath.join(root, LIST_FILE) not in lane.project or flags.has("-C"):
        return Configuration(lane, node, None)
    preset = flags.get("--preset")
    inherited = _preset(lane.project, root, preset.data) if preset else {}
    if inherited is None or any(
        word.data == HOLE and before.data not in _VALUED for before, word in pairwise(node.argv)
    ):
        return Configuration(lane, node, None)
    from_environment = {name: node.env[name].data for name in ("CMAKE_BUILD_TYPE",) if name in node.env}
    folder = None if preset else repository_path((flags.get("-B") or Text(".")).data, node.cwd)
    return Configuration(lane, node, root, tuple((from_environment | inherited | settings).items()), folder)


def _preset(project: Project, root: str, name: str) -> dict[str, str] | None:
    """Its cache variables. Of several parents, the earlier wins (`cmake-presets(7)`)."""
    try:
        document = json.loads(project.text(posixpath.join(root, "CMakePresets.json"), needed=False) or "")
        presets, found, pending = (
            {each["name"]: each for each in document["configurePresets"]},
            dict[str, str](),
            [name],
        )
        for _ in range(_MAX_PRESETS):
            preset = presets[pending.pop(0)]
            for key, value in preset.get("cacheVariables", {}).items():
                text = str(value["value"] if isinstance(value, dict) else value or "")
                found.setdefault(key, HOLE if "$" in text else text)
            parents = preset.get("inherits", [])
            pending[:0] = [parents] if isinstance(parents, str) else parents
            if not pending:
                return found
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    return None
