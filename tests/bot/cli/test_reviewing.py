import json
import subprocess
import sys

import pytest

from bot.cli.main import main
from rules.api import all_rules, family_of, rule_named
from tests.repos import commit, git, write

RETURNS = """\
import pytest
import torch


def test_copy():
    if not torch.cuda.is_available():
        return
    assert torch.ones(1, device="cuda").item() == 1
"""
TEST = "tests/test_copy.py"


@pytest.fixture
def skipjack(tmp_path, capsys):
    commit(tmp_path, {"README.md": "A project.\n"})
    git(tmp_path, "checkout", "-q", "-b", "topic")

    def run(command, *words):
        status = main([command, "--repo", str(tmp_path), *words])
        return status, *capsys.readouterr()

    return run


def test_check_reviews_the_working_tree_against_the_default_branch(skipjack, tmp_path):
    assert skipjack("check") == (0, "No findings.\n", "")
    write(tmp_path, {TEST: RETURNS})
    status, out, _ = skipjack("check")
    assert status == 1
    assert f"{TEST}:7: medium skip-as-pass" in out
    assert '+        pytest.skip("needs torch.cuda.is_available()")' in out
    assert skipjack("check", "--fail-on", "high")[0] == 0


def test_json_has_the_fields_of_the_contract(skipjack, tmp_path):
    commit(tmp_path, {TEST: RETURNS})
    report = json.loads(skipjack("check", "--base", "main", "--head", "topic", "--format", "json")[1])
    [finding] = report["findings"]
    assert (report["unread"], report["errors"]) == ([], [])
    assert set(finding) >= {
        "rule",
        "severity",
        "fingerprint",
        "path",
        "line",
        "end_line",
        "inline",
        "message",
        "evidence",
        "related",
    }
    assert (finding["suggestion"]["line"], finding["suggestion"]["end_line"]) == (finding["line"], finding["end_line"])


def test_an_incomplete_review_is_not_clean(skipjack, tmp_path):
    write(tmp_path, {TEST: "def test_broken(:\n"})
    status, out, _ = skipjack("check")
    assert status == 3
    assert f"not read: {TEST}: not valid Python at line 1" in out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["check", "--base", "nowhere"], "unknown revision 'nowhere'"),
        (["check", "--head=--all"], "unknown revision '--all'"),
        (["check", "--format", "xml"], "invalid choice"),
        (["check", "--fix", "--head", "HEAD"], "goes without --head"),
        (["scan", "--only", "silent-skips"], "did you mean 'silent-skip'?"),
        (["scan", "nowhere"], "no file or folder 'nowhere'"),
        (["replay", "--last", "0"], "not a whole number"),
    ],
)
def test_bad_input_gets_one_line(skipjack, words, said):
    status, out, err = skipjack(*words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert said in err


def test_a_folder_that_is_no_repository(tmp_path, capsys):
    assert main(["check", "--repo", str(tmp_path)]) == 2
    assert capsys.readouterr().err == f"skipjack: {tmp_path} is not a git repository\n"


def test_a_change_cannot_switch_off_its_own_review(skipjack, tmp_path):
    commit(tmp_path, {TEST: RETURNS, ".github/skipjack.yml": "rules: {skip-as-pass: off}\n"})
    assert skipjack("check")[0] == 1
    assert skipjack("scan")[0] == 0


def test_fix_keeps_line_ends_and_changes_nothing_the_second_time(skipjack, tmp_path):
    write(tmp_path, {TEST: RETURNS.replace("import pytest\n", "").replace("\n", "\r\n").encode()})
    assert skipjack("check", "--fix") == (0, "No findings.\n", f"fixed skip-as-pass at {TEST}:1\n")
    fixed = RETURNS.replace("return", 'pytest.skip("needs torch.cuda.is_available()")').replace("\n", "\r\n").encode()
    assert (tmp_path / TEST).read_bytes() == fixed
    assert skipjack("check", "--fix") == (0, "No findings.\n", "")


def test_scan_reports_only_in_the_paths_given(skipjack, tmp_path):
    commit(tmp_path, {TEST: RETURNS, "tests/other/test_more.py": RETURNS})
    report = json.loads(skipjack("scan", "--format", "json", "tests/other/")[1])
    assert [finding["path"] for finding in report["findings"]] == ["tests/other/test_more.py"]


def test_escape_codes_in_reviewed_code_do_not_reach_the_terminal(skipjack, tmp_path):
    write(tmp_path, {"tests/test_\x1b[2J.py": RETURNS.replace("return", "return  # \x1b[2J [bold]")})
    out = skipjack("check")[1]
    assert "[bold]" in out
    assert "\x1b" not in out


def test_replay_goes_through_merges_and_squashed_commits(skipjack, tmp_path):
    commit(tmp_path, {TEST: RETURNS}, "Add a test")
    git(tmp_path, "checkout", "-q", "main")
    commit(tmp_path, {}, "")
    commit(tmp_path, {"README.md": "More.\n"}, "Say more")
    git(tmp_path, "merge", "-q", "-m", "Merge the test", "topic")
    replayed = json.loads(skipjack("replay", "--last", "9", "--format", "json")[1])
    assert [(change["title"], len(change["findings"])) for change in replayed["changes"]] == [
        ("Merge the test", 1),
        ("Say more", 0),
        ("", 0),
    ]
    assert replayed["totals"]["by_rule"] == {"skip-as-pass": 1}
    assert "Replayed 1 change, 1 of them to tests" in skipjack("replay", "--tests-only")[1]


def test_check_imports_none_of_the_servers_libraries(skipjack, tmp_path):
    write(tmp_path, {TEST: RETURNS})
    program = "import sys; from bot.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    argv = [sys.executable, "-c", program, "check", "--repo", tmp_path, "--format", "markdown"]
    loaded = set(subprocess.run(argv, check=True, capture_output=True, text=True).stdout.split())
    assert "skip-as-pass" in " ".join(loaded)
    assert not loaded & {"aiohttp", "gidgethub", "dbos", "sqlalchemy", "openai", "jinja2", "structlog"}


def test_since_says_what_became_of_an_earlier_heads_findings(skipjack, tmp_path):
    opened = commit(tmp_path, {TEST: RETURNS})
    [finding] = json.loads(skipjack("check", "--format", "json")[1])["findings"]

    write(tmp_path, {TEST: "import farm\n" + RETURNS.replace("torch.cuda.is_available()", "farm.is_ready()")})
    status, out, _ = skipjack("check", "--since", opened, "--format", "json")
    report = json.loads(out)
    assert report["earlier"] == [{"fingerprint": finding["fingerprint"], "rule": "skip-as-pass", "state": "unknown"}]
    assert report["gaps"] == [{"path": TEST, "line": 7, "reason": "what `farm.is_ready` does is not known"}]
    assert status == 0
    assert f"Not checked: {TEST}:7: what `farm.is_ready`" in skipjack("check", "--since", opened)[1]

    write(tmp_path, {TEST: RETURNS.replace("return", 'pytest.skip("needs a GPU")')})
    assert f"skip-as-pass at {TEST}:7: resolved" in skipjack("check", "--since", opened)[1]
    assert skipjack("check", "--since", "nowhere")[0] == 2


def test_a_scan_in_shares_finds_what_one_process_does(skipjack, tmp_path, monkeypatch):
    flagged = [rule_named(name).flagged for name in ("exit-code-only", "wall-clock-overrun", "unsynced-timing")]
    commit(tmp_path, {TEST: RETURNS} | {path: text for one in flagged for path, text in (one.base | one.files).items()})
    whole = skipjack("scan", "--format", "json")
    monkeypatch.setattr("rules.engine.scanning._FEW_FILES", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    status, out, err = skipjack("scan", "--format", "json")
    assert (status, out) == whole[:2]
    assert len({family_of(finding["rule"]) for finding in json.loads(out)["findings"]}) > 2
    assert f"{len(all_rules())}/{len(all_rules())}" in err
