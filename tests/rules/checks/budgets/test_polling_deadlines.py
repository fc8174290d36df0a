from textwrap import dedent

import pytest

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
