"""The trees and files that a person names."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rules.core.errors import InputError
from rules.repo.git import Repository
from rules.repo.snapshot import Snapshot


@contextmanager
def tree_of(repo: Repository, revision: str | None) -> Iterator[str]:
    """The revision's commit; without one, the working tree, or HEAD where the repository is bare."""
    if revision is not None or not repo.has_work_tree:
        yield repo.commit("HEAD" if revision is None else revision)
        return
    from rules.repo.worktree import working_tree

    with working_tree(repo) as tree:
        yield tree


def files_under(snapshot: Snapshot, name: str) -> list[str]:
    """The files that a path means: seen from the current folder if that is in the repository, or else from its root."""
    root = snapshot.repo.folder.resolve()
    for start in (Path.cwd(), root):
        full = Path(os.path.normpath(start / name))
        if full.is_relative_to(root):
            path = full.relative_to(root).as_posix()
            if found := [each for each in snapshot.paths if path in (".", each) or each.startswith(f"{path}/")]:
                return found
    raise InputError(f"no file or folder {name!r} in that revision")
