"""Reviewed code cannot crash the interpreter, get out of it, or leave anything behind for the next play."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from msgspec.structs import replace

from rules.core.place import Place
from rules.engine import reviewing
from rules.engine.catalog import rule_named
from rules.facts.plays import play_command
from rules.model.python import arithmetic
from rules.model.python.objects import builtin_class
from rules.model.python.record import Exhausted
from tests.repos import change_of
from tests.rules.model.python import hostile
from tests.rules.model.python.support import on_fuel, printed, project_with
from tests.rules.model.python.test_against_cpython import PROGRAMS


def confined(hash_seed):
    command = [sys.executable, "-m", "tests.rules.model.python.confined"]
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[4], env=env))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps the address space")
def test_nothing_real_is_reached_and_no_answer_depends_on_hashing():
    first = confined("1")
    assert first["events"] == []
    assert len(first["answers"]) > len(hostile.CHEAP)
    assert confined("2") == first


@pytest.mark.parametrize(
    "name",
    ["endless loops", "many wide strings", "tables as arguments", "reversing", "formatting", "many path parts",
     "long arguments", "many patterns", "many globs", "shared empty tuples", "forks", "nested finally"],
)  # fmt: skip
def test_what_is_costly_ends_as_a_gap(name):
    outcome, play = on_fuel(project_with(hostile.files_of(hostile.COSTLY[name])), "python", 400)
    (exhausted,) = play.all_seen(Exhausted)
    assert outcome.status.may_pass
    assert outcome.status.may_fail
    assert exhausted.gap in outcome.status.fails_with


def test_each_process_pays_for_its_libraries():
    with_libraries, without = (project_with({"main.py": text}) for text in (hostile.IMPORTS, "pass"))
    assert on_fuel(with_libraries, "python", 1000)[1].fuel < on_fuel(without, "python", 1000)[1].fuel - 10


def test_a_play_leaves_nothing_for_the_next():
    probe = "print(hasattr(ValueError(), 'x'), int.__subclasses__(), len([1]), list(enumerate('a')))"
    before = printed(probe)
    for name in ("built-in classes", "unknown built-ins", "many bases"):
        printed(hostile.files_of(hostile.CHEAP[name]))
    assert printed(probe) == before
    assert not any(builtin_class(real).content or builtin_class(real).heirs for real in (int, object, ValueError, type))


@pytest.mark.parametrize("seed", range(20))
def test_mutants_and_wrong_arguments_end_somehow(seed):
    texts = [text for text in PROGRAMS.values() if isinstance(text, str)]
    for text in (hostile.misuse(seed), hostile.mutant(dedent(texts[seed % len(texts)]), seed)):
        status = on_fuel(project_with({"main.py": text}), "python", 600)[0].status
        assert status.may_pass or status.may_fail


def test_an_internal_error_makes_the_review_incomplete(monkeypatch):
    def check(view):
        play_command(view.project, ["python", "tests/run.py"], Place.at("ci.sh", 1))
        return []

    monkeypatch.setattr(arithmetic, "binary", None)
    with change_of({"tests/run.py": "try: 1 + 1\nexcept BaseException: pass\n"}) as change:
        report = reviewing.check(change, [replace(rule_named("silent-skip"), check=check)])
    assert [crash.path for crash in report.errors] == ["tests/run.py"]
    assert not report.complete
