from textwrap import dedent, indent

import pytest

from rules.checks.verdicts.lost_exit_status import RULE
from rules.core.finding import Defect
from rules.facts.view import View
from tests.lanes import job
from tests.repos import project_of, review

RANKS = '["torchrun", "--nproc-per-node=2", "worker.py"]'
HEAD = "import multiprocessing as mp, os, subprocess, sys, pytest, unittest\n"
WORKFLOW = {".github/workflows/ci.yml": "on: push\njobs:\n  gpu:\n    steps:\n      - run: python tests/test_a.py\n"}


def defects(files):
    with project_of(files) as project:
        return [found for found in RULE.check(View(project)) if isinstance(found, Defect) and not found.rests_on]


def in_test(body):
    worker = "def work(rank):\n    assert rank < 2\n"
    return {"tests/test_a.py": f"{HEAD}def test_it():\n{indent(dedent(body), '    ')}\n{worker}"}


WORKERS = "ps = [mp.Process(target=work, args=(r,)) for r in range(2)]\n"
WORKERS += "for p in ps:\n    p.start()\nfor p in ps:\n    p.join()\n"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (f"subprocess.run({RANKS})", 1),
        ('os.system("./build/ring")', 1),
        (f"subprocess.Popen({RANKS}).wait()", 1),
        (f'done = subprocess.run({RANKS})\nif done.returncode:\n    print("failed")', 1),
        (f'done = subprocess.run({RANKS}, capture_output=True)\nassert "PASSED" in str(done)', 1),
        (f"try:\n    subprocess.check_call({RANKS})\nexcept subprocess.CalledProcessError as e:\n    print(e)", 1),
        (f"for n in (1, 2):\n    rc = subprocess.call({RANKS} + [str(n)])\nassert rc == 0", 1),
        (f'cmd = {RANKS}\nif has_mpi():\n    cmd = ["mpirun", "worker"]\nsubprocess.run(cmd)\nprint(log())', 1),
        (WORKERS, 1),
        (f"{WORKERS}assert all(p.exitcode == 0 for p in ps)", 0),
        (f"subprocess.run({RANKS}, check=True)", 0),
        (f"rcs = []\nfor n in (1, 2):\n    rcs.append(subprocess.call({RANKS}))\nassert not any(rcs)", 0),
        (f'done = subprocess.run({RANKS}, capture_output=True)\nassert "ValueError" in done.stderr', 0),
        (f"judge(subprocess.run({RANKS}))", 0),
        ('subprocess.run(["pkill", "worker"])\nsubprocess.run(["nvidia-smi"])', 0),
        (f"server = subprocess.Popen({RANKS})\nask()\nserver.terminate()\nserver.wait()", 0),
    ],
)
def test_a_launch_in_a_test(body, count):
    assert len({found.place for found in defects(in_test(body))}) == count


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ('pytest.main(["tests"])', 1),
        ("unittest.TextTestRunner().run(suite)", 1),
        ("unittest.main(exit=False)", 1),
        ('sys.exit(os.system("pytest tests"))', 1),
        ('def main():\n    return subprocess.call(["ctest"])\nmain()', 1),
        ('def main():\n    return subprocess.call(["ctest"])\nsys.exit(main())', 0),
        ('raise SystemExit(pytest.main(["tests"]))', 0),
        ("result = unittest.TextTestRunner().run(suite)\nsys.exit(not result.wasSuccessful())", 0),
        (
            'bad = []\ndef go(t):\n    if subprocess.call(["pytest", t]):\n        bad.append(t)\n'
            'go("a")\nsys.exit(len(bad))',
            0,
        ),
    ],
)
def test_a_runner_script(body, count):
    assert len(defects({"ci/run_tests.py": f"{HEAD}{body}\n"})) == count


def test_a_main_block_matters_only_where_ci_runs_the_file():
    files = {"tests/test_a.py": 'import pytest\nif __name__ == "__main__":\n    pytest.main([__file__])\n'}
    assert defects(files) == []
    (found,) = defects(files | WORKFLOW)
    assert found.fix[0].text == "    raise SystemExit(pytest.main([__file__]))\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(cmd)", "(cmd, check=True)"),
        ("(cmd, check=False)", "(cmd, check=True)"),
        ("(\n    cmd,\n    env=e,\n)", "(\n    cmd,\n    env=e,\n    check=True,\n)"),
        ("(\n    cmd,  # ranks\n)", "(\n    cmd, check=True,  # ranks\n)"),
    ],
)
def test_the_fix_passes_check(before, after):
    old, new = (in_test(f"cmd = {RANKS}\nsubprocess.run{call}") for call in (before, after))
    ((edit,),) = (found.fix for found in defects(old))
    lines = old[edit.path].splitlines(keepends=True)
    assert "".join([*lines[: edit.line - 1], edit.text, *lines[edit.end_line :]]) == new[edit.path]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ('def wait():\n    pytest.exit("Test hung", returncode=0)', 1),
        ("def wait():\n    try:\n        job.get(9)\n    except mp.TimeoutError:\n        os._exit(0)", 1),
        ("def pytest_sessionfinish(session, exitstatus):\n    session.exitstatus = 0", 1),
        ("def pytest_sessionfinish(session, exitstatus):\n    if exitstatus == 5:\n        session.exitstatus = 0", 0),
        ('def listing():\n    pytest.exit("Listed the cases", returncode=0)', 0),
    ],
)
def test_a_harness_that_exits_zero(text, count):
    assert len(defects({"tests/conftest.py": f"{HEAD}{text}\n"})) == count


@pytest.mark.parametrize(("pipe", "count"), [("| tee log", 1), ("| grep PASS", 0), ("> log", 0)])
def test_a_pipe_in_a_shell_command(pipe, count):
    assert len(defects(in_test(f'subprocess.run("torchrun worker.py {pipe}", shell=True, check=True)'))) == count


DRIVER = """
    import subprocess, sys

    def passes(*command):
        return subprocess.run(command).returncode == 0

    def main():
        plain = [passes(f"build/{name}_tests") for name in ("ring", "tree")]
        checked = [passes("memcheck", "--", "build/ring_tests"), passes("pytest", "tests")]
        print(plain, checked)
        return 0 if all(COUNTED) else 1

    sys.exit(main())
"""


@pytest.mark.parametrize(("counted", "lines"), [("plain", [8]), ("checked", [7]), ("plain + checked", [])])
def test_a_driver_that_leaves_results_out_of_its_status(counted, lines):
    lane = {path: text.replace("tests/test_a.py", "ci/drive.py") for path, text in WORKFLOW.items()}
    found = defects(lane | {"ci/drive.py": DRIVER.replace("COUNTED", counted)})
    assert sorted({each.place.line for each in found}) == lines


@pytest.mark.parametrize(("check", "count"), [("", 1), (", check=True", 0)])
def test_the_ranks_that_a_lane_s_test_driver_starts_through_a_script(check, count):
    base = job("python tests/test_flavours.py") | {"train.sh": "#!/bin/bash\ntorchrun --nproc-per-node 4 train.py\n"}
    driver = f'import subprocess\nfor flag in ("--a", "--b"):\n    subprocess.run(["./train.sh", flag]{check})\n'
    assert len(review({"tests/test_flavours.py": driver}, base, "lost-exit-status").findings) == count


JUDGE = """
import pathlib, sys
from xml.etree import ElementTree

report = pathlib.Path(sys.argv[1])
if not report.exists():
    {}
sys.exit(int(ElementTree.parse(report).getroot()[0].get("failures")))
"""


@pytest.mark.parametrize(
    ("missing", "count"),
    [("sys.exit(0)", 1), ("raise SystemExit", 1), ("sys.exit('no report')", 0), ("print('odd')", 0)],
)
def test_a_judge_that_does_without_the_report(missing, count):
    files = job("pytest tests --junitxml=out/gpu.xml || true", "python ci/judge.py out/gpu.xml")
    findings = review(files, job("pytest tests") | {"ci/judge.py": JUDGE.format(missing)}, "lost-exit-status").findings
    assert ["`ci/judge.py:5` passes where there is none" in finding.message for finding in findings] == [True] * count


@pytest.mark.parametrize(("use", "count"), [("(tmp_path / 'run.log').write_text(done.stdout)", 0), ("print(done)", 1)])
def test_a_fixture_may_keep_a_runs_output_for_its_tests(use, count):
    text = (
        "import subprocess, pytest\n@pytest.fixture\ndef logs(tmp_path):\n"
        f"    done = subprocess.run(['./ring_test'], capture_output=True, text=True)\n    {use}\n    return tmp_path\n"
        "def test_a(logs):\n    assert summary_of(logs)\n"
    )
    assert len(review({"tests/test_a.py": text}, None, "lost-exit-status").findings) == count
