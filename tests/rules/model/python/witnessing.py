"""Holds the model's account of a composed program against real runs of it."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from rules.core.place import Place
from rules.core.values import HOLE
from rules.facts.plays import play_command
from rules.model.python.containers import Items, Table
from rules.model.python.objects import Native
from rules.model.python.record import Exhausted, Result, Trial
from rules.model.python.values import ABSENT, NONE, SCALARS, Many, leaves
from rules.model.python.walker import Library
from rules.model.runners.pytest.libraries import LIBRARIES
from rules.model.world.faults import CallFault, ImportFault, ProgramFault
from tests.repos import write
from tests.rules.model.python.support import project_with

FAULTS = {"call": "call", "import": "import", "program": "program", "missing program": "program"}
"""Each fault, with the kind of statement that it strikes."""
_VAGUE = ("'unknown'", "'many'", repr(HOLE)[1:-1])
_MACHINE = {
    "device.py": """
        import random
        SEED = 0
        def _draw(kind, index, options): return random.Random(f"{SEED} {kind} {index}").choice(options)
        def flag(index): return _draw("flag", index, [True, False])
        def number(index): return _draw("number", index, [0, 0, 1, 2, 3])
        def word(index): return _draw("word", index, ["", "a", "b", "ab", "a b", " c "])
        def numbers(index): return _draw("numbers", index, [[], [0], [1, 2], [3, 0, 1]])
        def change(items): items[:] = _draw("change", 0, [[], [5, *items], items[1:]])
        def maybe(function): return flag(9) and function()
        class Job:
            done = False
            def step(self): self.done = not self.done
        def count(): raise RuntimeError("no driver")
    """,
    "witness.py": """
        import copy
        SHOWN = []
        def show(label, value): SHOWN.append((label, copy.deepcopy(value)))
    """,
    "run_scripts.py": """
        import json, sys, device, witness
        found = {}
        for path in sys.argv[2:]:
            code, found[path] = compile(open(path).read(), path, "exec"), []
            for device.SEED in range(int(sys.argv[1])):
                witness.SHOWN, status = [], 0
                try: exec(code, {"__name__": "__main__"})
                except SystemExit as error: status = error.code
                except Exception: status = 1
                found[path].append((status, witness.SHOWN))
        json.dump(found, open("found.json", "w"))
    """,
    "conftest.py": """
        import json, os, device
        device.SEED, found = int(os.environ["SEED"]), {}
        def pytest_runtest_logreport(report):
            if report.when == "setup" or not report.passed: found[report.nodeid] = report.outcome
        def pytest_sessionfinish(): json.dump(found, open("found.json", "w"))
    """,
}


@contextmanager
def _really(files, fault=None):
    """Gives a function that runs Python on the stub machine."""
    with tempfile.TemporaryDirectory() as folder:
        write(folder, _MACHINE | files)
        if fault != "missing program":
            write(folder, {"bin/gpu-info": "#!/bin/sh\nexit 1\n"})
            Path(folder, "bin/gpu-info").chmod(0o755)

        def run(*arguments, **variables):
            env = {"PATH": f"{folder}/bin:{os.defpath}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
            subprocess.run([sys.executable, "-B", *arguments], cwd=folder, env=env, capture_output=True, check=False)
            return json.loads(Path(folder, "found.json").read_text())

        yield run


def _pattern(value):
    """What the value may be on the current path, as a list that later writes do not change."""
    return [_leaf_pattern(leaf) for leaf in leaves(value)]


def _leaf_pattern(leaf):
    data = leaf.data
    if type(data) is Items:
        return "list", [_pattern(item) for item in data.content]
    if type(data) is Table:
        known = {key.data: _pattern(item) for key, item in data.entries if type(key.data) is not Many}
        return "dict", (known, bool(data.other_keys))
    if type(data) in SCALARS:
        return "known", data
    return "absent" if leaf is ABSENT else "many" if type(data) is Many else "unknown", getattr(data, "kind", None)


def _admits(pattern, real):
    return any(_fits(form, data, real) for form, data in pattern)


def _fits(form, data, real):
    if form == "unknown":
        return data is None or (bool(real) if data is object else isinstance(real, data))
    if form == "known" and type(data) is type(real) is str:
        return bool(re.fullmatch(".*".join(map(re.escape, data.split(HOLE))), real, re.DOTALL))
    if form == "list" and type(real) is list:
        return _items_fit(data, real)
    if form == "dict" and type(real) is dict:
        known, is_open = data
        are_there = all(_has_entry(one, key, real, is_open) for key, one in known.items())
        return are_there and (is_open or real.keys() <= known.keys())
    return form == "known" and type(data) is type(real) and data == real


def _has_entry(pattern, key, real, is_open):
    """Where the entry is absent, it may still be among the keys that are unknown."""
    if ("absent", None) in pattern and (is_open or key not in real):
        return True
    return key in real and _admits(pattern, real[key])


def _items_fit(patterns, real):
    reached = {0}
    for pattern in patterns:
        after = {at + 1 for at in reached if at < len(real) and _admits(pattern, real[at])}
        if ("many", None) in pattern and reached:
            after |= set(range(min(reached), len(real) + 1))
        reached = after | (reached if ("absent", None) in pattern else set())
    return len(real) in reached


def _fault(kind, path, text):
    if kind == "call":
        line = text[: text.index("device.count()")].count("\n") + 1
        return CallFault(what="it raises", place=Place.at(path, line), name="device.count")
    if kind == "import":
        return ImportFault(what="it fails to import", module="extension")
    return ProgramFault(what="it fails", hits=lambda node: node.name == "gpu-info", missing=kind == "missing program")


class Tally:
    def __init__(self):
        self.runs = self.values = self.known = self.exhausted = 0
        self.wrong = {}
        """By file: the first thing that the model has ruled out, and that happened."""

    def scripts(self, files, inputs, fault=None):
        """Each file is run with this many different answers from `device`."""
        with _really(files, fault) as run:
            found = run("run_scripts.py", str(inputs), *files)
        for path, text in files.items():
            played, shown = self._played("python", path, text, fault and _fault(fault, path, text))
            for seed, (status, values) in enumerate(found[path] if played else ()):
                self.runs += 1
                for label, real in values:
                    self.values += 1
                    self.known += not any(vague in repr(shown[label]) for vague in _VAGUE)
                    if not _admits(shown[label], real):
                        self.wrong.setdefault(path, f"input {seed}: show {label} is {real!r}, not {shown[label]}")
                ours = played.status
                if not (ours.may_fail if status else ours.may_pass) or ours.code not in (None, status):
                    self.wrong.setdefault(path, f"input {seed}: the status is {status}, not {ours.code}")

    def suites(self, files, inputs):
        with _really(files) as run:
            found = [run("-m", "pytest", "--assert=plain", "--tb=no", SEED=str(seed)) for seed in range(inputs)]
        for path, text in files.items():
            played, _ = self._played("pytest", path, text, None)
            for seed, outcomes in enumerate(found if played else ()):
                for test, outcome in ((test, outcome) for test, outcome in outcomes.items() if test.startswith(path)):
                    name, _, case = test.removesuffix("]").partition("[")
                    trials = [
                        t for t in played.all_seen(Trial) if t.name == name and (t.case == case or HOLE in t.case)
                    ]
                    self.runs += 1
                    if not any(trial.may(Result[outcome.upper()]) for trial in trials):
                        self.wrong.setdefault(path, f"input {seed}: {test} has {outcome}")

    def _played(self, program, path, text, fault):
        shown = defaultdict(list)

        def show(it, given):
            shown[given.get(0).data] += _pattern(given.get(1))
            return NONE

        with mock.patch.dict(LIBRARIES, witness=Library({"show": Native(show, splits=False)})):
            played = play_command(project_with({path: text}), [program, path], Place.at("ci.sh", 1), fault=fault)
        self.exhausted += bool(exhausted := played.all_seen(Exhausted))
        return None if exhausted else played, shown
