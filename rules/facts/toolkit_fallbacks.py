"""GPU lanes whose build, where it finds no toolkit, leaves out the GPU tests and goes on."""

import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core import roles
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane, ci_lanes, lanes_in
from rules.facts.native_builds import commands_of, configurations_of, first_rows
from rules.facts.native_files import edits_toolkit_search
from rules.facts.view import View
from rules.model.native import toolkits
from rules.model.native.cmake.configuring import Configured
from rules.model.native.make.reader import Makefile
from rules.model.native.sources import files_behind
from rules.model.runners.make import makefile_of
from rules.model.world.context import Context
from rules.model.world.kinds import is_workload, runs_tests
from rules.model.world.tree import Node

_GPU_RUNNER = regex(
    r"(?<!no.)(?<!non.)gpu|cuda|rocm|nvidia|(?<![a-z])([ahv]\d00|a10g?|l40?|t4|mi\d{3})(?![a-z\d])", re.I
)


class Fallback(Struct, frozen=True):
    lane: Lane
    command: Place
    search: Place
    lost: tuple[str, ...]


def fallbacks_in(view: View) -> Iterator[Fallback]:
    lanes = ci_lanes(view.project) if edits_toolkit_search(view) else lanes_in(view)
    for lane in first_rows([lane for lane in lanes if _GPU_RUNNER.search(" ".join(lane.runner))], "make"):
        yield from _of_lane(lane)


def _of_lane(lane: Lane) -> Iterator[Fallback]:
    commands = commands_of(lane)
    if not any(map(runs_tests, commands)) and not any(map(is_workload, commands)):
        return
    if any(node.name in toolkits.COMPILERS and "--version" in (w.data for w in node.argv) for node in commands):
        return  # that step fails first
    for node in (node for node in commands if node.name == "make"):
        yield from _of_make(lane, node)
    for each in configurations_of(lane):
        if (usual := each.result()) and usual.searches and (bare := each.result(has_toolkit=False)):
            lost = tuple(sorted(_tests_of(usual) - _tests_of(bare)))
            is_pinned = any(
                name.endswith("_COMPILER") for name, _ in each.defines if name.split("_")[1:2] in (["CUDA"], ["HIP"])
            )
            if lost and bare.may_stop <= usual.may_stop and not is_pinned and _tests_of(bare):
                yield Fallback(lane, each.node.place, usual.searches[0], lost)


def _tests_of(result: Configured) -> set[str]:
    """Their sources, since a build may leave out a file of one test program as well as a whole test."""
    build = result.build
    programs = {word for test in build.tests for word in test.command[:8]}
    return {path for program in programs for path in build.sources_of(program) if roles.is_test(path)}


def _of_make(lane: Lane, node: Node) -> Iterator[Fallback]:
    project = lane.project
    context = Context(project, node.cwd).within(env=node.env)

    def read(has_toolkit: bool) -> tuple[Makefile, set[str]] | None:
        found = makefile_of(node, context, has_toolkit)
        return found and (found[0], {path for goal in found[1] for path in files_behind(found[0], goal)})

    usual = read(True)
    if usual and usual[0].searches and (bare := read(False)):
        lost = tuple(sorted(path for path in usual[1] - bare[1] if path in project and roles.is_test(path)))
        if lost and bare[0].may_stop <= usual[0].may_stop and not any(HOLE in word for word in bare[1]):
            yield Fallback(lane, node.place, usual[0].searches[0], lost)
