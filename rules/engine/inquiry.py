"""Which lanes run a test, or what keeps it from running."""

import posixpath
from typing import Any

from rules.checks.skips.always_skipped import why_skipped
from rules.checks.skips.unrun.unseen import uncollected_defect
from rules.core.errors import InputError
from rules.core.place import Place
from rules.core.prose import printable
from rules.facts.allowances import limits_over
from rules.facts.dead_tests import dead_tests
from rules.facts.footprints import footprint_of
from rules.facts.rosters import mentions_of
from rules.facts.selection import Choice, Test, choices_of, tests_in
from rules.facts.skips import skips_of
from rules.facts.uncollected import Uncollected, Why, uncollected
from rules.repo.project import Project
from rules.repo.revisions import files_under


def account_of(project: Project, wanted: str) -> dict[str, Any]:
    file, names = wanted.partition("::")[0], _names_meant(wanted)
    paths = _files_meant(project, wanted) or (files_under(project.snapshot, file) if file.endswith(".py") else [])
    every = [test for path in paths if project.text(path) for test in tests_in(project, path, None)]
    tests = [test for test in every if not names or f".{'.'.join(names)}." in f".{test.symbol}."]
    tests = tests or [test for test in every if (posixpath.basename(test.path).removesuffix(".py"),) == names]
    hidden = [each for path in paths for each in uncollected(project, path, None) if _is_about(each, names)]
    if not tests and not hidden:
        if unread := next((path for path in paths if path in project.unread), None):
            raise InputError(f"cannot read {printable(unread)}: {project.unread[unread]}")
        raise InputError(f"no test fits {wanted!r} in that revision; give a node id, a file or a test's name")
    return {
        "tests": [_about_test(test) for test in tests],
        "uncollected": [
            {"name": each.symbol, **_at(each.place), "reason": uncollected_defect(each).message} for each in hidden
        ],
        "unread": [{"path": path, "reason": reason} for path, reason in sorted(project.unread.items())],
    }


def _files_meant(project: Project, text: str) -> list[str]:
    """The files that may hold the tests of a node id, a file's name or a bare name."""
    first = text.partition("::")[0]
    if first.endswith(".py"):
        path = posixpath.normpath(first)
        alike = project.named(posixpath.basename(path))
        return [path] if path in project else [other for other in alike if other.endswith(f"/{path}")]
    names = _names_meant(text)
    found = project.search([f"def {names[-1]}", f"class {names[-1]}", f"class {names[0]}"], "*.py") if names else []
    return [path for path in dict.fromkeys((*found, *project.named(f"{first}.py"))) if project.is_harness(path)]


def _names_meant(text: str) -> tuple[str, ...]:
    """The classes and the function that the text names, without a case's id."""
    parts = text.partition("[")[0].split("::")
    names = parts[1:] if parts[0].endswith(".py") else parts
    return tuple(piece for name in names for piece in name.split(".") if piece)


def _is_about(each: Uncollected, names: tuple[str, ...]) -> bool:
    return each.why is not Why.FILE and (not names or names[-1] in (*each.symbol.split("."), *each.methods))


def _at(place: Place | None) -> dict[str, Any]:
    return {"path": place.path, "line": place.line} if place else {"path": None, "line": None}


def _about_test(test: Test) -> dict[str, Any]:
    project, choices = test.project, choices_of(test)
    verdicts = {choice.selected for choice in choices}
    mentions = [] if True in verdicts else mentions_of(project, test.path)
    name, memory = "::".join(test.names), footprint if (footprint := footprint_of(test)).bytes else None
    return {
        "id": test.id,
        **_at(test.place),
        "selected": True if True in verdicts else None if None in verdicts or not choices else False,
        "cases": test.cases,
        "parameters": [
            {"names": list(axis.names), "count": axis.count, **_at(axis.place)} for axis in test.listed.axes
        ],
        "marks": sorted(test.marks.keys() - {"parametrize", "skip", "skipif"}),
        "skips": [
            {"condition": printable(skip.condition) or None, "reason": printable(skip.reason), **_at(skip.place)}
            for skip in skips_of(project, test.path, name)
        ],
        "always_skipped": why_skipped(dead_tests(project, test.path, None).causes.get(name)),
        "gpu_memory": memory
        and {"bytes": memory.bytes, "complete": memory.complete, "summary": memory.summary(), "terms": memory.lines()},
        "lanes": [_about_lane(choice, test) for choice in choices],
        "named_at": [_at(place) for place in mentions],
    }


def _about_lane(choice: Choice, test: Test) -> dict[str, Any]:
    lane, verdict, command = choice.lane, choice.verdict, choice.command
    limits = limits_over(lane, command.node, test.id) if command and verdict.selected is not False else []
    return {
        "lane": printable(lane.title),
        **_at(lane.place),
        "triggers": list(lane.triggers),
        "selected": verdict.selected,
        "reason": {"text": verdict.reason, **_at(choice.place)} if verdict.reason else None,
        "cases": verdict.cases,
        "chain": [
            {"name": printable(" ".join(word.data for word in node.argv) or node.name), **_at(node.place)}
            for node in (command.chain if command else ())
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
