"""Figures that were right at the base. Each case is a file, and the one edit that the change makes to it."""

import pytest

from tests.repos import review

RULE = "stale-timeout-math"
PY, SH, YML = "tests/test_a.py", "ci/run.sh", ".github/workflows/gpu.yml"
RUN = '\ntimeout "$CAP" ./suite\n'
LOOP = "\nfor s in a b c; do\n  timeout 600 ./$s\ndone\n"
CASES = '@pytest.mark.parametrize("algo", ["ring", "tree", "nvls"])\ndef test_a(algo): ...\n'
DOCSTRING = '@pytest.mark.timeout(600)\ndef test_a():\n    """The sweep, with a ten-minute timeout."""\n'


def edited(path, text, old, new):
    text = f"import pytest\n{text}" if path == PY else text
    return review({path: text.replace(old, new)}, {path: text}, RULE).findings


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "says"),
    [
        (SH, f"# The fabric sweep has half an hour.\nCAP=1800{RUN}", "1800", "2700", "45 min"),
        (SH, f"# Three suites, so that the nightly fits in 30 min.{LOOP}", "b c", "b c d", "4 entries"),
        (SH, f"# Worst case is 30 min in total.\n{LOOP}", "timeout 600", "timeout 900", "2700 s"),
        (SH, "# 10 min for a, b or c\nSUITES=(a b c)\n", " c)", ")", "still lists `c`"),
        (SH, "N_RUNGS=3\nSIZES=(1 2 4)\ntimeout $((N_RUNGS * 60)) ./a ${SIZES[@]}\n", "4)", "4 8)", "4 entries"),
        (PY, DOCSTRING, "600", "1800", "30 min"),
        (PY, f"# The lane has 5 min for these 3 cases.\n{CASES}", '"nvls"', '"nvls", "pat"', "4 cases"),
        (YML, "jobs:\n  a:\n    name: Tests (90 min limit)\n    timeout-minutes: 90\n", ": 90", ": 150", "150"),
        ("tests/ring_test.cu", "auto kWatchdog = std::chrono::seconds(300);  // 5 min\n", "300", "900", "15 min"),
    ],
)
def test_reports_what_the_edit_outdates(path, text, old, new, says):
    (finding,) = edited(path, text, old, new)
    assert says in finding.message


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (f"# The sweep took 30 min on a busy node.\nCAP=1800{RUN}", "1800", "2700"),
        (f"# The fabric sweep has 30 min.\nCAP=1800{RUN}", "1800", "1900"),
        (f"CAP=600{RUN}\n# The soak is killed after 10 min.\nSOAK_CAP=600\n", "CAP=600\nt", "CAP=900\nt"),
        (f"# Needs 3 GPUs, for 10 min.{LOOP}", "b c", "b c d"),
    ],
)
def test_leaves_other_figures_alone(text, old, new):
    assert old in text
    assert edited(SH, text, old, new) == []


def test_keeps_its_identity_when_the_file_moves():
    text = f"import pytest\n\n\n{DOCSTRING}    assert sweep()\n"
    changed = text.replace("600", "1800")
    (before,) = review({PY: changed}, {PY: text}, RULE).findings
    (after,) = review({PY: None, "tests/slow/test_b.py": changed}, {PY: text}, RULE).findings
    assert before.fingerprint == after.fingerprint


def test_a_sentence_in_a_table_of_cases_is_data():
    rows = '["The sweep has 3 launches, each capped at 2 min.", "b", "c"]'
    assert edited(PY, f'@pytest.mark.parametrize("text", {rows})\ndef test_a(text): ...\n', '"c"', '"c", "d"') == []


def test_a_sentence_that_a_test_holds_in_a_variable_is_data():
    text = CASES.replace("...", '\n    prompt = "There are 3 cases, each capped at 2 min."')
    assert edited(PY, text, '"nvls"', '"nvls", "pat"') == []
