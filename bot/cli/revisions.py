"""The flags that say which repository and which revision a subcommand reads."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rules.core.errors import InputError
from rules.core.options import Options
from rules.core.prose import printable
from rules.engine.config import load_options
from rules.engine.report import ConfigProblem
from rules.repo.git import Repository
from rules.repo.project import Project
from rules.repo.snapshot import Snapshot


def add_repo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", default=".", metavar="DIR", help="the repository, which may be bare (default: .)")


def add_repo_and_rev(parser: argparse.ArgumentParser) -> None:
    add_repo(parser)
    parser.add_argument("--rev", metavar="REV", help="the commit to read (default: the working tree, or HEAD if bare)")


@contextmanager
def tree_of(repo: Repository, revision: str | None) -> Iterator[str]:
    if revision is not None or not repo.has_work_tree:
        yield repo.commit("HEAD" if revision is None else revision)
        return
    from rules.repo.worktree import working_tree

    with working_tree(repo) as tree:
        yield tree


def options_at(repo: Repository, revision: str) -> tuple[Options, list[ConfigProblem]]:
    """The options of a commit or tree. Mistakes in them are also printed."""
    options, problems = load_options(repo, revision)
    for problem in problems:
        print(f"skipjack: {printable(str(problem))}", file=sys.stderr)
    return options, problems


@contextmanager
def open_project(arguments: argparse.Namespace) -> Iterator[Project]:
    """The tree that `add_repo_and_rev`'s flags name."""
    with Repository(arguments.repo) as repo, tree_of(repo, arguments.rev) as tree:
        yield Project(Snapshot(repo, tree), options_at(repo, tree)[0])


def files_under(project: Project, name: str) -> list[str]:
    """The files that a path means: seen from the current folder if that is in the repository, or else from its root."""
    root = project.snapshot.repo.folder.resolve()
    for start in (Path.cwd(), root):
        full = Path(os.path.normpath(start / name))
        if full.is_relative_to(root):
            path = full.relative_to(root).as_posix()
            if found := [each for each in project.paths if path in (".", each) or each.startswith(f"{path}/")]:
                return found
    raise InputError(f"no file or folder {name!r} in that revision")
