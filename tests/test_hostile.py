"""The cheaper cases of benchmarks/hostile.py. Their time and memory are measured there."""

import pytest

from benchmarks.hostile import BASE, CASES, DEFECT, LIST, PLAIN, PYTHON, SHELL, WORKFLOW
from tests.repos import review

UNREAD = {
    "5,000 brackets: Python": PYTHON,
    "5,000 brackets: shell": SHELL,
    "5,000 brackets: JSON": LIST,
    "YAML alias bomb": WORKFLOW,
    "900 kB line: shell": SHELL,
    "scripts that source each other": None,
    "loop to 10^9: shell": None,
    "loop to 10^9: Python": None,
    "9**9**9": None,
    "parametrize product of 10^40": None,
    "patterns that backtrack": None,
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_hostile_file_is_refused_or_unknown_and_the_rest_is_reviewed(name):
    report = review(CASES[name]() | DEFECT, BASE)
    assert PLAIN in [finding.place.path for finding in report.findings]
    assert [file.path for file in report.unread] == ([UNREAD[name]] if UNREAD[name] else [])
