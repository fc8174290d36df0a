from textwrap import dedent

import pytest

from tests.lanes import job
from tests.repos import review, review_since, states

TEST = """
import time
import pytest
from cluster import ready

{}

@pytest.mark.timeout(100)
def test_starts():
    wait(45)
    wait(30)
    wait({})
"""
LOOPS = {
    "elapsed": """
        def wait(limit):
            began = time.time()
            while time.time() - began < limit:
                if ready():
                    return
                time.sleep(1)
            raise TimeoutError
    """,
    "inside": """
        def wait(limit):
            end = limit + time.perf_counter()
            while not ready():
                if time.perf_counter() >= end:
                    pytest.fail("never ready")
                time.sleep(0.1)
    """,
    "remaining": """
        def wait(limit):
            end = time.monotonic() + limit
            while not ready():
                left = end - time.monotonic()
                assert left > 0
                time.sleep(min(left, 1))
    """,
    "until no error": """
        def wait(limit):
            end = time.monotonic() + limit
            while time.monotonic() < end:
                try:
                    return ready()
                except OSError:
                    time.sleep(1)
    """,
    "with progress": """
        def wait(limit):
            began = said = time.time()
            while not ready():
                if time.time() - said > 5:
                    print("waiting")
                if time.time() > began + limit:
                    break
                time.sleep(1)
    """,
}


def files(loop, last):
    return {"tests/test_start.py": TEST.format(dedent(loop), last)}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_each_deadline_is_a_cap(loop):
    (finding,) = review(files(loop, 40), files(loop, 10), "wall-clock-overrun").findings
    assert "= 115 s" in finding.evidence
    assert not review(files(loop, 20), files(loop, 10), "wall-clock-overrun").findings


def test_a_clock_that_ends_nothing_is_no_cap():
    loop = LOOPS["with progress"].replace("break", "print('slow')")
    assert not review(files(loop, 400), files(loop, 10), "wall-clock-overrun").findings


def test_a_deadline_that_becomes_unknown_is_no_fix():
    opened, pushed, base = (files(LOOPS["elapsed"], last) for last in (40, "ready.patience", 10))
    assert states(review_since(opened, pushed, base)) == ["unknown"]


SHELL_LOOPS = {
    "SECONDS": 'end=$((SECONDS + $1))\nwhile [ "$SECONDS" -lt "$end" ]; do\n probe && return\n sleep 5\ndone',
    "date": "local began=$(date +%s)\nuntil probe; do\n now=$(date +%s)\n if (( now - began > $1 )); then\n"
    "  return 1\n fi\n sleep 1\ndone",
    "elapsed": "began=$SECONDS\nlimit=$1\nwhile ! probe; do\n spent=$(( SECONDS - began ))\n"
    " if [[ $spent -ge $limit ]]; then exit 1; fi\ndone",
}


def script(loop, last):
    return {"ci/run.sh": f"await() {{\n{loop}\n}}\nawait 600\ntimeout 600 pytest tests\nawait {last}\n"}


@pytest.mark.parametrize("loop", SHELL_LOOPS.values(), ids=SHELL_LOOPS)
def test_a_shell_s_deadline_is_a_cap(loop):
    base = job("bash ci/run.sh") | script(loop, 100)
    (finding,) = review(script(loop, 900), base, "wall-clock-overrun").findings
    assert "= 2100 s" in finding.evidence
    assert not review(script(loop, 200), base, "wall-clock-overrun").findings


def test_a_counter_is_no_clock():
    loop = SHELL_LOOPS["SECONDS"].replace("SECONDS", "DONE")
    assert not review(script(loop, 900), job("bash ci/run.sh") | script(loop, 100), "wall-clock-overrun").findings
