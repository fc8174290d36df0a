"""A command whose analysis hits a cap, or dies, ends as incomplete."""

import json
import os
import signal

import pytest

from bot.cli.main import main
from rules import api
from rules.core import watch
from tests.repos import commit

COMMANDS = {"review": ["check"], "scan": ["scan"], "why": ["why", "test_a"], "budget": ["budget"]}
ENDS = {
    "over the time limit of 0.05 s": signal.pause,
    "over the memory limit of 4000 MB": lambda: bytearray(5 << 30),
    "the analysis process died: Killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


@pytest.mark.parametrize("cause", ENDS)
@pytest.mark.parametrize("question", COMMANDS)
def test_it_names_the_cause_and_exits_with_3(question, cause, tmp_path, capsys, monkeypatch):
    commit(tmp_path, {"README.md": "A project.\n"})
    monkeypatch.setenv("SKIPJACK_ANALYSIS_SECONDS", "0.05" if "time" in cause else "60")
    monkeypatch.setenv("SKIPJACK_ANALYSIS_MEMORY_MB", "4000")
    monkeypatch.setattr(api, question, lambda *_, **__: watch.before_reading("ci/run.sh") or ENDS[cause]())

    for form in ("text", "json"):
        status = main([*COMMANDS[question], "--repo", str(tmp_path), "--format", form])
        out, err = capsys.readouterr()
        assert (status, cause in out, cause in err, "No findings" in out) == (3, True, True, False)
    assert cause in json.loads(out)["unread"][0]["reason"]


@pytest.mark.parametrize("value", ["soon", "0", "inf"])
def test_a_cap_that_is_no_number_is_refused(value, tmp_path, capsys, monkeypatch):
    commit(tmp_path, {"README.md": "A project.\n"})
    monkeypatch.setenv("SKIPJACK_ANALYSIS_SECONDS", value)
    assert main(["check", "--repo", str(tmp_path)]) == 2
    assert "SKIPJACK_ANALYSIS_SECONDS must be a number" in capsys.readouterr().err


def test_one_change_that_dies_costs_a_replay_no_other(tmp_path, capsys, monkeypatch):
    commits = [commit(tmp_path, {"README.md": f"Edition {number}.\n"}) for number in range(4)]
    review = api.review

    def dying(repo, base, head, *rest, **named):
        return os._exit(9) if head == commits[2] else review(repo, base, head, *rest, **named)

    monkeypatch.setattr(api, "review", dying)
    assert main(["replay", "--repo", str(tmp_path), "--format", "json"]) == 3
    changes = json.loads(capsys.readouterr().out)["changes"]
    assert [(each["commit"], len(each["unread"])) for each in changes] == [
        (commits[3], 0),
        (commits[2], 1),
        (commits[1], 0),
    ]
