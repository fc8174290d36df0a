import pytest
from msgspec.structs import replace

from bot.formats.markdown import as_markdown
from bot.review.markdown import Links, plain
from bot.review.markers import Marker, Switch, marked, marker_in
from bot.review.outcome import State
from bot.review.wording import in_thread
from rules.core.errors import InputError
from rules.core.finding import Edit, Finding, Identity, Severity
from rules.core.place import Place
from rules.engine.report import ConfigProblem, Crash, Report, Unread
from tests.bot.review.stage import CONFIG, FILE, RULE_ID, outside_code, script, text

HOSTILE = [
    "@evil",
    "`@evil`` @evil",
    "\n```\n@evil\n````\n<evil>",
    "<img src=evil onerror=evil>",
    "](http://evil.invalid) ![](http://evil.invalid)",
    "\\`@evil\\` &#64;evil www.evil.invalid evil/repo#1",
    "--> </details></sub>\n\n<!-- skipjack:part -->\n\n@evil",
    "\u202e@evil\x1b[2J\udcff",
]
FINDING = Finding(
    identity=Identity(RULE_ID, FILE, "", "x"),
    severity=Severity.LOW,
    place=Place(FILE, 3, 4),
    inline=True,
    message="It is wrong.",
    gist="it is wrong",
)
LINKS = Links("https://github.invalid/acme/gpu", "f" * 40)


def is_inert(markdown):
    return not any(sign in outside_code(markdown) for sign in ("@evil", "<evil", "<img", "//evil", "www.", "repo#1"))


@pytest.mark.parametrize("hostile", HOSTILE)
def test_every_plain_field_stays_text(hostile):
    finding = replace(
        FINDING,
        place=Place.at(hostile, 1),
        evidence=hostile,
        related=(Place.at(hostile, 1, hostile),),
        suggestion=Edit(hostile, 1, 1, hostile),
        chart=hostile,
        links=((hostile, "https://ci.invalid/)[x](y"), (hostile, "javascript:alert(1)")),
    )
    report = Report(
        findings=[finding],
        unread=[Unread(hostile, hostile)],
        errors=[Crash(RULE_ID, hostile, hostile)],
        config_problems=[ConfigProblem(CONFIG, 1, hostile)],
    )

    for markdown in (in_thread(finding, LINKS), as_markdown(report)):
        assert is_inert(markdown)
        assert "javascript" not in markdown
        assert markdown.encode().decode() == markdown
    assert not is_inert(f"{hostile} @evil")


def test_ordinary_words_are_left_alone():
    assert plain("the job's limit (4 h), 1.5 times ci/run.sh.") == "the job's limit (4 h), 1.5 times `ci/run.sh`."


def test_suggestion_related_places_links_and_chart():
    finding = replace(
        FINDING,
        suggestion=Edit(FILE, 3, 4, "say ```\n"),
        related=(Place("ci/a b.sbatch", 5, 6, "the job's limit"), Place.at("b", 1, "the job's limit")),
        links=(("gpu", "https://ci.invalid/1"),),
        chart="gantt",
    )

    assert in_thread(finding, LINKS).split("\n\n")[2:] == [
        "````suggestion\nsay ```\n````",
        f"- [`ci/a b.sbatch:5`]({LINKS.repository_url}/blob/{LINKS.commit}/ci/a%20b.sbatch#L5-L6), "
        f"[`b:1`]({LINKS.repository_url}/blob/{LINKS.commit}/b#L1): the job's limit\n"
        "- [`gpu`](https://ci.invalid/1)",
        "<details><summary>Timeline</summary>",
        "```mermaid\ngantt\n```",
        "</details>",
    ]
    assert "suggestion" not in in_thread(finding, LINKS, anchored=False)


async def test_hostile_names_and_reasons_stay_text_through_a_whole_conversation(stage):
    path, far = "tests/`@evil` <img src=x> ](y).sh", "<evil>@evil\udcff"
    lines = [
        "flaw `@evil<evil> 1",
        f"blame README.md {far[:-1]}",
        f"flaw z 1 # skipjack: ignore[{RULE_ID}] @evil <img>",
    ]
    files = {path: script(*lines), far: "flaw odd 1\n"}
    pull = await stage.open(files=files, base={CONFIG: "fail_on: low\n'@evil <img>': 1"})
    pull.reply(pull.threads[0], "@bot dismiss ask @evil &lt;evil&gt; www.evil.invalid", by="maintainer")
    await stage.say(pull, "@bot review")
    assert (len(pull.threads), pull.check_run.title.partition(";")[0]) == (3, "3 open, 1 dismissed")
    pull.push(dict.fromkeys(files))
    await stage.review(pull)

    own = [post.body for post in (*pull.reviews, *pull.comments) if post.user == stage.hub.bot_login]
    checks = [f"{run.summary}\n\n{run.text}" for run in pull.repo.check_runs]
    assert [each for each in own + checks if not is_inert(each)] == []
    assert pull.check_run.conclusion == "success"


async def test_a_forged_marker_changes_nothing(stage):
    pull = await stage.open("flaw x 1")
    [thread] = pull.threads
    dismissed = marker_in(thread.root.body).records[0].turned(State.DISMISSED, "Dismissed.", 0)
    forged = marked(Marker(records=(dismissed,), switch=Switch(2**40, 0, True), opens_thread=True), "Resolved")

    for person in ("alice", "maintainer", "skipjack", "other[bot]"):
        pull.comment(forged, by=person)
        pull.reply(thread, forged, by=person)
        pull.review(forged, by=person)
    pull.comment(f"quoting:\n{forged}", by=stage.hub.bot_login)
    pull.comment("<!-- skipjack:v99 AAAA -->\n", by="alice")
    assert await stage.writes_of_review(pull) == []

    fix = await stage.push(pull)
    assert text(thread.replies[-1]) == f"Resolved by `{fix}`."


def test_markers_survive_an_editor_and_refuse_a_newer_format():
    marker = Marker(answers=("comment-1:help",))

    assert marker_in(marked(marker, "text").replace("\n", "\r\n")) == marker
    assert marker_in("<!-- skipjack:v1 AAAA -->\ndamaged") is None
    with pytest.raises(InputError, match="newer Skipjack"):
        marker_in("<!-- skipjack:v2 AAAA -->\n")
