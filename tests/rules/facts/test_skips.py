"""What skips a test, held against pytest itself on machines that a stub of torch plays."""

import re
import subprocess
import sys

import pytest

from rules.facts.courses import courses_of
from rules.facts.skips import skips_of
from rules.model.python.hosts import Host, Topic
from tests.repos import project_of, write

PATH = "tests/test_ops.py"
FILES = {
    "tests/conftest.py": """
        import pytest, torch

        def pytest_collection_modifyitems(items):
            for item in items:
                if "amd" in item.keywords and not torch.version.hip:
                    item.add_marker(pytest.mark.skip(reason="for AMD"))

        @pytest.fixture
        def pair():
            if torch.cuda.device_count() < 2:
                pytest.skip("needs two")
    """,
    PATH: """
        import unittest
        import pytest, torch

        hopper = pytest.mark.skipif(torch.cuda.get_device_capability() < (9, 0), reason="for Hopper")

        def need(count):
            if torch.cuda.device_count() >= count:
                return
            pytest.skip(f"needs {count}")

        @hopper
        def test_mark(pair):
            assert torch

        @pytest.mark.amd
        def test_hook():
            assert torch

        @pytest.mark.parametrize("count", [2, 4])
        def test_helper(count):
            need(count)
            assert torch

        @unittest.skipUnless(torch.cuda.is_available(), "no GPU")
        class TestCard(unittest.TestCase):
            def test_class(self):
                self.assertTrue(torch)

        @pytest.mark.skip("broken")
        def test_plain():
            assert torch
    """,
}
TORCH = """
    from types import SimpleNamespace as Of
    cuda = Of(device_count=lambda: {0}, is_available=lambda: {0} > 0, get_device_capability=lambda: {1})
    version = Of(hip="6.2" if {2!r} == "hip" else None)
"""


@pytest.mark.parametrize("machine", [(0, (8, 0), ""), (2, (9, 4), "hip"), (1, (9, 0), "cuda")])
def test_the_tests_that_skip_in_every_case_are_pytests(tmp_path, machine):
    write(tmp_path, FILES | {"torch.py": TORCH.format(*machine)})
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:cacheprovider", "tests"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    with project_of(FILES) as project:
        host = Host(tuple(zip((Topic.COUNT, Topic.CAPABILITY, Topic.VENDOR), machine, strict=True)))
        running = {
            name for name, course in courses_of(project, PATH, None, host).tests.items() if not course.last_stops
        }
    assert running == set(re.findall(r"\.py::([\w:]+)\S* PASSED", printed))


def test_each_skip_has_its_line_its_condition_and_its_reason():
    expected = {
        "test_mark": [
            (f"{PATH}:11", "torch.cuda.get_device_capability() < (9, 0)", "for Hopper"),
            ("tests/conftest.py:10", "torch.cuda.device_count() < 2", "needs two"),
        ],
        "test_hook": [(f"{PATH}:15", '"amd" in item.keywords and not torch.version.hip', "for AMD")],
        "test_helper": [(f"{PATH}:21", "not (torch.cuda.device_count() >= count)", "needs …")],
        "TestCard::test_class": [(f"{PATH}:24", "not (torch.cuda.is_available())", "no GPU")],
        "test_plain": [(f"{PATH}:29", "", "broken")],
    }
    with project_of(FILES) as project:
        found = {name: skips_of(project, PATH, name) for name in expected}
    assert {name: [(str(one.place), one.condition, one.reason) for one in found[name]] for name in found} == expected
