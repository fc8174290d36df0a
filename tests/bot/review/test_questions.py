import pytest

from bot.cli.main import main
from bot.review import questions
from bot.review.commands import commands_in
from bot.review.reading import MAX_COMMANDS_AN_HOUR
from bot.workers.pool import WorkerPool
from tests.bot.review.stage import RULE_ID, answers, blocks, outside_code, replies

PROJECT = {
    ".github/workflows/ci.yml": "name: CI\non: pull_request\njobs:\n  gpu:\n    runs-on: gpu\n    timeout-minutes: 30\n"
    "    steps:\n      - run: timeout 600 pytest -m 'not slow' tests\n",
    "tests/test_a.py": "import pytest\n\n@pytest.mark.slow\ndef test_long():\n    assert 1\n",
}


@pytest.mark.parametrize(
    ("typed", "subjects"),
    [
        ("@bot why ./tests/test_a.py::test_b[1 - 2]", ["./tests/test_a.py::test_b[1 - 2]"]),
        ("@bot WHY: `tests/__gpu__/test a.py` please\r\n@bot why TestB?", ["tests/__gpu__/test a.py", "TestB"]),
        ("@bot why does test_copy not run?\n@bot why test_copy", ["test_copy"]),
        ("@bot why is this flagged?", [""]),
        ("@bot budget, please\n@bot budget CI / gpu.", ["", "CI / gpu"]),
        ('@bot explain the rule "silent-skip"', ["silent-skip"]),
    ],
)
def test_what_is_asked_about(typed, subjects):
    assert [each.question.subject for each in commands_in(typed, "skipjack")] == subjects


async def test_a_worker_answers_once_and_as_the_command_line_does(stage, capsys, monkeypatch):
    pool = WorkerPool(1, 300, 2000)
    monkeypatch.setattr(stage, "answer", pool.answer)
    pull = await stage.open(files=PROJECT, draft=True)
    pull.comment("@bot why test_long", by="passer-by")
    try:
        await stage.say(pull, "@bot why test_long\n@bot budget\n@bot budget @evil <img src=x> ![](http://evil.invalid)")
        assert await stage.writes_of_review(pull) == []
        pool.seconds = 1e-6
        await stage.say(pull, "@bot budget gpu")
    finally:
        await pool.close()

    why, budget, refusal, cut_short = answers(pull)
    for answer, command in ((why, ["why", "test_long"]), (budget, ["budget"])):
        main([*command, "--repo", str(pull.repo.store.folder), "--rev", pull.head])
        assert [text.split() for text in blocks(answer)] == [capsys.readouterr().out.split()]
    assert "not in `gpu`" in why
    assert "no lane's name or file holds" in refusal
    assert "evil" not in outside_code(refusal)
    assert cut_short.startswith("No answer to `budget gpu`: the analysis was cut short")


async def test_explain_takes_the_rule_of_its_thread_and_names_what_is_missing(stage):
    pull = await stage.open("flaw x 1")
    pull.reply(pull.threads[0], "@bot explain this")

    await stage.say(pull, "@bot why\n@bot explain\n@bot explain silent-skp")

    [page] = replies(pull.threads[0])
    assert page.startswith(f"# {RULE_ID}\n")
    assert "<details><summary>Examples</summary>" in page
    assert answers(pull)[0] == "Which test? Say `@skipjack why TEST`.\n\nWhich rule? Say `@skipjack explain RULE`."
    assert "silent-skip" in answers(pull)[1]


async def test_explain_posts_no_link_into_the_manual(stage):
    pull = await stage.open()

    await stage.say(pull, "@bot explain near-timeout")

    assert "its time is foreseen from the base's runs" in answers(pull)[0]


@pytest.mark.parametrize("printed", ["`" * 100_000, "```\n@evil é\udcff\n" * 20_000], ids=["fence", "lines"])
async def test_a_long_answer_fits_and_a_slow_one_holds_up_no_more(stage, monkeypatch, printed):
    async def answer(_):
        monkeypatch.setattr(questions, "monotonic", lambda: float("inf"))
        return printed

    monkeypatch.setattr(stage, "answer", answer)
    pull = await stage.open()

    await stage.say(pull, "@bot why test_a\n@bot why test_b")

    long, late = answers(pull)
    assert long.endswith("use the command line.")
    assert "evil" not in outside_code(long)
    assert late == "No answer to `why test_b`: the questions before it took too long. Ask again."


async def test_an_author_without_write_access_has_an_allowance_for_each_hour(stage):
    pull = await stage.open()
    asked = [pull.comment("@bot review") for _ in range(MAX_COMMANDS_AN_HOUR + 3)]
    for comment in asked:
        comment.created_at -= 3601
    asked += [pull.comment("@bot review"), *(pull.comment("@bot review", by="maintainer") for _ in range(12))]

    await stage.review(pull)

    reactions = [comment.reactions[0].content if comment.reactions else None for comment in asked]
    assert reactions == ["+1"] * MAX_COMMANDS_AN_HOUR + ["confused", None, None] + ["+1"] * 13
    assert answers(pull) == ["Without write access, 10 commands an hour are answered. Further ones are ignored."]
