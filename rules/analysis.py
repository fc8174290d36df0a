"""The engine's front door: revisions of a repository in, a report out."""

from rules import engine
from rules.diff import Diff
from rules.git import Repository
from rules.options import Options
from rules.project import Project
from rules.report import Report
from rules.rule import Change
from rules.snapshot import Snapshot


def open_change(repo: Repository, merge_base: str, head: str, options: Options, description: str = "") -> Change:
    before, after = Snapshot(repo, merge_base), Snapshot(repo, head)
    return Change(Project(before, options), Project(after, options), Diff(before, after), description)


def review(repo: Repository, merge_base: str, head: str, options: Options, description: str = "") -> Report:
    """Reviews two commits or trees. It needs no history between them."""
    return engine.check(open_change(repo, merge_base, head, options, description))
