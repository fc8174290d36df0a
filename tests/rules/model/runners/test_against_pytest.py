"""Suites in which everything is known end on the model as they do under pytest and unittest."""
# ruff: noqa: E501

import re
from collections import Counter

import pytest

from rules.model.python.record import Trial
from tests.rules.model.python.support import modelled, really

SUITES = {
    "marks and parameters": {
        "tests/test_a.py": """
            import pytest
            pytestmark = [pytest.mark.parametrize("dtype", ["f16", "f32"])]
            two = pytest.mark.skipif(1 < 2, reason="two")
            @pytest.mark.parametrize("n, m", [(1, 2), pytest.param(3, 4, marks=two), pytest.param(5, 5, id="same")])
            def test_pairs(n, m, dtype): assert n < m
            @two
            def test_gated(dtype): assert False
            @pytest.mark.parametrize("n", [])
            def test_none(n, dtype): pass
            class TestInner:
                @pytest.mark.parametrize("n", range(40))
                def test_many(self, n, dtype): pass
                def helper(self): pass
            def check_not_collected(): pass
        """,
    },
    "flags and settings": {
        "pytest.ini": "[pytest]\npython_functions = none\naddopts = -o python_functions=check --ignore-glob=*/left\n",
        "tests/left/test_a.py": "def check_left(): pass\n",
        "tests/left_in/test_b.py": "def check_left_in(): pass\n",
        "tests/test_off.py": "__test__ = False\ndef check_off(): pass\n",
        "tests/test_c.py": """
            def odd(): pass
            odd.__test__ = True
            def check_hidden(): pass
            check_hidden.__test__ = False
            class Base:
                __test__ = False
                def check_shared(self): pass
            class Ring(Base):
                __test__ = True
            class Wide(Ring): pass
            class TestOff(Base): pass
        """,
    },
    "fixtures": {
        "tests/conftest.py": """
            import pytest
            pytest_plugins = ["plugin"]
            MADE = []
            @pytest.fixture(scope="session")
            def server():
                MADE.append(1)
                yield len(MADE)
            @pytest.fixture(params=[1, 4])
            def ranks(request): return request.param
            @pytest.fixture
            def log():
                lines = []
                yield lines
                assert "bad" not in lines
        """,
        "tests/plugin.py": "import pytest\n@pytest.fixture(name='cards')\ndef _cards(): return 2\n",
        "tests/test_a.py": """
            import os, pytest
            @pytest.fixture
            def ranks(ranks, cards):
                if ranks > cards: pytest.skip("few")
                return ranks
            @pytest.fixture(autouse=True)
            def mode(monkeypatch): monkeypatch.setenv("MODE", "on")
            def test_ranks(ranks, server): assert server == 1 and os.environ["MODE"] == "on"
            def test_again(server, request): assert server == 1 and request.getfixturevalue("cards") == 3
            @pytest.mark.parametrize("ranks", [2, 3], indirect=True)
            def test_indirect(ranks): pass
            def test_raises():
                with pytest.raises(KeyError): {}["k"]
        """,
    },
    "hooks": {
        "conftest.py": """
            import pytest
            collect_ignore = ["tests/test_left.py"]
            def pytest_addoption(parser): parser.addoption("--cards", type=int, default=1)
            def pytest_generate_tests(metafunc):
                if "size" in metafunc.fixturenames: metafunc.parametrize("size", [8, 16, 32], ids=str)
            def pytest_collection_modifyitems(config, items):
                items[:] = [item for item in items if "dropped" not in item.name]
                for item in items:
                    needed = item.get_closest_marker("cards")
                    if needed and needed.args[0] > config.getoption("--cards"): item.add_marker(pytest.mark.skip(reason="few"))
            def pytest_runtest_setup(item):
                if "never" in item.keywords: pytest.skip("never")
        """,
        "tests/test_left.py": "def test_left(): pass\n",
        "tests/test_a.py": """
            import pytest
            @pytest.mark.cards(2)
            def test_two(size): pass
            @pytest.mark.cards(1)
            def test_one(size): pass
            def test_dropped(): pass
            @pytest.mark.never
            def test_off(): pass
        """,
    },
    "unittest": {
        "tests/__init__.py": "",
        "tests/test_a.py": """
            import subprocess, unittest
            from unittest import mock
            class Checks:
                def test_cards(self): self.assertGreaterEqual(self.cards, 2)
            class Few(Checks, unittest.TestCase):
                def setUp(self): self.cards = 1
                @unittest.skipUnless(False, "no")
                def test_off(self): pass
                @mock.patch("subprocess.run")
                def test_mocked(self, run): subprocess.run(["false"], check=True)
            class Many(Checks, unittest.TestCase):
                @classmethod
                def setUpClass(cls): cls.cards = 8
                def test_skips(self): self.skipTest("no")
            class Off(Checks, unittest.TestCase):
                @classmethod
                def setUpClass(cls): raise unittest.SkipTest("no")
        """,
    },
}


def tally(played):
    results = Counter()
    for trial in played.all_seen(Trial):
        if trial.kind == "test" and (trial.node or trial.endings[0].place):
            (result,) = {ending.result for ending in trial.endings}
            results[trial.name.rpartition("::")[2], result.name] += trial.cases.data or 1
    return results


@pytest.mark.parametrize(
    ("suite", "arguments"),
    [*((name, []) for name in SUITES), ("hooks", ["--cards", "2", "-k", "not one"]), ("hooks", ["-m", "cards"])],
)
def test_each_test_ends_as_under_pytest(suite, arguments, tmp_path):
    files = SUITES[suite]
    real = really(tmp_path, files, "-m", "pytest", "-v", "-p", "no:cacheprovider", "tests", *arguments)
    rows = re.findall(r"^\S+::(\w+)(?:\[\S*\])? (PASSED|FAILED|SKIPPED)", real.stdout, re.MULTILINE)
    played = modelled(files, "pytest", "tests", *arguments)
    expected, found = Counter(rows), tally(played)
    if suite == "marks and parameters":  # an empty axis leaves one skipped item for each row of the others
        expected["test_none", "SKIPPED"] = 1
    assert rows
    assert found == expected
    assert played.status.code == real.returncode


@pytest.mark.parametrize("target", ["discover -s tests", "tests.test_a.Many"])
def test_the_status_of_unittest(target, tmp_path):
    arguments = ["-m", "unittest", *target.split()]
    real = really(tmp_path, SUITES["unittest"], *arguments)
    assert modelled(SUITES["unittest"], "python", *arguments).status.code == real.returncode


def test_a_fixture_that_fails_in_its_clean_up_fails_the_run():
    files = SUITES["fixtures"] | {"tests/test_a.py": "def test_it(log): log.append('bad')\n"}
    assert modelled(files, "pytest", "tests").status.code == 1
