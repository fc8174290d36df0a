"""Generated suites, collected by the real pytest and by Skipjack's model of it."""

import json
import os
import random
import subprocess
import sys

import pytest

from rules.core.place import Place
from rules.core.values import Value
from rules.facts.commands import commands_at
from rules.facts.selection import verdict_of
from rules.facts.suites import Suite, Test
from rules.model.ci.scripts import script_lane
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Node
from tests.repos import project_of, write

SEEDS = int(os.environ.get("SKIPJACK_TEST_SEEDS", "8"))
FOLDERS = ["tests", "tests/unit", "tests/gpu", "tests/gpu/build", "tests/.hidden", "other"]
MARKS = ["@pytest.mark.slow", "@pytest.mark.gpu", "@nightly", "@pytest.mark.cards(count=2)", "@needs_cards(4)"]
AXES = [
    '@pytest.mark.parametrize("{0}", [1, 2.5, None, "fp16"])',
    '@pytest.mark.parametrize("{0}", SIZES)',
    '@pytest.mark.parametrize("{0}", [1, 1, (2, 3), "é"])',
    '@pytest.mark.parametrize("{0}", range(2), ids=["small", "large"])',
    '@pytest.mark.parametrize("{0}", [0, pytest.param(64, marks=pytest.mark.slow), pytest.param(1, id="fp8")])',
    '@pytest.mark.parametrize(("{0}",), [pytest.param(*row, id="n{{}}".format(*row)) for row in [(1,), (2,)]])',
    '@pytest.mark.parametrize("{0}", [n * n for n in SIZES if n > 8] + [pytest.param(3, marks=[nightly])])',
]
HEADER = """import unittest
import pytest
nightly = pytest.mark.nightly
SIZES = [8, 16, 64]
def needs_cards(count):
    return pytest.mark.cards(count=4)
"""
CONFTEST = """import pytest
@pytest.fixture(params=["cuda", "hip"])
def backend(request):
    return request.param
@pytest.fixture
def device(backend):
    return backend
"""
CONFIG_FILES = {"pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
CONFIG_FILES |= {"pyproject.toml": "tool.pytest.ini_options", "pytest.toml": "pytest"}
SETTINGS = {
    "testpaths": [["tests/unit"], ["tests/g*", "other"], ["missing"]],
    "python_files": [["check_*.py", "test_*.py"], ["gpu/*.py"]],
    "python_classes": [["*Suite", "Test"]],
    "python_functions": [["check", "test_*"]],
    "norecursedirs": [["unit"], ["tests/gpu"]],
    "addopts": [["-m", "nightly"], ["--ignore=tests/gpu"], ["-k", "sum"], ["-o", "python_classes=Ops"]],
}
OPTIONS = [
    ["-m", "not slow"],
    ["-m", "gpu or (nightly and not slow)"],
    ["-m", "cards(count=2)"],
    ["-m", ""],
    ["-k", "sum and not 64"],
    ["-vk", "fp16 or unit or Inner"],
    ["-k", "not HIP and not slow"],
    ["--ignore", "tests/unit"],
    ["--ignore-glob=*_test.py"],
    ["-o", "python_functions=check"],
    ["--tb", "short"],
]
# One process collects every run of a suite, since starting pytest costs more than collecting.
COLLECTOR = """
import json, os, sys, pytest
class Record:
    def pytest_collection_finish(self, session):
        self.ids = [[os.path.relpath(item.path, root), item.nodeid.partition("::")[2]] for item in session.items]
root, results = os.getcwd(), []
for cwd, argv, added in json.loads(sys.argv[1]):
    os.chdir(os.path.join(root, cwd))
    os.environ["PYTEST_ADDOPTS"] = added
    record = Record()
    status = pytest.main(["--co", "-q", "--import-mode=importlib", "-pno:cacheprovider", *argv], [record])
    results.append(record.ids if status in (0, 5) else None)
print(json.dumps(results))
"""


def function(dice, name, indent="", plain=False):
    lines = dice.sample(MARKS, dice.choice([0, 0, 1, 2]))
    names = [] if plain else ["rows", "cols"][: dice.choice([0, 1, 1, 2])]
    lines += [dice.choice(AXES).format(axis) for axis in names]
    names += ["device"] if not plain and dice.random() < 0.2 else []
    lines.append(f"def {name}({', '.join(['self'] * bool(indent) + names)}): pass")
    return [indent + line for line in lines]


def module(dice):
    lines = [dice.choice(["", "", "pytestmark = pytest.mark.gpu", "pytestmark = [nightly]"])]
    for name in dice.sample(["test_sum", "test_max", "check_sum", "helper", "testsum"], 3):
        lines += function(dice, name)
    lines += [*dice.sample(MARKS, 1), "class Base:", *function(dice, "test_inherited", "    ")]
    for header in dice.sample(["TestOps", "TestMore(Base)", "OpsSuite(Base)", "Old(unittest.TestCase)"], 2):
        lines += [*dice.sample(MARKS, dice.choice([0, 1])), f"class {header}:"]
        lines += function(dice, "test_sum", "    ", plain="unittest" in header)
        if "unittest" not in header:
            inner = ["    class TestInner:", *function(dice, "test_deep", "        ")]
            lines += dice.choice([[], [], inner, ["    def __init__(self): pass"], ["    __test__ = False"]])
    lines += dice.choice([[], ["Base.__test__ = True"], [*function(dice, "odd"), "odd.__test__ = True"]])
    return HEADER + "\n".join(lines) + "\n"


def configuration(dice):
    name, section = dice.choice(list(CONFIG_FILES.items()))
    chosen = {key: dice.choice(SETTINGS[key]) for key in dice.sample(list(SETTINGS), 2)}
    spell = json.dumps if name.endswith(".toml") else " ".join
    return name, f"[{section}]\n" + "".join(f"{key} = {spell(words)}\n" for key, words in chosen.items())


def suite(dice):
    files = {"conftest.py": CONFTEST, "setup.py": ""}
    for number, folder in enumerate(FOLDERS):
        files[f"{folder}/test_m{number}.py"] = module(dice)
        files[f"{folder}/{dice.choice(['a_test', 'check_b'])}.py"] = module(dice)
    files["tests/conftest.py"] = dice.choice(["", 'collect_ignore = ["unit"]', 'collect_ignore_glob = ["*_m2.py"]'])
    files.update(configuration(dice) for _ in range(2))
    return files


def run(dice):
    cwd = dice.choice(["", "", "", "tests"])
    here = "" if cwd else "tests/"
    targets = [[], [], [f"{here}gpu"], [f"{here}unit/test_m1.py", f"{here}gpu/"], [f"{here}test_m0.py::test_sum"]]
    options = [word for option in dice.sample(OPTIONS, dice.choice([0, 1, 2])) for word in option]
    options += dice.choice([[], ["--deselect", "tests/gpu/test_m2.py::Test"]])
    return cwd, options + dice.choice(targets), dice.choice(["", "", "-m 'not gpu'"])


def modelled(project, cwd, argv, added):
    words, env = tuple(map(Text, ("pytest", *argv))), {"PYTEST_ADDOPTS": Value(added)}
    node = Node(kind=Kind.COMMAND, name="pytest", place=Place.at("ci.sh", 1), argv=words, env=env, cwd=cwd)
    (command,) = commands_at(script_lane(project, "ci.sh"), node, ())
    suites = (Suite(project, path) for path in command.selection.files(None))
    listings = ((suite, suite.listing(suite.setting_of(command.selection, {}))) for suite in suites)
    tests = [Test(suite, listed) for suite, listing in listings for listed in listing.tests.values()]
    return {test.id: (test, verdict_of(command, test).cases) for test in tests}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_selects_what_pytest_collects(seed, tmp_path):
    dice = random.Random(seed)
    files, runs = suite(dice), [run(dice) for _ in range(8)]
    write(tmp_path, files)
    env = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-c", COLLECTOR, json.dumps(runs)]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True)
    results = zip(runs, json.loads(done.stdout.splitlines()[-1]), strict=True)
    accepted = [(each, real) for each, real in results if real is not None]  # pytest refuses a missing node id
    assert len(accepted) >= 3

    with project_of(files) as project:
        for each, real in accepted:
            model = modelled(project, *each)
            collected = {}
            for path, name in real:
                collected.setdefault(f"{path}::{name.partition('[')[0]}", []).append(name.partition("[")[2][:-1])
            counts = {node_id: count for node_id, (_, count) in model.items() if count}
            assert counts == {node_id: len(ids) for node_id, ids in collected.items()}, each
            for node_id, ids in collected.items():
                cases = [case for entry in model[node_id][0].listed.entries for case in [*entry.singly()] or [entry]]
                assert set(ids) <= {case.case[1:-1] for case in cases}, node_id
