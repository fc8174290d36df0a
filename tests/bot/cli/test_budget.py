import json

import pytest

from bot.cli.main import main
from tests.lanes import WORKFLOW, workflow
from tests.repos import commit

JOBS = """
gpu:
  timeout-minutes: 20
  strategy: {matrix: {card: [a100, h100]}}
  steps:
    - run: make -j
    - run: for n in 1 2 3; do timeout 500 ./reduce $n; done
    - run: timeout $(./cap) ./gather
"[red]lint":
  steps: [run: ruff check]
"""


@pytest.fixture
def budget(tmp_path, capsys):
    commit(tmp_path, {WORKFLOW: workflow(JOBS)})

    def run(*flags):
        status = main(["budget", "--repo", str(tmp_path), "--rev", "HEAD", *flags])
        return status, *capsys.readouterr()

    return run


def test_draws_caps_against_the_limit(budget):
    status, out, _ = budget()
    assert status == 0
    assert "gpu (a100) and gpu (h100)" in out
    assert f"at least 25 min of caps, 125% of 20 min ({WORKFLOW}:4)" in out
    assert f"{'█' * 32}|{'▒' * 8}" in out
    assert f"a build has no cap at {WORKFLOW}:7" in out
    assert "3 lanes; 1 with no cap left out" in out


def test_names_stay_text(budget):
    assert "[red]lint" in budget("lint")[1]


def test_json(budget):
    (timeline,) = json.loads(budget("--format", "json")[1])["lanes"][0]["timelines"]
    assert (timeline["limit_seconds"], timeline["worst_case_seconds"], timeline["sum"]) == (1200, 1500, "3 × 500 s")
    assert timeline["caps"] == [{"name": "reduce", "path": WORKFLOW, "line": 8, "seconds": 500, "runs": 3, "start": 0}]
    assert timeline["unknown_at"] == [f"{WORKFLOW}:9"]


def test_an_unknown_lane_is_an_error(budget):
    assert budget("nightly") == (2, "", "skipjack: no lane's name or file holds 'nightly'\n")


def test_an_unreadable_file_is_named(budget, tmp_path):
    commit(tmp_path, {".gitlab-ci.yml": "a: [unclosed"})
    status, out, _ = budget()
    assert (status, "not read: .gitlab-ci.yml: not valid YAML" in out) == (3, True)
