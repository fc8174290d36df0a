"""Gathers unrun tests by what keeps them out, and words one defect for each cause."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator

from rules.core.announcements import Step
from rules.core.finding import Defect
from rules.core.place import Place
from rules.core.prose import code, counted, listed
from rules.facts.view import Change, View
from rules.legacy.skips.unrun.orphans import Orphan, neighbours_of
from rules.legacy.suites.collect import tests_in
from rules.legacy.suites.coverage import Run, coverage_of
from rules.legacy.suites.gates import OF_LAUNCHERS
from rules.legacy.suites.model import Test
from rules.legacy.suites.reach import commented_out
from rules.legacy.suites.selection import Obstacle
from rules.repo.project import Project

_MAX_SHOWN = 8
_LIST = "where other tests are named"
_ADVICE = {
    Obstacle.NOT_NAMED: "Add {them} to a lane?",
    Obstacle.TESTPATHS: "Extend `testpaths`, or move {them}?",
    Obstacle.FILE_NAME: "Rename the file?",
    Obstacle.SCRIPT: "Call {them} from `__main__`, or run the file with pytest?",
    Obstacle.GATE: "Should a nightly or manual lane turn it on?",
    Obstacle.MARKER: "Should a nightly or manual lane select {them}?",
}


def defects_of(orphans: list[Orphan], view: View) -> Iterator[Defect]:
    groups: dict[tuple[str, str], list[tuple[Orphan, Place]]] = defaultdict(list)
    for orphan in orphans:
        cause = _cause(orphan, view)
        answer = orphan.reach.answer
        words = (answer.obstacle.name.lower() if answer.obstacle else "", *sorted({mark.note for mark in answer.marks}))
        groups[cause.path, " ".join(words)].append((orphan, cause))
    for (path, subject), members in groups.items():
        yield _defect(
            [orphan for orphan, _ in members],
            [cause for _, cause in members],
            f"{subject} in {path}" if view.change is None else subject,
            view,
        )


def _cause(orphan: Orphan, view: View) -> Place:
    answer, change = orphan.reach.answer, view.change
    own = [place for place in (answer.place, *answer.marks) if place]
    if change and orphan.former and not any(map(change.diff.touches, own)):
        return _loss(orphan.former, orphan.test.path, change) or next(iter(own), orphan.test.place)
    if answer.obstacle is Obstacle.NOT_NAMED:
        return _list_for(orphan.test.path, view) or orphan.test.place
    return next(iter(own), orphan.test.place)


def _entry(run: Run, path: str) -> Place:
    """The line that makes a command run this file."""
    project, stem = run.lane.project, posixpath.basename(path).removesuffix(".py")
    places = (*run.node.reasons, run.node.place, *(place for word in run.node.argv for place in word.origins))
    for place in places:
        for number, line in enumerate(project.lines(place.path, needed=False)[place.line - 1 : place.end_line]):
            if stem in line:
                return Place.at(place.path, place.line + number)
    return run.node.place


def _loss(former: Run, path: str, change: Change) -> Place | None:
    """The changed lines that lie nearest to what used to run the file."""
    diff = change.diff
    chain = [place for node in (former.node, *former.above[::-1]) for place in (*node.reasons, node.place)]
    origins = [place for word in (*former.node.argv, *former.node.env.values()) for place in word.origins]
    places = [_entry(former, diff.base_path(path)), *chain, *origins]
    edits = [
        (
            0 if edit.old.start <= old.end_line and old.line < edit.old.stop else 1 + abs(edit.old.start - old.line),
            rank,
            head,
            edit,
        )
        for rank, old in enumerate(places)
        for head in (diff.head_path(old.path),)
        for edit in diff.replacements(head)
    ]
    if not edits:
        kept = next((old for old in places if diff.head_path(old.path) in change.head), None)
        return kept and Place(diff.head_path(kept.path), kept.line, kept.end_line)
    _, _, head, edit = min(edits, key=lambda entry: entry[:2])
    if edit.new:
        return Place(head, edit.new.start, edit.new.stop - 1)
    return Place.at(head, max(1, edit.new.start - 1))


def _list_for(path: str, view: View) -> Place | None:
    """Where the file's neighbours are named."""
    project = view.project
    if old := commented_out(project, path):
        return old[0]
    added = frozenset(view.change.diff.added if view.change else ())
    entries = [
        _entry(run, other)
        for other in project.derived(neighbours_of, path, added)[:40]
        for run, answer in coverage_of(project).reaching(other)
        if answer.selected
    ]
    if not entries:
        return None
    home = Counter(entry.path for entry in entries).most_common(1)[0][0]
    return max(entry for entry in entries if entry.path == home).noted(_LIST)


def _names(orphans: list[Orphan], project: Project) -> tuple[list[str], list[Place]]:
    """Files where none of their tests runs, and single tests otherwise."""
    by_file = defaultdict(list)
    for orphan in orphans:
        by_file[orphan.test.path].append(orphan.test)
    names, places = [], []
    for path, tests in by_file.items():
        if len(tests) == len(tests_in(project, path)) > 1:
            names.append(f"{code(posixpath.basename(path))} ({counted(len(tests), 'test')})")
            places.append(tests[0].place.noted("never runs"))
        else:
            names += _by_class(tests, tests_in(project, path))
            places += [test.place.noted("never runs") for test in tests]
    return [name if files == 1 else f"{name} (in {files} files)" for name, files in Counter(names).items()], places


def _by_class(unrun: list[Test], every: list[Test]) -> list[str]:
    """A class stands for its tests where none of them runs."""
    left_out, sizes = (Counter(test.classes for test in tests if test.classes) for tests in (unrun, every))
    whole = {classes for classes, count in left_out.items() if count == sizes[classes] > 1}
    return list(dict.fromkeys(code(".".join(test.classes) if test.classes in whole else test.symbol) for test in unrun))


def _defect(orphans: list[Orphan], causes: list[Place], subject: str, view: View) -> Defect:
    first, cause = orphans[0], min(causes)
    answer = first.reach.answer
    names, places = _names(orphans, view.project)
    marks = list(dict.fromkeys(mark for orphan in orphans for mark in orphan.reach.answer.marks))
    what, them = listed(names, most=3), "it" if len(orphans) == 1 else "them"
    advice = _ADVICE.get(answer.obstacle or Obstacle.NOT_NAMED, "Should a lane select {them}?").format(them=them)
    if any(mark.note in OF_LAUNCHERS for mark in marks):
        advice = f"Run {them} under `torchrun` in a lane?"
    if answer.obstacle is Obstacle.GATE and answer.place:
        advice = "Pass it on there?"
    if first.former:
        is_one_lane = len({orphan.former and orphan.former.lane.id for orphan in orphans}) == 1
        lane = code(first.former.lane.title) if is_one_lane else "their lanes"
        opening = f"This change takes {what} out of {lane}, and no other lane runs {them}."
        why = "" if answer.obstacle is Obstacle.NOT_NAMED else f" {_why(first, cause)}."
        if not (answer.obstacle is Obstacle.GATE and answer.place):
            advice = f"Restore {them}, or skip {them} with a reason so that reports show the gap?"
        message = f"{opening}{why} {advice}"
    else:
        message = f"No lane runs {what}. {_why(first, cause)}. {advice}"
    command = [first.reach.run.node.place.noted("the nearest command")] if first.reach.run else []
    return Defect(
        place=cause if view.change else (*marks, *places)[0],
        symbol="",
        subject=subject,
        step=Step.RETIRES_TEST if first.former else None,
        message=message,
        gist=f"no lane runs {listed(names, most=1)}",
        related=(*places[:_MAX_SHOWN], *([] if view.change else [cause.noted(cause.note or "the cause")]), *command),
        blame=(*causes, *marks, *places),
    )


def _why(orphan: Orphan, cause: Place) -> str:
    answer, run = orphan.reach.answer, orphan.reach.run
    if run is None:
        if cause.note not in ("", _LIST):
            return f"The command at {code(cause)} is commented out"
        return f"CI names its tests one by one, as at {code(cause)}, and no command names this file or its folder"
    setting = f" ({code(answer.place)})" if answer.place and answer.place.path != run.node.place.path else ""
    lane = "" if run.lane.system == "script" else f" in {code(run.lane.title)}"
    return f"At {code(run.node.place)}{lane}, {answer.reason}{setting}"
