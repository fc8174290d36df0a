"""Analyses the head, and works out what ended each finding that is gone."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from bot.github.clones import Clone
from bot.github.errors import dispensable
from bot.github.models import PullRequest
from bot.github.repo import RepoClient
from bot.review.analysis import Analyser, AnalysisRequest
from bot.review.ci_runs import analyse_with_runs
from bot.review.lifecycle import Analysed, Ending
from bot.review.markers import Record, Seen, digest_of, stored
from bot.review.outcome import State
from bot.review.tracking import Moves, Presence, Tracked, track
from bot.review.wording import short
from rules.core.errors import InputError
from rules.core.prose import code
from rules.engine.catalog import FAMILIES
from rules.engine.config import load_options
from rules.engine.report import Report
from rules.facts.view import DESCRIPTION_PATH
from rules.repo.diff import Diff
from rules.repo.git import Repository
from rules.repo.snapshot import Snapshot

MAX_COMMITS_BACK = 12
"""How far behind the head the commit of a fix is looked for, one analysis each, before the search halves its range."""

_NOT_REPORTED = "Withdrawn: since a change of configuration or an upgrade, this is no longer reported."


@dataclass
class Inspection:
    client: RepoClient
    clone: Clone
    analyser: Analyser
    pull: PullRequest
    records: Collection[Record]
    _config_commit: str = ""
    _commits: list[str] | None = None
    _earlier: dict[tuple[str, str | None], Tracked | None] = field(default_factory=dict)

    async def run(self) -> Analysed:
        """Raises `InputError` where the head cannot be analysed."""
        base, head = self.pull.base, self.pull.head.sha
        merge_base, self._config_commit = await asyncio.gather(
            self._merge_base(head), branch_tip(self.client, self.clone, base.repo.default_branch)
        )
        await self.clone.fetch([merge_base, head, self._config_commit])
        report, setup = await asyncio.gather(
            self._analyse(merge_base, head), asyncio.to_thread(_setup, self.clone.path, self._config_commit)
        )
        seen = Seen(commit=head, merge_base=merge_base, base_branch=base.ref, setup=setup)
        tracked = await self._track(report, merge_base, head)
        endings = {
            record.key: await self._ending(record, presence, seen)
            for record in self.records
            if record.is_open and (presence := tracked.presence[record.key]) not in (Presence.PRESENT, Presence.UNKNOWN)
        }
        return Analysed(report=report, seen=seen, tracked=tracked, endings=endings)

    async def _merge_base(self, commit: str) -> str:
        with dispensable("the base branch's tip"):  # the branch of a stacked pull request's parent may be deleted
            return await self.client.merge_base(self.pull.base.ref, commit)
        return await self.client.merge_base(self.pull.base.sha, commit)

    async def _analyse(self, merge_base: str, head: str) -> Report:
        request = AnalysisRequest(
            folder=self.clone.path,
            merge_base=merge_base,
            head=head,
            config_commit=self._config_commit,
            description=f"{self.pull.body}\n\n{self.pull.title}",  # last, so that the body's lines keep their numbers
        )
        if head == self.pull.head.sha:
            return await analyse_with_runs(self.client, self.analyser, request)
        return await self.analyser(request)

    async def _track(self, report: Report, merge_base: str, commit: str) -> Tracked:
        if not self.records:
            return track((), report, {})
        lost = await asyncio.to_thread(_lost_files, self.clone.path, commit, self.records)
        available = await self.clone.fetch([], optional=lost) if lost else set()
        moves = {
            seen: await asyncio.to_thread(
                _moves, self.clone.path, seen if seen in available else merge_base, commit, files
            )
            for seen, files in lost.items()
        }
        return track(self.records, report, moves)

    async def _ending(self, record: Record, presence: Presence, now: Seen) -> Ending:
        if presence is Presence.SILENCED:
            return Ending(State.SILENCED, f"Silenced by an ignore comment at {short(now.commit)}.")
        if presence is Presence.SWITCHED_OFF:
            return Ending(State.WITHDRAWN, f"Withdrawn: {code(record.rule)} is no longer switched on.")
        if record.rule in FAMILIES["runs"]:
            return Ending(State.RESOLVED, f"Resolved by {short(now.commit)}, as its CI runs show.")
        if record.file == DESCRIPTION_PATH:
            if record.seen.setup != now.setup:
                return Ending(State.WITHDRAWN, _NOT_REPORTED)
            return Ending(State.RESOLVED, "Resolved by an edit of the description.")
        return await self._ending_in_history(record, now)

    async def _ending_in_history(self, record: Record, now: Seen) -> Ending:
        """A fix is proven by today's rules and options finding the defect in an earlier commit."""
        then = record.seen
        commits = await self._commits_since(then.commit)
        fix, before = await self._last_change(record, commits)
        rewritten = commits[0] != then.commit
        if rewritten and fix != now.commit and await self._precedes(fix, then.commit):
            fix, before = now.commit, None  # an older fix, which an amended commit had undone
        resolved = Ending(State.RESOLVED, f"Resolved by {short(fix)}.")
        if before is Presence.PRESENT:
            return resolved
        if then.base_branch != now.base_branch or (then.merge_base != now.merge_base and not rewritten and not before):
            return Ending(State.WITHDRAWN, "Withdrawn: the base has changed, and this is no longer part of the change.")
        originally = await self._presence(record, then.commit, then.merge_base)
        proven = originally is Presence.PRESENT or (originally is Presence.UNKNOWN and then.setup == now.setup)
        return resolved if proven and then.commit != now.commit else Ending(State.WITHDRAWN, _NOT_REPORTED)

    async def _precedes(self, commit: str, other: str) -> bool:
        with dispensable("an earlier head"):
            return await self.client.merge_base(other, commit) == commit
        return False

    async def _commits_since(self, commit: str) -> list[str]:
        """Oldest first, from this commit if the pull request still has it, and ending with the head."""
        head = self.pull.head.sha
        if self._commits is None:
            listed: list[str] = []
            with dispensable("the list of commits"):
                listed = await self.client.pull_commits(self.pull.number)
            self._commits = [*listed[: listed.index(head) if head in listed else len(listed)], head]
        return self._commits[self._commits.index(commit) if commit in self._commits else 0 :]

    async def _last_change(self, record: Record, commits: list[str]) -> tuple[str, Presence | None]:
        """The commit from which on the finding is absent, and what it was before. The head and None if it always is."""
        absent = len(commits) - 1
        while absent > 0:
            index = absent - 1 if len(commits) - absent <= MAX_COMMITS_BACK else absent // 2
            if (presence := await self._presence(record, commits[index])) is not Presence.ABSENT:
                return await self._first_absent(record, commits[index : absent + 1]), presence
            absent = index
        return commits[-1], None

    async def _first_absent(self, record: Record, commits: list[str]) -> str:
        while len(commits) > 2:
            middle = len(commits) // 2
            absent = await self._presence(record, commits[middle]) is Presence.ABSENT
            commits = commits[: middle + 1] if absent else commits[middle:]
        return commits[-1]

    async def _presence(self, record: Record, commit: str, merge_base: str | None = None) -> Presence:
        key = (commit, merge_base)
        if key not in self._earlier:
            self._earlier[key] = None
            with suppress(InputError), dispensable("an earlier commit"):  # too much for a worker, or force-pushed away
                merge_base = merge_base or await self._merge_base(commit)
                await self.clone.fetch([merge_base, commit])
                self._earlier[key] = await self._track(await self._analyse(merge_base, commit), merge_base, commit)
        tracked = self._earlier[key]
        return tracked.presence[record.key] if tracked else Presence.UNKNOWN


async def branch_tip(client: RepoClient, clone: Clone, branch: str) -> str:
    with dispensable("the API for branches"):  # which is quicker than git
        return await client.branch_tip(branch)
    return await clone.branch_tip(branch)


def _setup(folder: Path, config_commit: str) -> str:
    try:
        release = version("skipjack")
    except PackageNotFoundError:
        release = ""
    with Repository(folder) as repo:
        return digest_of(release, load_options(repo, config_commit)[0])


def _lost_files(folder: Path, commit: str, records: Iterable[Record]) -> dict[str, set[str]]:
    """The files of records that this commit lacks, by the commit that had them."""
    with Repository(folder) as repo:
        snapshot = Snapshot(repo, commit)
        wanted = {(r.seen.commit, path) for r in records for path in (r.file, *r.other_files) if path not in snapshot}
        names = {DESCRIPTION_PATH, *map(stored, snapshot.paths)} if wanted else set()
    lost: dict[str, set[str]] = {}
    for seen, path in wanted:
        if path not in names:
            lost.setdefault(seen, set()).add(path)
    return lost


def _moves(folder: Path, before: str, after: str, lost: set[str]) -> Moves:
    with Repository(folder) as repo:
        diff = Diff(Snapshot(repo, before), Snapshot(repo, after))
    renames = {stored(old): stored(new) for old, new in diff.renames.items() if stored(old) in lost}
    return Moves(renames, frozenset(lost - renames.keys()), frozenset(map(stored, diff.added)))
