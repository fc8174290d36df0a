"""Runners that find nothing to do. The real ones say whether they exit 0 with a test that can only fail."""

import shutil
import subprocess

import pytest

from tests.lanes import WORKFLOW, job, workflow
from tests.needs import need
from tests.repos import review, write

FAILING = {"tests/CMakeLists.txt": "add_test(NAME fails COMMAND false)\n"}
CONFIGURES = "cmake -B build && ctest --test-dir build"
SOUND = "enable_testing()\nadd_subdirectory(tests)"
OPTIONAL = f'option(WITH_TESTS "" OFF)\nif(WITH_TESTS)\n{SOUND}\nendif()'


def lists(body):
    return {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\nproject(a NONE)\n{body}\n"}


def passes(folder, files, command):
    need(shutil.which(command.split()[0]), command.split()[0])
    write(folder, files)
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("body", "command", "is_empty"),
    [
        ("add_subdirectory(tests)", CONFIGURES, True),
        (OPTIONAL, "cmake -S . -B out && cd out && ctest", True),
        (
            "include(CTest)\nif(BUILD_TESTING)\nadd_subdirectory(tests)\nendif()",
            CONFIGURES.replace("-B", "-DBUILD_TESTING=OFF -B"),
            True,
        ),
        (SOUND, "cmake -B build && ctest", True),
        (OPTIONAL, CONFIGURES.replace("-B", "-DWITH_TESTS=ON -B"), False),
        (OPTIONAL, f"{CONFIGURES} --no-tests=error", False),
        (SOUND, f"{CONFIGURES} -E fail", True),
        (SOUND, "cmake . && ctest", False),
        ("include(CTest)\nadd_subdirectory(tests)", CONFIGURES, False),
    ],
    ids=range(9),
)
def test_ctest(body, command, is_empty, tmp_path):
    assert passes(tmp_path, FAILING | lists(body), command) == is_empty
    report = review(lists(body) | job(command), FAILING | lists(SOUND) | job(CONFIGURES), "exit-code-only")
    assert len(report.findings) == is_empty


def test_one_row_of_a_matrix_may_build_no_tests():
    steps = CONFIGURES.replace("-B", "-DWITH_TESTS=${{ matrix.tests }} -B")
    rows = workflow(
        f"a:\n  runs-on: gpu\n  strategy: {{matrix: {{tests: ['ON', 'OFF']}}}}\n  steps:\n    - run: {steps}"
    )
    assert not review({WORKFLOW: rows}, FAILING | lists(OPTIONAL), "exit-code-only").findings


@pytest.mark.parametrize(
    ("head", "command", "is_empty"),
    [
        ("tests:", "make tests", True),
        (".PHONY: clean\ntests:", "make -s tests", True),
        (".PHONY: clean tests\ntests:", "make tests", False),
        ("tests::", "make tests", False),
        ("FORCE:\ntests: FORCE", "make tests", False),
        ("tests:", "make -B tests", False),
        ("check:", "make check", False),
    ],
    ids=range(7),
)
def test_make(head, command, is_empty, tmp_path):
    files = FAILING | {"Makefile": f"{head}\n\tfalse\n"}
    assert passes(tmp_path, files, command) == is_empty
    assert len(review(job(command), files, "exit-code-only").findings) == is_empty
