"""`skipjack map`, and its page in headless Chromium. The screenshot is left in pytest's temporary folder."""

import json
import sys

import pytest

from bot.cli.main import main
from bot.formats.lane_map import as_html
from rules import api
from tests.repos import commit

MARKUP = "</script><img src=x onerror=alert(1)>"
FILES = {
    ".github/workflows/ci.yml": f"""
        name: CI
        on: pull_request
        jobs:
          gpu:
            name: "{MARKUP}"
            runs-on: [self-hosted, 1-gpu]
            steps:
              - run: pytest tests/unit -m "not slow"
          farm:
            runs-on: self-hosted
            steps:
              - run: pytest tests/farm -k "$PICKED"
        """,
    "tests/unit/test_ring.py": """
        import pytest
        import torch

        @pytest.mark.parametrize("n", [2, 4])
        def test_sum(n):
            assert n

        @pytest.mark.slow
        def test_large():
            assert 1

        @pytest.mark.skip(reason="hangs")
        def test_off():
            assert 1

        @pytest.mark.skipif(torch.cuda.device_count() < 8, reason="needs 8 GPUs")
        def test_wide():
            assert 1
        """,
    "tests/farm/test_farm.py": "def test_far():\n    assert 1\n",
    "tests/old/test_old.py": "def test_twice():\n    assert 1\n\ndef test_twice():\n    assert 2\n",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    commit(made := tmp_path_factory.mktemp("map"), FILES)
    return made


@pytest.fixture
def skipjack(folder, capfd, monkeypatch):
    monkeypatch.setattr("bot.cli.map.CORES", 2)
    return lambda *words: (main(["map", "--repo", str(folder), *words]), *capfd.readouterr())


def test_json_starts_with_what_runs_nowhere(skipjack):
    status, out, err = skipjack("--format", "json")
    found = json.loads(out)
    said = [
        (test["id"].rpartition(":")[2], test["runs"], (test["reason"] or {}).get("text")) for test in found["tests"]
    ]
    assert (status, err, found["unread"]) == (0, "", [])
    assert [(name, runs) for name, runs, _ in said] == [
        *((name, False) for name in ("test_twice", "test_twice", "test_large", "test_off", "test_wide")),
        ("test_far", None),
        ("test_sum", True),
    ]
    assert [why for _, _, why in said[1:4]] == [
        "no lane names its file",
        '`-m "not slow"` leaves it out',
        "it is skipped as `hangs`",
    ]
    assert "device_count() < 8" in said[4][2]
    assert "`$PICKED`; `variables`" in found["tests"][5]["lanes"][0]["reason"]["text"]
    [lane] = found["tests"][6]["lanes"]
    assert (lane["lane"], lane["runs"], lane["cases"], lane["reason"]) == (f"CI / {MARKUP}", True, 2, None)


def test_text_of_one_folder_with_progress_on_a_terminal(skipjack, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    status, out, err = skipjack("tests/unit")
    assert (status, out.splitlines()[0]) == (0, "Run nowhere: 3 tests, 3 cases")
    assert (
        '  `-m "not slow"` leaves it out  (.github/workflows/ci.yml:8)\n    tests/unit/test_ring.py: test_large' in out
    )
    assert out.splitlines()[-1] == "4 Python tests and 1 lane: 3 on no lane, 0 not seen to run, 1 running."
    assert "Test files" in err
    assert "1/1" in err
    assert skipjack("tests/absent")[0] == 2


def test_the_page_can_be_searched_and_filtered(folder, page, tmp_path):
    with api.Repository(folder) as repo:
        found = api.lane_map(repo, repo.commit("HEAD"), api.Options())
    many = [
        api.MappedTest(f"tests/test_many.py::test_{n}", "tests/test_many.py", n, 1, True, None, []) for n in range(300)
    ]
    (file := tmp_path / "map.html").write_text(as_html(api.LaneMap.of([found, api.LaneMap(many)])), "ascii")
    page.goto(file.as_uri())
    page.screenshot(path=tmp_path / "map.png")

    def shown():
        return [text.rpartition(":")[2] for text in page.locator("summary").all_text_contents()]

    assert len(shown()) == 200
    page.get_by_role("button", name="Show more").click()
    assert len(shown()) == 307
    page.get_by_label("Search").fill("RING slow")
    assert (shown(), page.locator("#shown").inner_text()) == (["test_large"], "1 of 307 tests")
    page.get_by_label("Search").fill("")
    page.get_by_label("State").select_option("Not seen to run")
    assert shown() == ["test_far"]
    page.get_by_label("State").select_option("All tests")
    page.get_by_label("Lane").select_option(f"CI / {MARKUP}")
    page.locator("summary").click()
    assert page.locator("li.true").inner_text() == f"Runs on CI / {MARKUP}, 2 cases"
    assert (page.locator("img").count(), page.requested, page.complaints) == (0, [file.as_uri()], [])


def test_a_test_file_that_cannot_be_read_is_named(tmp_path, capsys):
    commit(tmp_path, FILES | {"tests/unit/test_huge.py": "def test_it():\n    assert 1\n" + "# padding\n" * 200_000})
    assert main(["map", "--repo", str(tmp_path), "--format", "json"]) == 3
    assert [each["path"] for each in json.loads(capsys.readouterr().out)["unread"]] == ["tests/unit/test_huge.py"]
