import pytest

from bot.review.outcome import Status
from rules.core.errors import InputError
from tests.bot.review.stage import CONFIG, FILE, RULE_ID, bottom_line, replies, script
from tests.fake_github import Fault

BLOCKING = {CONFIG: "fail_on: medium\n"}


@pytest.mark.parametrize(
    ("base", "content", "conclusion"),
    [
        (None, script("flaw x 1 high"), "neutral"),
        (None, b"\0", "neutral"),
        (BLOCKING, script("flaw x 1 medium"), "failure"),
        (BLOCKING, script("flaw x 1 low"), "neutral"),
        (BLOCKING, b"\0", "failure"),
        (BLOCKING, script(), "success"),
    ],
    ids=["finding", "unread", "blocking finding", "mild finding", "blocking unread", "clean"],
)
async def test_it_blocks_only_under_fail_on(stage, base, content, conclusion):
    pull = await stage.open(files={FILE: content}, base=base)

    assert (pull.check_run.status, pull.check_run.conclusion) == ("completed", conclusion)
    assert (f"### Unread\n- `{FILE}`" in pull.check_run.summary) == (content == b"\0")


async def test_an_added_ignore_comment_is_listed(stage):
    pull = await stage.open("flaw x 1")

    commit = await stage.push(pull, f"flaw x 1  # skipjack: ignore[{RULE_ID}] known to be fine")

    assert replies(pull.threads[0]) == [f"Silenced by an ignore comment at `{commit}`."]
    assert (pull.check_run.conclusion, "known to be fine" in pull.check_run.summary) == ("success", True)


async def test_under_fail_on_an_added_ignore_comment_blocks_until_a_writer_dismisses_it(stage):
    pull = await stage.open(f"flaw x 1  # skipjack: ignore[{RULE_ID}] trust me", base=BLOCKING)
    pull.reply(pull.threads[0], "@bot dismiss")
    pull.resolve(pull.threads[0], by="alice")
    await stage.review(pull)
    assert pull.check_run.conclusion == "failure"

    pull.reply(pull.threads[0], "@bot dismiss", by="maintainer")
    await stage.review(pull)
    assert pull.check_run.conclusion == "success"


async def test_a_mistake_in_the_configuration_is_reported_and_the_review_goes_on(stage):
    pull = await stage.open("flaw x 1", base={CONFIG: b"\nfail_onn: high\n"})

    for place in (pull.check_run.summary, pull.reviews[0].body):
        assert f"`{CONFIG}:2`" in place
        assert "`fail_on`" in place
    assert len(pull.threads) == 1


async def test_a_draft_waits_until_asked_or_ready(stage):
    pull = await stage.open("flaw x 1", draft=True)
    assert (stage.hub.writes, stage.analysed) == ([], [])

    await stage.say(pull, "@bot review")
    await stage.push(pull, "flaw x 1", "flaw y 1")
    assert len(pull.threads) == 1

    pull.set_draft(False)
    await stage.review(pull)
    assert len(pull.threads) == 2


async def test_a_closed_pull_request_is_left_alone(stage):
    pull = await stage.open("flaw x 1")
    pull.push({FILE: script()})
    pull.close()

    assert await stage.writes_of_review(pull) == []
    outcome = await stage.review(pull)
    assert (outcome.status, len(outcome.findings)) == (Status.CLOSED, 1)


@pytest.mark.parametrize(("base", "conclusion"), [(None, "neutral"), (BLOCKING, "failure")])
async def test_giving_up_is_never_shown_as_clean_and_a_rerun_mends_it(stage, base, conclusion):
    pull = stage.hub.create_repo("acme/gpu", base).open_pull({FILE: script()})
    stage.hub.fail("*", "upload-pack|info/refs", Fault.BAD_GATEWAY, times=99)

    await stage.reviewer(pull).give_up(pull.number, "git is down")
    assert (pull.check_run.conclusion, pull.check_run.title) == (conclusion, "Not reviewed")
    assert "git is down" in pull.check_run.summary

    stage.hub.faults.clear()
    await stage.review(pull, rerun=True)
    assert [run.conclusion for run in pull.check_runs] == [conclusion, "success"]


async def test_an_analysis_that_is_cut_short_resolves_nothing_and_still_answers(stage):
    def cut_short(report):
        raise InputError("over the time limit")

    pull = await stage.open("flaw x 1", base=BLOCKING)
    stage.retouch = cut_short
    pull.comment("@bot re-review")

    await stage.push(pull)

    assert bottom_line(pull) == "This commit could not be reviewed: over the time limit."
    assert (replies(pull.threads[0]), pull.check_run.conclusion) == ([], "failure")


async def test_two_pull_requests_with_one_head_have_a_check_run_each(stage):
    first = await stage.open("flaw x 1")

    await stage.review(first.repo.open_pull(head=first.head))

    assert [run.external_id for run in first.check_runs] == ["1", "2"]
