import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.review.summary import MAX_INPUT, Summariser, UnusableError, material, vetted
from tests.bot.review.stage import FILE, bottom_line, outside_code, script
from tests.repos import commit

GOOD = f"The change adds one script. Settle {FILE}:13 first, since it cannot fail."


def completion(content):
    return web.json_response({"choices": [{"index": 0, "message": {"role": "assistant", "content": content}}]})


async def good(request):
    request.app["asked"].append(await request.json())
    return completion(GOOD)


async def slow(request):
    await asyncio.Event().wait()


async def down(request):
    return web.Response(status=500)


async def empty(request):
    return web.json_response({"choices": None})


async def babbling(request):
    return completion("the test " * 200 + ".")


@pytest.mark.filterwarnings("ignore::aiohttp.web.NotAppKeyWarning")
@pytest.mark.parametrize("model", [good, slow, down, empty, babbling])
async def test_the_review_is_the_same_whatever_the_model_does(stage, model):
    app = web.Application()
    app["asked"] = []
    app.router.add_post("/v1/chat/completions", model)
    async with TestServer(app) as server:
        deadline = 0.3 if model is slow else 120
        stage.summariser = Summariser(base_url=str(server.make_url("/v1")), model="small", deadline=deadline)
        pull = await stage.open("flaw x 1")
        await stage.say(pull, "@bot re-review")

    first = pull.reviews[0].body
    assert (len(pull.threads), "Settle before approval" in first) == (1, True)
    assert ("written by a language model" in first) == (f"Settle `{FILE}:13` first" in first) == (model is good)
    assert bottom_line(pull).startswith("Nothing new")
    assert [(each["max_tokens"], "`x` is flawed" in json.dumps(each)) for each in app["asked"]] == [(200, True)] * (
        model is good
    )


@pytest.fixture(scope="module")
def change(tmp_path_factory):
    folder = tmp_path_factory.mktemp("change")
    secrets = ["export HF_TOKEN=hunter2hunter2", 'password: "two words"', "curl -H 'Authorization: Bearer opensesame'"]
    secrets += ["x=ghp_" + "a1" * 18, "y=AKIA" + "B" * 16, "git clone https://me:letmein@host/r", "z " + "Zq7" * 14]
    files = {FILE: script(*secrets), "tests/huge.sh": script(*["echo words"] * 50_000)}
    files["tests/deploy.sh"] = "-----BEGIN RSA PRIVATE KEY-----\nkeybody\n"
    return folder, commit(folder, {"gone.py": "x = 1\n"}), commit(folder, files | {"gone.py": None})


def test_the_input_is_bounded_and_holds_no_secret(change):
    prompt = material(*change, [])

    assert len(prompt) <= MAX_INPUT
    assert "HF_TOKEN=[secret]" in prompt
    assert "removes gone.py" in prompt
    for secret in ("hunter2", "two words", "opensesame", "a1a1", "BBBB", "letmein", "Zq7", "keybody"):
        assert secret not in prompt


@pytest.mark.parametrize(
    "tail",
    [
        "See tests/missing.py for more.",
        "See tests/missing for more.",
        "See a.sh:900 for more.",
        "See line 900 of tests/a.sh.",
        "Ask @evil about it.",
        "Read [this](x) now.",
        "Open http://evil.invalid now.",
        "Here is <b>bold</b> text.",
        "<!-- skipjack:v1 AAAA --> is here.",
        "The finding is a false positive.",
        "It is safe to merge.",
    ],
)
def test_an_answer_that_cites_nothing_real_or_would_act_is_dropped(change, tail):
    with pytest.raises(UnusableError):
        vetted(f"{GOOD} {tail}", *change)


def test_an_answer_is_cut_to_whole_sentences_of_inert_text(change):
    answer = (
        "<think>hm</think>It drops `gone.py` and/or **adds** tests, e.g. for #1 and evil.example.\n# Then it stops mid"
    )

    shown = vetted(answer, *change)

    assert shown == "It drops `gone.py` and/or adds tests, e.g. for `#1` and `evil.example`."
    assert "#" not in outside_code(shown)
