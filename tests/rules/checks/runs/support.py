"""Runs real test runners, and reviews a change with their output."""

import io
import os
import subprocess
import sys
from textwrap import dedent

from msgspec.structs import replace

from rules.engine.analysis import review_change
from rules.engine.catalog import FAMILIES, rule_named
from rules.syntax.runs.evidence import JobRun, RunEvidence
from rules.syntax.runs.junit import read_junit
from rules.syntax.runs.log import read_log
from tests.repos import change_of

WORKFLOW = ".github/workflows/ci.yml"


def output_of(folder, *command, **env):
    """Everything that the command prints, in a clean environment."""
    clean = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONUNBUFFERED": "1", **env}
    return subprocess.run(command, cwd=folder, env=clean, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout


def pytest_output(folder, flags, **env):
    return output_of(folder, sys.executable, "-m", "pytest", *flags.split(), **env)


def stream(content):
    return io.BytesIO(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())


def job(name="gpu", log="", junit=None, skip_patterns=(), **details):
    reports = (read_junit(stream(junit), skip_patterns),) if junit else ()
    return JobRun(name=name, log=read_log(stream(log), skip_patterns), reports=reports, **details)


def verbose(*results):
    """A pytest log from "path::test STATUS" lines."""
    passes = sum(" PASSED" in line for line in results)
    totals = f"== {passes} passed, {len(results) - passes} skipped in 1.00s =="
    return "\n".join(("== test session starts ==", *results, totals, ""))


def review_runs(files, *jobs, base=None, options=None, **evidence):
    with change_of(files, base, options) as change:
        with_runs = replace(change, runs=RunEvidence(jobs=jobs, **evidence))
        report = review_change(with_runs, [rule_named(rule) for rule in FAMILIES["runs"]])
    assert report.errors == []
    return report


def statuses(report):
    """Each touched test's fate in the first job. A question mark says that it may have run there unnamed."""
    return {
        row.name: "?" if seen.may_have_run and seen.status != "ran" else seen.status.value
        for row in report.touched_tests
        for seen in row.appearances[:1]
    }


def reasons(report):
    return {row.name: row.appearances[0].reason for row in report.touched_tests}
