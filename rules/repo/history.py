"""The changes that a branch has merged."""

import os
from collections.abc import Iterator

from msgspec import Struct

from rules.repo.git import Repository

_PAGE = 200


class MergedChange(Struct, frozen=True):
    """A merge or a squashed commit, against the branch as it was just before."""

    commit: str
    parent: str
    date: str
    title: str
    paths: tuple[str, ...]


def merged_changes(repo: Repository, tip: str) -> Iterator[MergedChange]:
    """Newest first. The root commit, and the edge of a shallow clone, have nothing to be compared with."""
    flags = ("--first-parent", "-m", "--name-only", "--no-renames", "--no-show-signature", "--no-relative", "-z")
    while True:
        log = repo.run("log", *flags, f"--max-count={_PAGE}", "--format=%x00%x00%H%x00%P %x00%cs%x00 %s", tip, "--")
        for record in os.fsdecode(log).split("\0\0")[1:]:
            if not record.strip("\0"):
                continue
            commit, parents, date, title, *names = record.strip("\0").split("\0")
            if not parents.strip():
                return
            tip = parents.split()[0]
            yield MergedChange(commit, tip, date, title.strip(), tuple(name.removeprefix("\n") for name in names))
