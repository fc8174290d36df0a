"""What the rest of a CI job does with the files that a command writes."""

import re
from collections.abc import Iterable, Sequence

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.lanes import Lane
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project

_LOG = regex(r"(?:tee(?: -a)?|>) *\"?([^\s\"&;|)]+)")
_SIDE_LOG = regex(r"(?:>\( *tee(?: -a)? +|--(?:output|log-file)[= ])\"?([^\s\")]+)")
_READER = regex(r"\b(e?grep|python3?|jq|awk|bash|diff)\b|\.(sh|py)\b")
_DEMAND = regex(r"\s*grep -\w*q\w* [^|&]*")
_ONLY_SHOWS = regex(r"GITHUB_STEP_SUMMARY|\|\| *true")


def written(project: Project, place: Place) -> str:
    return "\n".join(project.lines(place.path, needed=False)[place.line - 1 : place.end_line])


def step_around(nodes: Sequence[Node]) -> Node | None:
    return next((node for node in reversed(nodes) if node.kind is Kind.STEP), None)


def text_after(project: Project, lane: Lane, step: Node) -> str:
    place = step.place
    end = lane.spec.place.end_line if lane.spec.place.overlaps(place) else None
    return "\n".join(project.lines(place.path)[place.end_line : end])


def is_side_log_read(project: Project, command: Node) -> bool:
    """Whether its own script goes on to examine a log that no plain redirection wrote, as `srun --output` does."""
    files = [file.rpartition("/")[2] for file in _SIDE_LOG.findall(written(project, command.place))]
    return _are_examined(files, project.lines(command.place.path, needed=False)[command.place.end_line :])


def is_result_required(project: Project, command: Node, above: Sequence[Node]) -> bool:
    """Whether its step goes on to demand, by a bare `grep -q`, something that only a real run leaves behind."""
    step = step_around(above)
    if step is None or not step.place.overlaps(command.place):
        return False
    later = project.lines(step.place.path, needed=False)[command.place.end_line : step.place.end_line]
    return any(_DEMAND.fullmatch(line) for line in later)


def is_log_read_later(project: Project, lane: Lane, nodes: Sequence[Node], reports: Iterable[str] = ()) -> bool:
    """Whether a later step examines a log of the last of these nested nodes, or one of these reports."""
    step = step_around(nodes)
    if step is None:
        return False
    command = nodes[-1].place
    own = written(project, step.place) + "\n" + written(project, command)
    files = {file.rpartition("/")[2] for file in (*reports, *_LOG.findall(own))} - {"null", ""}
    return _are_examined(files, text_after(project, lane, step).split("\n"))


def _are_examined(files: Iterable[str], lines: Sequence[str]) -> bool:
    endings = {re.split(r"\$\{[^}]*\}+|\$\w+|%\w", file)[-1] or file for file in files}
    readers = (line for line in lines if _READER.search(line) and not _ONLY_SHOWS.search(line))
    return any(ending in line for line in readers for ending in endings if ending)
