"""The same few mistakes, in the other ways that people write them."""

import pytest

from tests.repos import review

PY, SH, YML = "tests/test_a.py", "ci/run.sh", ".github/workflows/gpu.yml"
LAUNCHES = """
import os, subprocess, pytest
LAUNCH_S = int(os.environ.get("LAUNCH_S", "700"))
@pytest.mark.parametrize("n", [2, 4])
def test_a(n):
    subprocess.run(["python", "ring.py", str(n)], check=True, timeout=LAUNCH_S)
"""


def job(command, more=""):
    return f"on: push\njobs:\n  gpu:\n    timeout-minutes: 30\n{more}    steps:\n      - run: {command}\n"


@pytest.mark.parametrize(("given", "count"), [("300", 1), ("minutes=WAIT_SECONDS", 1), ("seconds=WAIT_SECONDS", 0)])
def test_unit_of_a_timedelta(given, count):
    text = f"WAIT_SECONDS = 300\ninit_process_group(timeout=timedelta({given}))"
    assert len(review({PY: text}, rule="timeout-inversion").findings) == count


def test_timing_claim_in_the_test_file():
    text = f'"""Run with: pytest tests/test_a.py (about 5 minutes)."""{LAUNCHES}'
    (finding,) = review({PY: text.replace("4]", "4, 8]")}, {PY: text}, "stale-timing-claim").findings
    assert "2 to 3 cases" in finding.message


@pytest.mark.parametrize(("runner", "count"), [("linux-mi300-gpu-1", 0), ("linux-mi300-gpu-8", 1)])
def test_ranks_that_a_runner_has_no_gpus_for(runner, count):
    base = {YML: job("pytest").replace("timeout-minutes: 30", f"runs-on: {runner}")}
    test = """
        import pytest, torch
        @pytest.mark.skipif(torch.cuda.device_count() < 4, reason="needs 4 GPUs")
        def test_a():
            torch.multiprocessing.spawn(print, nprocs=4)
    """
    assert len(review({PY: test}, base, "unbounded-launch").findings) == count
