"""Threads and dismissals that release 0.1 stored carry on when their rule is rebuilt and names defects anew."""

import base64
import json
import re
import zlib

import pytest
from msgspec.structs import replace

from bot.review.markers import marker_in
from rules.core.marks import Gap
from rules.core.place import Place
from rules.engine import catalog
from tests.bot.review.stage import FILE, RULE_ID, flaws, replies, script

RELEASE_FIELDS = {
    *("key", "edition", "turn", "state", "note", "shown", "rule", "base_path", "symbol", "subject", "file"),
    *("other_files", "habit", "spans_files", "members", "severity", "path", "line", "gist", "digest", "seen"),
    *("opened_at", "closed_at", "came_back_resolved"),
}


def stored_fields(pull):
    payloads = (re.match(r"<!-- skipjack:v1 (\S+)", review.body)[1] for review in pull.reviews)
    markers = (json.loads(zlib.decompress(base64.b64decode(payload))) for payload in payloads)
    return {name for marker in markers for record in marker.get("records", ()) for name in record}


@pytest.fixture
def rebuild(stage, monkeypatch):
    """The new rule has other subjects, no habits, and whatever else `alter` does to its defects."""
    family = catalog.family_of(RULE_ID)
    monkeypatch.delitem(catalog._FAMILY, RULE_ID)  # so its findings have the first naming

    def upgrade(pull, alter=lambda defect: defect):
        assert stored_fields(pull) <= RELEASE_FIELDS
        monkeypatch.setitem(catalog._FAMILY, RULE_ID, family)

        def check(view):
            for defect in filter(None, map(alter, flaws(view))):
                yield replace(defect, subject=f"the call of {defect.subject}", kind="")

        stage.upgrade(check)

    return upgrade


async def dismiss(stage, pull, thread):
    pull.reply(thread, "@bot dismiss", by="maintainer")
    await stage.review(pull)


@pytest.mark.parametrize("vanished", [False, True])
async def test_each_thread_keeps_its_own_finding(stage, rebuild, vanished):
    pull = await stage.open("flaw a 1", "flaw b 1", "flaw c 1")
    first, second, third = pull.threads
    await dismiss(stage, pull, second)
    rebuild(pull)

    pull.push({FILE: script("flaw a 1", "flaw b 1", "flaw c 1", "echo done")}, amend=vanished)
    if vanished:
        pull.repo.collect_garbage()
        stage.clones.prune(0)
    await stage.review(pull)
    assert (len(pull.threads), pull.check_run.title) == (3, "2 open, 1 dismissed")
    assert await stage.writes_of_review(pull) == []

    fix = await stage.push(pull, "flaw b 1", "flaw c 1")
    assert (replies(first), replies(third)) == ([f"Resolved by `{fix}`."], [])
    assert (len(pull.threads), pull.check_run.title) == (3, "1 open, 1 resolved, 1 dismissed")


async def test_the_first_push_after_the_upgrade_may_fix_one_and_bring_in_another(stage, rebuild):
    pull = await stage.open("flaw a 1", "flaw b 1")
    await dismiss(stage, pull, pull.threads[1])
    rebuild(pull)

    fix = await stage.push(pull, "echo mended", "flaw new 1")

    assert replies(pull.threads[0]) == [f"Resolved by `{fix}`."]
    assert (len(pull.threads), pull.check_run.title) == (3, "1 open, 1 resolved, 1 dismissed")


async def test_the_old_commit_is_asked_only_once(stage, rebuild):
    pull = await stage.open("flaw a 1", "flaw b 1")
    await stage.push(pull, "flaw a 1")
    rebuild(pull, lambda defect: defect.subject == "a" and defect)
    await stage.review(pull)

    stage.analysed.clear()
    await stage.review(pull)
    assert stage.analysed == [pull.head]
    assert {record.naming for record in marker_in(pull.reviews[0].body).records} == {2}


async def test_the_cause_may_be_another_place_in_another_file(stage, rebuild):
    pull = await stage.open("flaw a 1")
    await dismiss(stage, pull, pull.threads[0])
    rebuild(pull, lambda defect: replace(defect, place=Place.at("README.md", 1), symbol="f", related=(defect.place,)))

    await stage.review(pull)

    assert (len(pull.reviews), pull.check_run.title) == (1, "0 open, 1 dismissed")


async def test_a_habit_stays_one_thread(stage, rebuild):
    pull = await stage.open("habit a", "habit b", "habit c")
    rebuild(pull)

    await stage.review(pull)
    await stage.push(pull, "habit b", "habit c")
    assert ([replies(thread) for thread in pull.threads], pull.check_run.title) == ([[]], "1 open")

    fix = await stage.push(pull)
    assert replies(pull.threads[0]) == [f"Resolved by `{fix}`."]


def doubted(defect):
    return replace(defect, rests_on=(Gap(defect.place, "the probe is unknown"),))


@pytest.mark.parametrize("alter", [lambda _: None, doubted], ids=["clean", "unknown"])
@pytest.mark.parametrize("lines", [["flaw a 1"], []], ids=["unchanged", "along with a fix"])
async def test_what_the_new_rule_would_not_have_opened_is_withdrawn(stage, rebuild, alter, lines):
    pull = await stage.open("flaw a 1")
    opened = pull.head[:7]
    rebuild(pull, alter)

    await stage.push(pull, *lines, "echo more")

    [reply] = replies(pull.threads[0])
    assert reply.startswith("Withdrawn:")
    assert f"would not report this on `{opened}`" in reply
    assert pull.check_run.title == "0 open, 1 withdrawn"


async def test_without_the_old_commit_nothing_is_called_fixed(stage, rebuild):
    pull = await stage.open("flaw a 1")
    rebuild(pull)

    pull.push({FILE: script()}, amend=True)
    pull.repo.collect_garbage()
    stage.clones.prune(0)
    await stage.review(pull)

    assert pull.check_run.title == "0 open, 1 withdrawn"
