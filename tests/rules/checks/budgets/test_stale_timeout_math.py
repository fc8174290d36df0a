from textwrap import dedent

import pytest

from rules.core.finding import Severity
from tests.repos import places, review

RULE = "stale-timeout-math"
PY, SH, YML = "tests/test_a.py", "ci/run.sh", ".github/workflows/gpu.yml"
CASES = """
    import pytest

    @pytest.mark.parametrize("rows", [1, 8, 64])
    @pytest.mark.parametrize("dtype", ["half", "float"])
    def test_sum(rows, dtype): ...
"""


def found(path, text, **others):
    return review({path: text, **others}, rule=RULE).findings


@pytest.mark.parametrize(
    ("path", "text", "says"),
    [
        (PY, "TIMEOUT = 1800  # 10 min", "1800 s (30 min)"),
        (PY, "# Allow 5 minutes for the launch.\nLAUNCH_TIMEOUT = 900", "5 minutes"),
        (PY, "p.join(timeout=30)  # 10 second timeout", "30 s"),
        (PY, "from datetime import timedelta\ninit(timeout=timedelta(minutes=20))  # 1 hour", "20 min"),
        (PY, "import pytest\n@pytest.mark.timeout(600)  # 5 min\ndef test_a(): ...", "10 min"),
        (PY, "import os\nWAIT_MS = int(os.getenv('W', '5000'))  # 50 s", "5 s"),
        (PY, "# 4 x 600 s + 300 s = 2100 s\nJOB_TIMEOUT = 2100", "2700"),
        (PY, "JOB_TIMEOUT = 1800  # 4 x 600 s", "2400"),
        (
            PY,
            "import time\n# Wait up to 30 s.\nfor _ in range(60):\n  if up():\n    break\n  time.sleep(2)",
            "60 tries",
        ),
        (
            PY,
            "try:\n    run(c, timeout=1200)\nexcept TimeoutExpired:\n    fail('timed out after 10 minutes')",
            "20 min",
        ),
        (
            PY,
            'def hook(slow):\n    """A default timeout of 60 seconds."""\n    timeout = 12 if slow else 6',
            "6 s and 12 s",
        ),
        (SH, 'CAP="${CAP:-1800s}"  # 20 min', "30 min"),
        (SH, "STEP=600\nTOTAL_TIMEOUT=$((STEP * 3))  # 20 min", "30 min"),
        (SH, "timeout -k 30 45m pytest  # 30 min", "45 min"),
        (SH, "#SBATCH --time=04:00:00  # 2 hours", "4 h"),
        (SH, "# wait for 5 minutes\nfor i in $(seq 1 10); do\n  up && break\n  sleep 300\ndone", "50 min"),
        (SH, 'timeout 900 pytest || echo "timed out after 10 min"', "15 min"),
        (YML, "jobs:\n  a:\n    timeout-minutes: 90  # 1 hour", "1 h 30 min"),
        ("tests/CMakeLists.txt", "set_tests_properties(a PROPERTIES TIMEOUT 900)  # 5 min", "15 min"),
    ],
)
def test_a_stated_duration_that_the_code_contradicts(path, text, says):
    findings = found(path, text)
    assert [says in finding.message for finding in findings] == [True]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (PY, "TIMEOUT = 620  # 10 min"),
        (PY, "TIMEOUT = 600000  # 10 min"),
        (PY, "TIMEOUT_S = 30 * 60  # 10 minutes per test function"),
        (PY, "TIMEOUT = 1800  # was 10 min"),
        (PY, "TIMEOUT = 1800  # the build takes 10 min"),
        (PY, "TIMEOUT = 600  # seconds, default is 30 minutes for torch"),
        (PY, "TIMEOUT = 90  # hang cases hold a core ~15-20 s"),
        (PY, "# The default 600s is not enough.\nTIMEOUT = 3600"),
        (PY, "# 240 min + 20% margin = 288 min\ntimeout_minutes = 288"),
        (PY, "# 24 mins + 20% margin = 30 mins => ~40 mins (considering delays)\ntimeout_minutes = 60"),
        (PY, "TIMEOUT = 2000  # 3 x 600 s plus start-up"),
        (PY, "MAX_TRIES = 10  # abort after 50 minutes"),
        (SH, "# Poll every 5 s.\nfor i in $(seq 1 10); do\n  sleep 5\ndone"),
        (YML, "jobs:\n  a:\n    timeout-minutes: 90  # 1 h 30 min"),
        ("mylib/client.py", "TIMEOUT = 1800  # 10 min"),
    ],
)
def test_figures_that_are_right_or_about_something_else(path, text):
    assert found(path, text) == []


def test_the_suggestion_keeps_the_authors_unit():
    [finding] = found(PY, "TIMEOUT_S = 1800  # 10 minutes\n")
    assert finding.suggestion.text == "TIMEOUT_S = 1800  # 30 minutes\n"


def test_a_value_that_becomes_unknown_is_undecided():
    report = review({PY: "TIMEOUT = configured()  # 10 min"}, rule=RULE)
    assert (report.findings, [doubt.subject for doubt in report.undecided]) == ([], ["TIMEOUT"])


@pytest.mark.parametrize(
    ("path", "text", "actual"),
    [
        (PY, f"NUM_CASES = 4\nCASE_TIMEOUT = 1200 // NUM_CASES\n{dedent(CASES)}", 6),
        (PY, "MODELS = ['a', 'b', 'c']\nN_MODELS = 2\nrun(cmd, timeout=N_MODELS * 300)", 3),
        (SH, "N_SUITES=2\nfor s in a b c; do\n  timeout $((900 / N_SUITES)) ./run $s\ndone", 3),
        (SH, 'SIZES="1 2 3"\nSIZE_COUNT=2\nCAP=$((60 * SIZE_COUNT))\nfor s in $SIZES; do timeout $CAP ./run; done', 3),
        (YML, "jobs:\n  a:\n    strategy:\n      matrix:\n        shard: [0, 1, 2]\n    env:\n      NUM_SHARDS: 4", 3),
    ],
)
def test_a_wrong_count_is_corrected(path, text, actual):
    [finding] = found(path, text, **{"tests/test_cases.py": CASES})
    assert finding.severity is Severity.MEDIUM
    assert finding.suggestion.text.endswith(f"{actual}\n")


def test_a_count_in_a_budgets_comment():
    [finding] = found(PY, f"SUITE_TIMEOUT = 240  # 4 cases x 60 s\n{dedent(CASES)}")
    assert "budgets for 4 cases" in finding.message


def test_a_right_count_is_low_only_away_from_its_cases():
    script = "NUM_CASES=6\ntimeout $((NUM_CASES * 60)) pytest tests/test_cases.py"
    assert [finding.severity for finding in found(SH, script, **{"tests/test_cases.py": CASES})] == [Severity.LOW]
    assert found(PY, f"NUM_CASES = 6\nTIMEOUT = NUM_CASES * 60\n{dedent(CASES)}") == []


def test_a_new_case_is_blamed_for_a_count_in_another_file():
    base = {SH: "NUM_CASES=6\ntimeout $((NUM_CASES * 60)) pytest tests/test_cases.py", "tests/test_cases.py": CASES}
    report = review({"tests/test_cases.py": CASES.replace("64]", "64, 512]")}, base, RULE)
    assert places(report) == ["tests/test_cases.py:3"]
    assert "`NUM_CASES` is 6, but `tests/test_cases.py` has 8 cases" in report.findings[0].message


@pytest.mark.parametrize(
    "text",
    [
        "MODELS = [1, 2, 3]\nNUM_MODELS = 2\nTIMEOUT = NUM_MODELS * 60\nrun(MODELS[:NUM_MODELS])",
        "MODELS = [1]\nNUM_MODELS = 2",
    ],
)
def test_a_count_that_makes_the_cases_or_feeds_no_timeout(text):
    assert found(PY, text) == []


@pytest.mark.parametrize(
    ("comment", "flagged"),
    [
        ("#  1 row  -> one warp\n#  8 rows -> one block\n# 512 rows -> many", True),
        ("# Rows 1, 8, 64 and 512, 60 s each.", True),
        ("# half -> fast\n# float -> exact\n# double -> slow", True),
        ("#  1 row  -> one warp\n#  8 rows -> one block\n# 512 rows -> too slow, not run", False),
        ("# 1: set up\n# 2: run\n# 3: compare", False),
    ],
)
def test_a_comment_that_lists_cases(comment, flagged):
    assert len(found(PY, dedent(CASES).replace("@pytest", f"{comment}\n@pytest", 1))) == flagged


def test_a_comment_inside_a_string_is_data():
    assert found(PY, 'SCRIPT = "timeout 2100 ./all  # Budget: 4 x 600 s + 300 s = 2100 s"\n') == []


def test_a_duration_in_brackets_is_about_the_words_before_it():
    assert not found(SH, "timeout 7200 ./build  # the kernels build from source (~60min)\n")
    assert found(SH, "timeout 7200 ./build  # generous timeout (60min)\n")


@pytest.mark.parametrize(("name", "number", "count"), [("LAUNCHES", 12, 0), ("LAUNCHES", 5, 1), ("CASES", 12, 1)])
def test_cases_are_only_a_lower_bound_for_launches_that_are_not_seen(name, number, count):
    script = f"NUM_{name}={number}\ntimeout $((NUM_{name} * 300)) pytest {PY}\n"
    assert len(found(SH, script, **{PY: CASES})) == count


def test_a_comment_may_give_slurms_time_as_it_is_written():
    assert found("ci/job.sbatch", "#!/bin/bash\n#SBATCH --time=00:01:30  # 90 s\nsrun job\n") == []


def test_a_figure_of_years_is_not_in_seconds():
    assert found(PY, 'start(healthcheck={"timeout": int(60 * 1e9)})  # 60s') == []
