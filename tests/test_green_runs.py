"""The collective-suite pull request, run by real pytest, from the command line and through the server."""

import json
import sys

import pytest

from bot.cli.main import main
from tests.demo import STORY, commits_of
from tests.fake_github import FakeGitHub, FakeJob
from tests.repos import commit, write
from tests.rules.checks.runs.support import output_of
from tests.server import RunningServer

(_, BASE), (_, OPENED), *_ = commits_of(STORY)
MACHINES = {
    "no-gpu": {"rocminfo": "exit 1"},
    "two-gpus": {"rocminfo": "echo 'Device Type: GPU'; echo 'Device Type: GPU'", "mpirun": "echo '# wrong values: 0'"},
}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collectives")
    commit(folder, BASE)
    commit(folder, OPENED)
    return folder


@pytest.fixture(scope="module")
def output(tmp_path_factory, checkout):
    """MACHINE.log and MACHINE.xml. Scripts stand in for the GPU tools, so that any host gives the same."""
    folder = tmp_path_factory.mktemp("output")
    for machine, programs in MACHINES.items():
        write(folder / machine, {name: f"#!/bin/sh\n{body}\n" for name, body in programs.items()})
        for name in programs:
            (folder / machine / name).chmod(0o755)
        command = (sys.executable, "-m", "pytest", "-vv", "tests/test_scatter.py", f"--junitxml={folder}/{machine}.xml")
        log = output_of(checkout, *command, RUN_SCATTER="1", PATH=f"{folder / machine}:/usr/bin:/bin")
        (folder / f"{machine}.log").write_bytes(log)
    return folder


@pytest.fixture
def check(checkout, capsys):
    def run(*flags):
        status = main(["check", f"--repo={checkout}", "--base=HEAD~1", "--head=HEAD", "--only=skipped-in-ci", *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(("flag", "suffix"), [("--log", "log"), ("--junit", "xml")])
def test_the_command_line_reports_the_skips_unless_a_second_job_ran_the_tests(check, output, flag, suffix):
    skipping = (flag, f"cpu (os=linux)={output}/no-gpu.{suffix}")
    status, printed, _ = check("--format=json", *skipping)
    (finding,) = json.loads(printed)["findings"]
    assert (status, finding["path"], finding["inline"]) == (1, "tests/test_scatter.py", True)
    assert "`test_size_ladder` and `test_narrow_types` were skipped (`needs two GPUs`)" in finding["message"]

    status, printed, _ = check(*skipping, flag, f"gpu={output}/two-gpus.{suffix}")
    assert status == 0
    assert "test_size_ladder: skipped in cpu (os=linux); ran in gpu" in printed


def test_an_empty_log_and_a_report_given_as_one_are_unread(check, output, tmp_path):
    (tmp_path / "empty").touch()
    status, printed, _ = check("--log", f"cpu={output}/no-gpu.xml", "--log", f"gpu={tmp_path}/empty")
    assert status == 3
    assert "give it with --junit" in printed
    assert "empty: empty" in printed


def test_a_file_that_is_cut_short_is_unread(check, output, tmp_path):
    (tmp_path / "cut.xml").write_bytes((output / "two-gpus.xml").read_bytes()[:400])
    status, printed, _ = check("--log", f"cpu={output}/no-gpu.log", "--junit", f"gpu={tmp_path}/cut.xml")
    assert status == 3
    assert "cut.xml: cut short" in printed


@pytest.mark.parametrize(
    ("value", "said"),
    [("report.xml", "takes JOB=FILE"), ("=report.xml", "takes JOB=FILE"), ("gpu=absent", "cannot read")],
)
def test_a_bad_argument_gets_one_line(check, value, said):
    status, _, error = check("--junit", value)
    assert (status, error.count("\n")) == (2, 1)
    assert said in error


def test_the_server_reports_a_forks_skips_when_its_run_finishes(output):
    def threads_of(pull):
        return [thread for thread in pull.threads if "skipped-in-ci" in thread.root.body]

    skipping, running = ((output / f"{machine}.log").read_bytes() for machine in MACHINES)
    with FakeGitHub() as hub, RunningServer(hub) as server:
        repo = hub.create_repo("acme/collectives", BASE)
        alone, helped = repo.open_pull(OPENED, fork=True), repo.open_pull(OPENED, fork=True)
        server.settle()
        alone.add_run([FakeJob("cpu", skipping)], {"junit": {"report.xml": (output / "no-gpu.xml").read_bytes()}})
        helped.add_run([FakeJob("cpu", skipping), FakeJob("gpu", running)])
        server.settle()
        (thread,) = threads_of(alone)
        assert "were skipped (`needs two GPUs`) in `CI / cpu`" in thread.root.body
        assert threads_of(helped) == []
        assert "Touched tests in CI" in helped.check_run.summary
