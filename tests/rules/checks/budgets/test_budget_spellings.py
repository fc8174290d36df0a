"""The same few mistakes, in the other ways that people write them."""

import pytest

from tests.repos import places, review

PY, SH, YML = "tests/test_a.py", "ci/run.sh", ".github/workflows/gpu.yml"
STALE, OVERRUN = "stale-timeout-math", "wall-clock-overrun"
LAUNCHES = """
import os, subprocess, pytest
LAUNCH_S = int(os.environ.get("LAUNCH_S", "700"))
@pytest.mark.parametrize("n", [2, 4])
def test_a(n):
    subprocess.run(["python", "ring.py", str(n)], check=True, timeout=LAUNCH_S)
"""
UNITTEST = """
import subprocess, unittest
class Ring(unittest.TestCase):
    def test_a(self):
        for n in [2, 4]:
            subprocess.run(["python", "ring.py", str(n)], check=True, timeout=700)
if __name__ == "__main__":
    unittest.main()
"""
CTEST = """
project(x)
foreach(n 2 4)
  add_test(NAME ring_${n} COMMAND ring ${n})
  set_tests_properties(ring_${n} PROPERTIES TIMEOUT 700)
endforeach()
"""


def job(command, more=""):
    return f"on: push\njobs:\n  gpu:\n    timeout-minutes: 30\n{more}    steps:\n      - run: {command}\n"


@pytest.mark.parametrize(
    ("path", "text", "says"),
    [
        (SH, "# Worst case: 3 x 600 s\nfor s in a b c d; do\n  timeout 600 ./$s\ndone", "4 × 600 s"),
        (SH, "# Budget: 4 x 600 s + 300 s = 2100 s.\n\n./all", "2700 s"),
        (SH, "PER_MODEL=1800  # ten minutes\ntimeout $PER_MODEL ./a", "30 min"),
        (SH, "pytest --timeout=1800  # 10 min per test", "30 min"),
        (SH, 'echo "Running with a 10 minute limit"\ntimeout 1800 ./a', "30 min"),
        (SH, "# 10 min each:\n#   gemm - dense\n#   attn - flash\n#   moe - routed\nSUITES=(gemm attn)", "`moe`"),
        (SH, "#!/bin/bash\n#SBATCH --array=0-5\n./a --num-shards 4", "6 tasks"),
        (PY, "def launch(cmd,\n           timeout=1800):  # 10 min\n    ...", "30 min"),
        (PY, "deadline = time.monotonic() + 300  # 2 min", "5 min"),
        (PY, 'TIMEOUTS = {\n    "attn": 1800,  # 20 min\n}', "30 min"),
        (PY, 'def test_a(p):\n    p.join(timeout=180)\n    assert not p.is_alive(), "hung for 60 s"', "3 min"),
        (PY, f"{LAUNCHES}EACH_S = 1200 // 4  # 4 cases", "2 cases"),
        (PY, LAUNCHES.replace("@", "# 700 s for each of 2, 4 and 8.\n@"), "`8`"),
    ],
)
def test_stale_figure(path, text, says):
    (finding,) = review({path: text}, rule=STALE).findings
    assert says in finding.message


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".gitlab-ci.yml", "gpu:\n  timeout: 1h 30m  # 90 min"),
        (PY, "# 6 x 200 s = 1200 s\nLAUNCH_S = 200"),
        (PY, "read_timeout = 20  # 3 x 20 = 60"),
        (PY, "# Far below the\n# job timeout of 2 h.\nEXIT_TIMEOUT = 300"),
    ],
)
def test_figure_that_holds(path, text):
    assert review({path: text}, rule=STALE).findings == []


@pytest.mark.parametrize(
    "files",
    [
        {PY: f"{LAUNCHES}N_CASES = 3\nshare = 1200 / N_CASES\nEACH_S = int(share) - 5"},
        {PY: f"{LAUNCHES}N_CASES = int(os.getenv('N', 3))\ndef f():\n    return 900 // N_CASES\nEACH_S = f()"},
        {SH: "SIZES=(1 2)\ntimeout $((60 * ${NUM_SIZES:-3})) ./a ${SIZES[@]}"},
        {SH: "NUM_MODELS=3\ntimeout $((60 * NUM_MODELS)) ./a ci/models.txt", "ci/models.txt": "# small\na\nb\n"},
    ],
)
def test_stale_count(files):
    (finding,) = review(files, rule=STALE).findings
    assert "is 3, but" in finding.message
    assert "has 2 " in finding.message


def test_shard_total_in_a_script_follows_the_matrix():
    base = {YML: job("bash ci/run.sh", "    strategy:\n      matrix:\n        shard: [1, 2, 3]\n"), SH: "NUM_SHARDS=3"}
    (finding,) = review({YML: base[YML].replace("3]", "3, 4]")}, base, STALE).findings
    assert "4 values" in finding.message


@pytest.mark.parametrize(
    "base",
    [
        {YML: job("bash ci/run.sh"), SH: "CASES=2\nexport LAUNCH_S=$((1400 / CASES))\npytest tests/test_a.py"},
        {YML: job("timeout $((CASES * 750)) pytest tests/test_a.py", "    env:\n      CASES: 2\n")},
    ],
)
def test_stale_count_owns_its_overrun(base):
    report = review({PY: LAUNCHES.replace("4]", "4, 8]")}, {**base, PY: LAUNCHES})
    assert [finding.rule for finding in report.findings] == [STALE]


@pytest.mark.parametrize(
    ("command", "path", "text", "old", "new", "line"),
    [
        ("python -m unittest discover -s tests", PY, UNITTEST, "4]", "4, 8]", 4),
        ("python tests/test_a.py", PY, UNITTEST, "4]", "4, 8]", 4),
        ("pytest", PY, LAUNCHES, "@", "@pytest.mark.flaky(reruns=1)\n@", 3),
        ("ctest --test-dir build", "CMakeLists.txt", CTEST, "2 4", "2 4 8", 2),
        (
            "bash ci/run.sh",
            SH,
            "TRIES=2 n=0\nuntil timeout 700 ./a; do\n ((++n < TRIES)) || exit 1\ndone",
            "=2",
            "=3",
            1,
        ),
    ],
)
def test_overrun(command, path, text, old, new, line):
    report = review({path: text.replace(old, new)}, {YML: job(command), path: text}, OVERRUN)
    assert places(report) == [f"{path}:{line}"]


def test_launches_of_a_script_that_calls_its_tests_count_once():
    text = LAUNCHES.replace('@pytest.mark.parametrize("n", [2, 4])', "") + "test_a(2)\n"
    base = {YML: job("python tests/test_a.py"), PY: text}
    assert review({PY: text.replace("700", "1000")}, base, OVERRUN).findings == []


def test_new_file_adds_a_round_to_a_loop_over_a_glob():
    loop = "for f in tests/test_*.py; do\n  timeout 1000 pytest $f\ndone"
    base = {YML: job("bash ci/run.sh"), SH: loop, PY: "def test_a(): ..."}
    (finding,) = review({"tests/test_b.py": "def test_b(): ..."}, base, OVERRUN).findings
    assert "2000 s" in finding.evidence


def test_overrun_keeps_its_identity_when_the_job_is_renamed():
    base, longer = {YML: job("bash ci/run.sh"), SH: "timeout 900 ./a"}, {SH: "timeout 900 ./a\ntimeout 1000 ./b"}
    (before,) = review(longer, base, OVERRUN).findings
    (after,) = review({**longer, YML: base[YML].replace("gpu:", "unit:")}, base, OVERRUN).findings
    assert before.fingerprint == after.fingerprint
