import json

import pytest

from bot.cli.main import main
from tests.repos import commit

FILES = {
    ".github/workflows/gpu.yml": """
        on: pull_request
        jobs:
          unit:
            runs-on: gpu
            timeout-minutes: 30
            steps:
              - run: bash ci/run.sh
        """,
    "ci/run.sh": 'timeout 10m pytest --timeout 60 -m "not slow" tests\n',
    "tests/test_ops.py": """
        import pytest, torch

        @pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two cards")
        @pytest.mark.parametrize("rows", [8, 1000, pytest.param(100_000, marks=pytest.mark.slow)])
        def test_sum(rows):
            x = torch.ones(rows, 10_000, device="cuda")
            assert x[0, 0] == 1

        class TestRing:
            @pytest.mark.slow
            def test_large(self):
                assert 1

        class AdamTest:
            def test_step(self):
                assert 1
        """,
}


@pytest.fixture
def why(tmp_path, capsys):
    commit(tmp_path, FILES)

    def ask(*words):
        status = main(["why", "--repo", str(tmp_path), *words])
        printed = capsys.readouterr()
        return status, printed.out or printed.err

    return ask


def test_shows_chain_cases_skips_limits_and_memory(why):
    status, text = why("test_sum")
    assert status == 0
    for part in ("cases: 3", "needs two cards", "runs in `unit` on pull_request, 2 cases", "ci/run.sh:1", "4.0 GB"):
        assert part in text
    assert [line.split()[1] for line in text.splitlines() if "limit:" in line] == ["30", "10", "1"]


@pytest.mark.parametrize("name", ["TestRing", "TestRing.test_large", "test_ops.py::TestRing::test_large[x]"])
def test_says_what_keeps_a_test_out(why, name):
    (test,) = json.loads(why(name, "--format", "json")[1])["tests"]
    assert (test["id"], test["selected"]) == ("tests/test_ops.py::TestRing::test_large", False)
    assert test["lanes"][0]["reason"] == {"text": '`-m "not slow"` leaves it out', "path": "ci/run.sh", "line": 1}


def test_file_gives_each_test_and_what_is_not_collected(why):
    account = json.loads(why("tests/test_ops.py", "--format", "json")[1])
    assert (len(account["tests"]), [each["name"] for each in account["uncollected"]]) == (2, ["AdamTest"])
    assert "Rename the class" in why("test_step")[1]


@pytest.mark.parametrize("name", ["test_nothing", "tests/test_gone.py", "", "::", "tests/test_ops.py::test_nothing"])
def test_unknown_test_is_one_clear_line(why, name):
    status, text = why(name)
    assert (status, text.count("\n")) == (2, 1)


def test_a_jenkins_step_from_a_library_is_not_claimed_to_be_known(why, tmp_path):
    commit(tmp_path, {"Jenkinsfile": "node {\n  sh 'pytest tests -k sum'\n  gpuSuite()\n}\n"})
    (test,) = json.loads(why("test_large", "--format", "json")[1])["tests"]
    assert (test["selected"], test["lanes"][0]["reason"]["line"]) == (None, 3)
