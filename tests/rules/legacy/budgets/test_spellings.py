"""The same few mistakes, in the other ways that people write them."""

from tests.repos import review

PY, SH, YML = "tests/test_a.py", "ci/run.sh", ".github/workflows/gpu.yml"
LAUNCHES = """
import os, subprocess, pytest
LAUNCH_S = int(os.environ.get("LAUNCH_S", "700"))
@pytest.mark.parametrize("n", [2, 4])
def test_a(n):
    subprocess.run(["python", "ring.py", str(n)], check=True, timeout=LAUNCH_S)
"""


def test_timing_claim_in_the_test_file():
    text = f'"""Run with: pytest tests/test_a.py (about 5 minutes)."""{LAUNCHES}'
    (finding,) = review({PY: text.replace("4]", "4, 8]")}, {PY: text}, "stale-timing-claim").findings
    assert "2 to 3 cases" in finding.message
