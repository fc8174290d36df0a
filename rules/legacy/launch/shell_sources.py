"""The blocks of shell inside the CI files that a view concerns."""

import re
from collections.abc import Iterator

from rules.core.regex import regex
from rules.facts.lanes import Lane, lanes_in
from rules.facts.view import View
from rules.legacy.launch.trees import root_of
from rules.model.ci.mentions import text_of
from rules.model.shell.run import Inline, InlineNode

_CI_FILES = regex(r"\.ya?ml$|Jenkinsfile|\.groovy$", re.IGNORECASE)


def blocks_in(view: View, wanted: re.Pattern[str]) -> Iterator[tuple[Inline, Lane]]:
    """The blocks of the CI files in focus whose text holds the pattern, each once."""
    project = view.project
    files = (path for path in view.files if _CI_FILES.search(path) and project.is_harness(path))
    paths = frozenset(path for path in files if wanted.search(project.text(path, needed=False) or ""))
    seen = set()
    for lane in lanes_in(View(project, paths, base=view.base)) if paths else ():
        if lane.system == "script" or not _may_hold(lane, wanted, paths):
            continue
        for node, _ in root_of(lane).walk():
            if isinstance(node, InlineNode) and node.place.path in paths and node.place not in seen:
                seen.add(node.place)
                if any(wanted.search(piece.text) for piece in node.source.pieces):
                    yield node.source, lane


def _may_hold(lane: Lane, wanted: re.Pattern[str], paths: frozenset[str]) -> bool:
    """A GitHub job's blocks are written in the job, passed to it, or in the actions that it uses."""
    if lane.system != "github" or not paths.isdisjoint(lane.reach - lane.declared_in - {lane.path}):
        return True
    return any(wanted.search(text_of(lane.project, source)) for source in (lane.spec, *lane.sources))
