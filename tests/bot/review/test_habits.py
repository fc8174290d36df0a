"""Three or more findings of one kind in a file share one thread, for as long as any of them is left."""

from msgspec.structs import replace

from rules.engine.habits import folded
from tests.bot.review.stage import FILE, RULE_ID, replies, script, text

A, B, C, D, E = (f"habit {name}" for name in "abcde")


async def test_the_thread_lasts_until_the_last_place_is_fixed(stage):
    pull = await stage.open(A, B, C)
    (thread,) = pull.threads

    await stage.push(pull, B, C)
    assert "Flaw `b`" in text(thread.root)
    assert "in 1 more place in" in text(thread.root)
    pull.push({FILE: None, "tests/b.sh": script(C)})
    await stage.review(pull)
    assert (replies(thread), pull.check_run.title, "more place" in text(thread.root)) == ([], "1 open", False)
    assert await stage.writes_of_review(pull) == []

    fix = pull.push({"tests/b.sh": script()})[:7]
    await stage.review(pull)
    assert (pull.threads, replies(thread)) == ([thread], [f"Resolved by `{fix}`."])


async def test_a_dismissal_covers_every_place_in_that_file_only(stage):
    pull = await stage.open(A, B, C)
    pull.reply(pull.threads[0], "@bot dismiss", by="maintainer")
    await stage.review(pull)

    pull.push({FILE: script(C, D), "tests/b.sh": script(A, seed="b")})
    await stage.review(pull)

    assert ([thread.path for thread in pull.threads], pull.check_run.title) == (
        [FILE, "tests/b.sh"],
        "1 open, 1 dismissed",
    )


async def test_a_place_that_is_unknown_or_ignored_is_not_fixed(stage):
    pull = await stage.open(A, B, C)

    await stage.push(pull, A, B, "maybe c")
    await stage.push(pull, "maybe c", "maybe other")
    assert replies(pull.threads[0]) == []

    commit = await stage.push(pull, f"{C}  # skipjack: ignore[{RULE_ID}] fine", "maybe other")
    assert replies(pull.threads[0]) == [f"Silenced by an ignore comment at `{commit}`."]


async def test_places_that_had_threads_keep_them_when_a_habit_forms(stage):
    pull = await stage.open(D, E)

    await stage.push(pull, A, B, C, D, E)
    assert (len(pull.threads), "could not be checked" in pull.check_run.summary) == (3, False)

    await stage.push(pull, B, C, D)
    assert [len(replies(thread)) for thread in pull.threads] == [0, 1, 0]


async def test_a_habit_that_was_posted_for_several_files_lasts_until_the_last_file_is_fixed(stage):
    def fold_everything(report):
        if len(report.findings) >= 3:
            report.findings = [replace(folded(report.findings), parts=tuple(report.findings))]

    stage.retouch = fold_everything
    first, second, third = (f"tests/{name}.sh" for name in "abc")
    pull = await stage.open(files={first: script(A), second: script(B, seed="b"), third: script(C, seed="c")})
    assert await stage.writes_of_review(pull) == []

    for files in ({first: script()}, {second: script(seed="b"), third: script("maybe c", seed="c")}):
        pull.push(files)
        await stage.review(pull)
        assert [replies(thread) for thread in pull.threads] == [[]]

    fix = pull.push({third: script(seed="c")})[:7]
    await stage.review(pull)
    assert [replies(thread) for thread in pull.threads] == [[f"Resolved by `{fix}`."]]
