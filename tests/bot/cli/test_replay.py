import json

import pytest

from bot.cli.main import main
from bot.cli.progress import shared_counts
from rules.api import rule_named
from rules.engine import hindsight
from tests import repos
from tests.repos import commit

TEST, MOVED = "tests/test_copy.py", "tests/gpu/test_copies.py"
RETURNS = """
import pytest
import torch

def test_copy():
    if not torch.cuda.is_available():
        return
    assert torch.ones(1, device="cuda").item() == 1
"""
SKIPS = RETURNS.replace("return", "pytest.skip('needs a GPU')")


@pytest.fixture
def replay(tmp_path, capsys, monkeypatch):
    def run(*steps, base=None, rule="skip-as-pass", form="json"):
        """Step N is merged on day N."""
        for day, files in enumerate((base or {}, *steps), 1):
            monkeypatch.setitem(repos.GIT_ENV, "GIT_COMMITTER_DATE", f"2024-01-{day:02}T12:00:00Z")
            commit(tmp_path, files, f"step {day - 1}")
        assert main(["replay", "--repo", str(tmp_path), "--only", rule, "--format", form]) in (0, 3)
        out = capsys.readouterr().out
        return json.loads(out)["changes"][-1]["findings"][0]["later"] if form == "json" else out

    return run


def edited(text, number):
    return f"{text}\nLIMIT = {number}\n"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([], ("present", None, False)),
        ([{TEST: None, MOVED: RETURNS}, {"a": ""}], ("present", None, False)),
        ([{TEST: edited(RETURNS, 1)}, {TEST: SKIPS}, {TEST: edited(SKIPS, 1)}], ("resolved", "step 3", False)),
        ([{TEST: None, MOVED: RETURNS}, {"a": ""}, {MOVED: SKIPS}, {"b": ""}], ("resolved", "step 4", False)),
        ([{TEST: None}, {"a": ""}], ("resolved", "step 2", True)),
        ([{TEST: RETURNS.replace("return", "return  # skipjack: ignore[skip-as-pass]")}], ("ignored", "step 2", False)),
        ([{TEST: RETURNS + "def (:"}, {TEST: RETURNS + "def ((:"}], ("unknown", "step 2", False)),
    ],
    ids=["last", "moved", "fixed", "moved and fixed", "deleted", "silenced", "unreadable"],
)
def test_what_became_of_a_finding(replay, steps, expected):
    later = replay({TEST: RETURNS}, *steps)

    assert (later["state"], later["title"], later["deleted"]) == expected


def test_a_fix_in_another_file_is_not_put_down_to_the_next_edit(replay):
    example = rule_named("never-run").flagged
    lane = "on: push\njobs:\n  slow:\n    runs-on: gpu\n    steps:\n      - run: pytest -m slow tests\n"
    edit = {path: f"{text}\n" for path, text in example.files.items()}

    later = replay(
        example.files, {"a": ""}, {".github/workflows/slow.yml": lane}, edit, base=example.base, rule="never-run"
    )

    assert (later["state"], later["title"], later["days"]) == ("resolved", "step 3", 2)


def test_a_long_history_takes_few_analyses_and_reads_plainly(replay, monkeypatch):
    asked, follow = shared_counts(1), hindsight.follow
    monkeypatch.setattr(hindsight, "follow", lambda *given: follow(*given) or asked.__setitem__(0, asked[0] + 1))
    steps = [{TEST: edited(RETURNS if number < 9 else SKIPS, number)} for number in range(16)]

    out = replay(*steps, form="text")

    assert "  Fixed 9 days later, by " in out
    assert "The project later fixed 1 of 1 finding." in " ".join(out.split())
    assert 0 < asked[0] <= 7


def test_notes_stand_apart_and_count_as_a_comment_where_a_check_gets_weaker(replay):
    test = "import torch\n\ndef test_sum(a, b):\n    torch.testing.assert_close(a, b, atol={}, rtol=0)\n"

    out = replay({TEST: test.format(2e-3)}, base={TEST: test.format(1e-3)}, rule="loosened-tolerance", form="text")

    assert out.startswith("Notes, which get no thread\n")
    assert f"{TEST}:4: note loosened-tolerance" in out
    assert "would have commented on 1." in " ".join(out.split())
