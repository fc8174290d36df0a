"""Figures that only a run of the lane can contradict."""

import pytest

from rules.core.finding import Severity
from rules.engine.catalog import rule_named
from tests.lanes import WORKFLOW
from tests.repos import places, review, review_since, states

RULE = "stale-timeout-math"
SWEEP = """
    import pathlib, subprocess
    CAP = {cap}
    for case in pathlib.Path("ci/cases.txt").read_text().split():
        for attempt in range({attempts}):
            if subprocess.run(["build/check", case], timeout=CAP).returncode == 0:
                break
    """


def lane(comment="", command="python ci/sweep.py"):
    return {WORKFLOW: f"on: push\njobs:\n  gpu:\n    # {comment}\n    timeout-minutes: 90\n    steps: [run: {command}]"}


def sweep(cases="abc", cap=120, attempts=1):
    return {"ci/cases.txt": "\n".join(cases) + "\n", "ci/sweep.py": SWEEP.format(cap=cap, attempts=attempts)}


@pytest.mark.parametrize(
    ("comment", "change", "says"),
    [
        ("The sweep has 3 launches, each capped at 2 min.", sweep("abcd"), "makes 4 launches"),
        ("The sweep has 3 launches, each capped at 2 min.", sweep(cap=300), "capped at 300 s"),
        ("Room for 3 cases at 120 s each.", sweep("ab"), "makes 2 launches"),
        ("Room for 3 cases at 120 s each.", sweep(cap=300), "capped at 300 s"),
        ("3 x 2 min, plus the build", sweep("abcd"), "4 × 120 s = 480 s"),
        ("The timeouts add up to 6 min.", sweep("abcde"), "add up to 600 s"),
        ("The sweep fits in 6 min.", sweep("abcde"), "add up to 600 s"),
    ],
)
def test_the_comment_at_a_jobs_limit(comment, change, says):
    (finding,) = review(change, lane(comment) | sweep(), RULE).findings
    assert (says in finding.message, f"{WORKFLOW}:4" in finding.message) == (True, True)
    assert finding.place.path.startswith("ci/")


@pytest.mark.parametrize(
    ("comment", "found"),
    [
        ("The sweep has 5 launches, each capped at 2 min.", True),
        ("The timeouts add up to 20 min.", True),
        ("The sweep has 3 launches, each capped at 2 min.", False),
        ("Worst case is 20 min, on a cold cache.", False),
        ("The build has 5 stages of 4 min each.", False),
    ],
)
def test_a_comment_that_is_new(comment, found):
    assert places(review(lane(comment), lane() | sweep(), RULE)) == [f"{WORKFLOW}:4"] * found


@pytest.mark.parametrize("count", [3, 6])
def test_retries_may_be_counted_or_not(count):
    assert review(lane(f"{count} launches, each capped at 2 min.") | sweep(attempts=2), rule=RULE).findings == []


def wrapped(name, number, each=150):
    return lane(command="bash ci/run.sh") | {
        "ci/run.sh": f"{name}={number}\ntimeout $(({name} * {each})) python ci/sweep.py"
    }


@pytest.mark.parametrize("name", ["NUM_LAUNCHES", "zq"])
def test_a_count_is_known_by_what_it_does_whatever_its_name(name):
    (finding,) = review(wrapped(name, 3) | sweep("abcd"), rule=RULE).findings
    assert (finding.severity, finding.suggestion.text) == (Severity.MEDIUM, f"{name}=4\n")


def test_a_count_is_known_by_what_it_equalled_before():
    assert review(wrapped("zq", 3, each=900) | sweep("abcd"), rule=RULE).findings == []
    assert places(review(sweep("abcd"), wrapped("zq", 3, each=900) | sweep(), RULE)) == ["ci/cases.txt:4"]


def test_a_slowdown_is_no_count():
    assert review(sweep("abcd"), wrapped("SLOWDOWN", 3) | sweep(), RULE).findings == []


def test_a_list_that_one_launch_is_handed():
    text = (
        "import subprocess\nFIELDS = {}\nDECK_COUNT = 2\nsubprocess.run(['build/a', *FIELDS], timeout=90 * DECK_COUNT)"
    )
    base = lane() | {"ci/sweep.py": text.format(["a", "b"])}
    (finding,) = review({"ci/sweep.py": text.format(["a", "b", "c"])}, base, RULE).findings
    assert "`DECK_COUNT` is 2, but `FIELDS` has 3 entries" in finding.message


@pytest.mark.parametrize(
    ("push", "state"),
    [
        ({"ci/cases.txt": None}, "unknown"),
        ({"ci/run.sh": "NUM_LAUNCHES=3\ntimeout $(allowance $NUM_LAUNCHES) python ci/sweep.py"}, "unknown"),
        ({"ci/run.sh": "timeout $(($(wc -l < ci/cases.txt) * 150)) python ci/sweep.py"}, "resolved"),
    ],
)
def test_only_a_known_figure_resolves(push, state):
    report = review_since(sweep("abcd"), push, wrapped("NUM_LAUNCHES", 3) | sweep(), [rule_named(RULE)])
    assert states(report) == [state]


def test_an_overrun_that_the_count_has_no_part_in_is_reported_too():
    script = "N_SIZES=2\nSIZES=({})\ntimeout $((N_SIZES * 60)) ./a ${{SIZES[@]}}\n{}"
    base = lane(command="bash ci/run.sh") | {"ci/run.sh": script.format("1 2", "timeout 3000 ./b")}
    report = review({"ci/run.sh": script.format("1 2 4", "timeout 3000 ./b\ntimeout 3000 ./c")}, base)
    assert {finding.rule for finding in report.findings} == {RULE, "wall-clock-overrun"}


def test_a_sum_of_work_below_the_limit_leaves_a_margin_and_is_still_counted():
    comment = "3 cases x 2 min = 6 min"
    assert review(lane(comment), lane() | sweep(), RULE).findings == []
    (finding,) = review(sweep("abcd"), lane(comment) | sweep(), RULE).findings
    assert "makes 4 launches" in finding.message
