"""Random pushes, commands, deliveries and faults, held against what the pull request's files say.

HISTORY_SEEDS=200 runs more of them.
"""

import os
import random
import re
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import pytest

from bot.github.errors import GitHubError
from bot.review.markers import marker_in
from bot.review.outcome import State
from tests.bot.review.stage import replies, script
from tests.fake_github import Fault

STEPS = 14
NAMES = ("a", "b", "c", "far")
FAULTS = [
    ("POST", "/reviews$", Fault.BAD_GATEWAY_AFTER_WRITE),
    ("POST", "/reviews$", Fault.UNPROCESSABLE),
    ("POST", "/replies$|/comments$|/check-runs$", Fault.BAD_GATEWAY_AFTER_WRITE),
    ("PUT", ".", Fault.BAD_GATEWAY),
    ("PATCH", ".", Fault.DISCONNECT_AFTER_WRITE),
    ("POST", "/repos/|graphql", Fault.SECONDARY_RATE_LIMIT),
    ("*", "/repos/|graphql", Fault.RATE_LIMIT),
    ("*", "/repos/|upload-pack", Fault.EXPIRED_TOKEN),
]


class History:
    def __init__(self, stage, seed):
        self.stage, self.hub, self.random = stage, stage.hub, random.Random(seed)
        if seed % 2:
            self.hub.grant(contents="write")
        self.paths = ["tests/one.sh", "tests/two.sh"]
        self.lines = {"a": "flaw a 1", "c": "flaw c 1"}
        self.dismissed, self.deleted, self.commands = set(), set(), []
        self.states, self.ever_absent = {}, set()
        self.delivered, self.counter = 0, 0
        self.pull = self.hub.create_repo("acme/gpu", {"README.md": "hello\n"}).open_pull(self.files())

    def files(self):
        groups = zip(self.paths, (("a", "b"), ("c", "far")), strict=True)
        return {path: script(*filter(None, map(self.lines.get, names)), seed=names[0]) for path, names in groups}

    def edited(self):
        name = self.random.choice(NAMES)
        flaw = "blame README.md far" if name == "far" else f"flaw {name} {self.random.randint(1, 2)}"
        self.lines[name] = self.random.choice([flaw, flaw, None, None] + [f"maybe {name}"] * (name != "far"))
        if not self.lines[name]:
            self.ever_absent.add(name)
        return self.files()

    def fresh(self):
        self.counter += 1
        return f"file{self.counter}"

    def thread(self):
        own = [thread for thread in self.pull.threads if name_in(thread)]
        return self.random.choice(own) if own else None

    def push(self):
        self.pull.push(*(self.edited() for _ in range(self.random.randint(1, 3))))

    def amend(self):
        is_merge = len(self.pull.repo.store.describe(self.pull.head)[1]) > 1  # the fake's amend keeps one parent
        self.pull.push(self.edited(), amend=not is_merge)
        if self.random.random() < 0.3:
            self.pull.repo.collect_garbage()
            self.stage.clones.prune(0)

    def rebase(self):
        self.pull.repo.push({self.fresh(): "work"})
        self.random.choice([self.pull.rebase, self.pull.merge_base_branch])()

    def rename(self):
        index = self.random.randrange(2)
        old, self.paths[index] = self.paths[index], f"tests/{self.fresh()}.sh"
        self.pull.push({old: None} | self.edited())

    def ask(self):
        self.commands.append(self.pull.comment(f"@bot {self.random.choice(['review', 're-review', 'help'])}"))

    def dismiss(self):
        if thread := self.thread():
            self.commands.append(self.pull.reply(thread, "@bot dismiss", by="maintainer"))
            self.dismissed.add(name_in(thread))

    def delete(self):
        thread = self.thread()
        if thread and name_in(thread) not in self.dismissed:
            self.pull.delete(self.random.choice(thread.comments))
            self.deleted.add(thread)

    async def step(self):
        acts = (
            [self.push] * 5
            + [self.amend, self.rebase, self.rename] * 2
            + [self.ask, self.ask, self.dismiss, self.delete]
        )
        self.random.choice(acts)()
        if self.random.random() < 0.5:
            method, pattern, fault = self.random.choice(FAULTS)
            self.hub.fail(
                method, pattern, fault, self.random.randint(1, 2), skip=self.random.randrange(9) * (method == "*")
            )
        if self.random.random() < 0.15:
            self.pull.rerun_check(suite=True)
        # A delivery is lost, or any earlier one arrives again in its place.
        for delivery in self.random.choices(self.hub.deliveries, k=self.random.randrange(2)):
            with suppress(GitHubError):
                await self.stage.review(self.pull, rerun=delivery.event == "check_suite")
            self.check_threads()

    async def settle(self):
        for _ in range(sum(planned.times for planned in self.hub.faults)):
            with suppress(GitHubError):
                return await self.stage.review(self.pull)
        return await self.stage.review(self.pull)

    def check_threads(self):
        names = Counter(name_in(thread) for thread in self.pull.threads if name_in(thread))
        assert max(names.values(), default=1) == 1
        for thread in filter(name_in, self.pull.threads):
            kinds = [reply.split()[0] for reply in news(thread)]
            assert "Withdrawn:" not in kinds
            for fix in re.findall(r"Resolved by `(\w+)`", " ".join(news(thread)[-1:])):
                assert not self.pull.repo.store.git("grep", "-E", f"(flaw|maybe) {name_in(thread)}", fix, check=False)
            assert thread in self.deleted or all(one != other for one, other in pairwise(kinds))

    def check_outcome(self, outcome):
        states = {finding.gist.split("`")[1]: finding.state for finding in outcome.findings}
        assert len(states) == len(outcome.findings)
        for name in NAMES:
            line = self.lines.get(name) or ""
            if name in self.dismissed:
                assert states[name] is State.DISMISSED
            elif line.startswith("flaw"):
                assert states[name] is State.OPEN
            elif not line:
                assert states.get(name, State.RESOLVED) is State.RESOLVED
            elif self.states.get(name) is State.OPEN and name not in self.ever_absent:
                assert states[name] is State.OPEN
        for thread in filter(name_in, self.pull.threads):
            if thread not in self.deleted:
                said = ["Open", *news(thread)][-1].split()[0].lower()
                assert said == states[name_in(thread)]
        self.states, self.ever_absent = states, set()
        opened = sum(state is State.OPEN for state in states.values())
        assert self.pull.check_run.conclusion == ("neutral" if opened else "success")

    def check_commands(self):
        posts = (*self.pull.reviews, *self.pull.comments, *self.pull.issue_comments)
        markers = filter(None, (marker_in(post.body) for post in posts))
        answered = Counter(int(re.search(r"\d+", name)[0]) for marker in markers for name in marker.answers)
        assert [(answered[each.id], len(each.reactions)) for each in self.commands] == [(1, 1)] * len(self.commands)


def news(thread):
    return [reply for reply in replies(thread) if not reply.endswith("is already dismissed.")]


def name_in(thread):
    found = re.search(r"Flaw `(\w+)`", thread.root.body)
    return found and found[1]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORY_SEEDS", "10"))))
async def test_every_finding_has_one_thread_and_the_right_state(stage, seed):
    history = History(stage, seed)
    history.check_outcome(await history.settle())

    for step in range(1, STEPS + 1):
        await history.step()
        if step % 2 == 0:
            history.check_outcome(await history.settle())
            history.check_threads()
            history.check_commands()
            stage.hub.faults.clear()
            assert await stage.writes_of_review(history.pull) == []
