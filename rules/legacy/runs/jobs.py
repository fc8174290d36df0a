"""Ties the jobs that ran to the lanes that the repository declares."""

import glob
from fnmatch import fnmatchcase

from rules.core.values import HOLE
from rules.facts.lanes import Lane, ci_lanes
from rules.facts.view import Change
from rules.legacy.launch.trees import files_of, root_of
from rules.legacy.suites.model import Test
from rules.legacy.suites.runners import selection_of
from rules.legacy.suites.selection import Selection
from rules.model.world.tree import Node
from rules.repo.project import Project
from rules.syntax.runs.evidence import JobRun


def lane_of(project: Project, job: JobRun) -> Lane | None:
    return project.derived(_lane_named, job.workflow, job.name)


def _lane_named(project: Project, workflow: str, name: str) -> Lane | None:
    lanes = [lane for lane in ci_lanes(project) if workflow in ("", lane.path)]
    fitting = [lane for lane in lanes if name in (lane.title, lane.id)] or [
        lane for lane in lanes if workflow and fnmatchcase(name, glob.escape(lane.title).replace(HOLE, "*"))
    ]
    return fitting[0] if len({(lane.path, lane.job) for lane in fitting}) == 1 else None


def is_edited(lane: Lane, change: Change) -> bool:
    """Whether the change edits the job itself, or a script that it runs."""
    own_lines = lane.spec.place if lane.spec else lane.place
    if change.diff.changed_lines(lane.place) or change.diff.touches(own_lines):
        return True
    scripts = change.diff.touched - {lane.path, lane.place.path}
    return not scripts.isdisjoint(lane.reach) and not scripts.isdisjoint(files_of(lane))


def selections(lane: Lane) -> list[tuple[Node, Selection]]:
    nodes = (node for node, _ in root_of(lane).walk() if node.argv)
    return [(node, selection) for node in nodes if (selection := selection_of(lane.project, node))]


def selects(lane: Lane, test: Test) -> bool | None:
    """Whether the lane's commands run a test. None where that cannot be told."""
    answers = [selection.of_test(test).selected for _, selection in selections(lane)]
    if True in answers:
        return True
    return None if not answers or None in answers or any(node.opaque for node, _ in root_of(lane).walk()) else False
