"""Which lanes run a test, or what keeps it from running."""

from typing import Any

from rules.checks.skips.always_skipped import why_skipped
from rules.core.errors import InputError
from rules.core.finding import Defect
from rules.core.place import Place
from rules.core.prose import printable
from rules.facts.allowances import limits_over
from rules.facts.dead_tests import dead_tests
from rules.facts.footprints import footprint_of
from rules.facts.skips import skips_of
from rules.facts.suites import find_test
from rules.legacy.python.module import load
from rules.legacy.skips.unrun.uncollected import uncollected
from rules.legacy.suites.inquiry import LaneAnswer, files_meant, find_tests, lane_answers, names_meant
from rules.legacy.suites.model import Test
from rules.legacy.suites.reach import mentions_of
from rules.repo.project import Project
from rules.repo.revisions import files_under


def account_of(project: Project, wanted: str) -> dict[str, Any]:
    file = wanted.partition("::")[0]
    paths = files_meant(project, wanted) or (files_under(project.snapshot, file) if file.endswith(".py") else [])
    names = names_meant(wanted)
    tests = find_tests(project, paths, names)
    hidden = [defect for path in paths for defect in uncollected(project, path) if _is_about(project, defect, names)]
    if not tests and not hidden:
        if unread := next((path for path in paths if path in project.unread), None):
            raise InputError(f"cannot read {printable(unread)}: {project.unread[unread]}")
        raise InputError(f"no test fits {wanted!r} in that revision; give a node id, a file or a test's name")
    return {
        "tests": [_about_test(test) for test in tests],
        "uncollected": [{"name": defect.symbol, **_at(defect.place), "reason": defect.message} for defect in hidden],
        "unread": [{"path": path, "reason": reason} for path, reason in sorted(project.unread.items())],
    }


def _is_about(project: Project, defect: Defect, names: tuple[str, ...]) -> bool:
    module = load(project, defect.place.path)
    symbols = (defect.symbol, *(map(module.source.symbol, module.source.functions) if module else ()))
    inside = (symbol for symbol in symbols if f"{symbol}.".startswith(f"{defect.symbol}."))
    return not names or any(names[-1] in symbol.split(".") for symbol in inside)


def _at(place: Place | None) -> dict[str, Any]:
    return {"path": place.path, "line": place.line} if place else {"path": None, "line": None}


def _about_test(test: Test) -> dict[str, Any]:
    project = test.module.project
    lanes = lane_answers(test)
    verdicts = {lane.answer.selected for lane in lanes}
    mentions = [] if True in verdicts else mentions_of(project, test.path)
    name, played = test.symbol.replace(".", "::"), find_test(project, test.path, test.symbol)
    memory = footprint if played and (footprint := footprint_of(played)).bytes else None
    return {
        "id": test.node_id,
        **_at(test.place),
        "selected": True if True in verdicts else None if None in verdicts or not lanes else False,
        "cases": test.case_count.data if test.case_count else None,
        "parameters": [
            {"names": list(axis.names), "count": None if axis.rows is None else len(axis.rows), **_at(axis.place)}
            for axis in test.axes
        ],
        "marks": sorted({mark.name for mark in test.marks} - {"parametrize", "skip", "skipif", "skipunless"}),
        "skips": [
            {"condition": printable(skip.condition) or None, "reason": printable(skip.reason), **_at(skip.place)}
            for skip in skips_of(project, test.path, name)
        ],
        "always_skipped": why_skipped(dead_tests(project, test.path, None).causes.get(name)),
        "gpu_memory": memory
        and {"bytes": memory.bytes, "complete": memory.complete, "summary": memory.summary(), "terms": memory.lines()},
        "lanes": [_about_lane(lane, test) for lane in lanes],
        "named_at": [_at(place) for place in mentions],
    }


def _about_lane(found: LaneAnswer, test: Test) -> dict[str, Any]:
    lane, answer = found.lane, found.answer
    limits = limits_over(lane, found.run.node, test.node_id) if found.run and answer.selected is not False else []
    return {
        "lane": printable(lane.title),
        **_at(lane.place),
        "triggers": list(lane.triggers),
        "selected": answer.selected,
        "reason": {"text": answer.reason, **_at(answer.place or next(iter(answer.marks), None))}
        if answer.reason
        else None,
        "cases": found.cases,
        "chain": [
            {"name": printable(" ".join(word.data for word in node.argv) or node.name), **_at(node.place)}
            for node in found.chain
        ],
        "limits": [
            {
                "name": limit.name,
                "seconds": limit.seconds.data if limit.seconds else None,
                "default": limit.platform_default,
                **_at(limit.place),
            }
            for limit in limits
        ],
    }
