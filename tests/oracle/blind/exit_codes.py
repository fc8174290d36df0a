"""Pull requests that launch a program which may not do its work: `exit-code-only`."""

from dataclasses import dataclass

from tests.oracle.blind import project
from tests.oracle.blind.draft import Draft, fill
from tests.oracle.blind.python_carriers import Carrier
from tests.oracle.blind.python_chain import PythonChain, Value
from tests.oracle.blind.shell_chain import ShellChain, indented
from tests.oracle.program import Machine, Run

_NATIVE = r"""
    #include <cstdio>
    #include <§header>

    #include "§topic.h"

    int main(int argc, char **argv) {
      int devices = 0;
      §{api}GetDeviceCount(&devices);
      if (devices < 2) {
        printf("§absent\n");
        return §absent_status;
      }
      int errors = run_case(argv[1], devices);
      if (errors != 0) {
        printf("FAILED: %d values differ\n", errors);
        §on_errors
      } else {
        printf("PASSED\n");
      }
      return 0;
    }
"""
_DRIVER = """
    import sys

    import torch


    def main(case):
        if torch.cuda.device_count() < 2:
            print("§absent")
            return §absent_status
        expected = torch.load(f"golden/{case}.pt")
        if not torch.allclose(getattr(torch.ops.§topic, case)(), expected):
            print("FAILED: values differ")
            return 1
        print("PASSED")
        return 0


    if __name__ == "__main__":
        sys.exit(main(sys.argv[1]))
"""
_TORCH = """
    class _Anything:
        def __getattr__(self, name):
            return self

        def __call__(self, *args):
            return self


    class cuda:
        device_count = staticmethod(lambda: §devices)


    ops = load = _Anything()
    allclose = lambda *args: §equal
"""

_PYTHON_CHECKS = {
    "nothing-more": "",
    "prints": "print(§out)",
    "saves-log": 'Path(f"{case}.log").write_text(§out)',
    "check-switched-off": "§verify(§out)",
    "asserts-passed": 'assert "PASSED" in §out',
    "searches": 'assert re.search(r"^PASSED$", §out, re.MULTILINE), §out',
    "check-switched-on": '§verify(§out, expect="PASSED")',
    "last-line": 'assert §out.split()[-1] == "PASSED"',
    "skips-on-skip": 'if "SKIP" in §out:\n    §skip(§out)\nassert "PASSED" in §out',
}
_VERIFY = """
    def §verify(output, expect=None):
        print(output)
        if expect is not None and expect not in output:
            raise AssertionError(f"{expect} is not in the output")
"""
_SHELL_CHECKS = {
    "prints": 'echo "$§out"',
    "saves-log": 'mkdir -p logs\necho "$§out" > "logs/$name.log"',
    "tails": 'echo "$§out" | tail -n 20',
    "greps": 'grep -q PASSED <<< "$§out" || { echo "$name did not pass" >&2; exit 1; }',
    "matches": 'if [[ $§out != *PASSED* ]]; then\n  echo "$§out" >&2\n  exit 1\nfi',
    "case-statement": 'case "$§out" in\n  *PASSED*) echo "$name: ok" ;;\n  *) echo "$§out" >&2; exit 1 ;;\nesac',
}


@dataclass(frozen=True)
class _Target:
    """The program under test."""

    argv: str
    """As Python source, without the case."""
    workload: str
    machine: Machine
    fault: Machine
    crash: Machine


def write(draft: Draft) -> Run:
    topic, cases = project.subject(draft)
    language = draft.form("pytest", "pytest", "pytest", "unittest", "bash", "bash")
    native = language == "bash" or draft.form("native", "native", "python-driver") == "native"
    habit = draft.form(*["skip-0"] * 8, *["mismatch-0"] * (2 if native else 0), "skip-77", "error-1")
    target = _target(draft, topic, habit, native=native)
    edits = draft.form("new-test", "new-test", "edited-check") == "edited-check"
    lax = draft.chance(0.6)
    steps = [project.INSTALL, project.BUILD]
    if language == "bash":
        steps += _shell(draft, target, cases[:3], edits=edits, lax=lax)
    else:
        steps += _python(draft, target, language, topic, cases[:3], edits=edits, lax=lax)
    # The base of a new test launches nothing, so no launch is demanded of a healthy run.
    return Run(project.workflow(draft, steps), target.machine, fault=target.fault, crash=target.crash)


def _target(draft: Draft, topic: str, habit: str, *, native: bool) -> _Target:
    skip = draft.pick(["SKIP: needs 2 GPUs", "[SKIPPED] fewer than 2 devices", "SKIPPING: not enough GPUs"])
    absent, status = {"skip-0": (skip, 0), "skip-77": (skip, 77)}.get(habit, ("error: needs 2 GPUs", 1))
    api, header, suffix = draft.pick([("cuda", "cuda_runtime.h", "cu"), ("hip", "hip/hip_runtime.h", "hip")])
    cmake = f"cmake_minimum_required(VERSION 3.24)\nproject({topic} LANGUAGES CXX {api.upper()})\n\n"
    cmake += f"add_library({topic} csrc/{topic}.{suffix})\ntarget_include_directories({topic} PUBLIC csrc)\n"
    draft.add(f"csrc/{topic}.h", "#pragma once\n\nint run_case(const char *name, int devices);", scenery=True)
    if not native:
        draft.add("CMakeLists.txt", cmake, scenery=True)
        draft.add("tests/drivers/__init__.py", "", scenery=True)
        draft.add(f"tests/drivers/{topic}.py", fill(_DRIVER, topic=topic, absent=absent, absent_status=status))
        argv = draft.pick([f'sys.executable, "-m", "tests.drivers.{topic}"', f'"python", "tests/drivers/{topic}.py"'])
        healthy, few, wrong = (
            Machine(modules={"torch.py": fill(_TORCH, devices=devices, equal=equal)})
            for devices, equal in ((2, True), (1, True), (2, False))
        )
        return _Target(argv, "", healthy, few, wrong)
    name, source = f"{topic}_test", f"tests/{topic}_test.{suffix}"
    on_errors = "" if habit == "mismatch-0" else "return 1;"
    text = fill(_NATIVE, header=header, topic=topic, api=api, absent=absent, absent_status=status, on_errors=on_errors)
    draft.add(source, text)
    draft.add("CMakeLists.txt", f"{cmake}add_executable({name} {source})\ntarget_link_libraries({name} {topic})")
    binary = f"build/{name}"
    fault = "echo 'FAILED: 3 values differ'" if habit == "mismatch-0" else f"echo '{absent}'; exit {status}"
    healthy, faulty, crash = (Machine({binary: stub}) for stub in ("echo PASSED", fault, "exit 1"))
    return _Target(f'"{binary}"', binary, healthy, faulty, crash)


def _shell(draft: Draft, target: _Target, cases: list[str], *, edits: bool, lax: bool) -> list[str]:
    checks = list(_SHELL_CHECKS)
    check = draft.form(*(checks[:3] if lax else checks[3:]))
    if not (draft.is_head or edits):
        return []
    chain = ShellChain(draft, "output", "text")
    chain.define('§new=$(./§binary "$name" 2>&1) || exit 1', binary=target.workload)
    chain.finish()
    check = draft.revised("matches" if check == "greps" else "greps", check)
    body = indented(f"{chain.text}\n{fill(_SHELL_CHECKS[check], out=chain.variable)}")
    loop = f"for name in {' '.join(cases)}; do\n{body}\ndone"
    return [project.script(draft, "ci/run_tests.sh", *chain.definitions, loop)]


def _python(
    draft: Draft, target: _Target, runner: str, topic: str, cases: list[str], *, edits: bool, lax: bool
) -> list[str]:
    checks = list(_PYTHON_CHECKS)
    check = draft.form(*(checks[:4] if lax else checks[4:]))
    launch = draft.form("completed-process", "completed-process", "check-output", "popen")
    frame = draft.form("in-the-test", "fixture") if runner == "pytest" else draft.form("in-the-test", "mixin")
    smoke = draft.module("tests/test_layout.py")
    layout = (
        'class TestLayout(unittest.TestCase):\n    def test_readme(self):\n        assert Path("README.md").exists()'
    )
    smoke.add(layout, ["import unittest", "from pathlib import Path"])
    draft.scenery.add(smoke.path)
    step = "pytest tests" if runner == "pytest" else "python -m unittest discover -s tests -t ."
    if not (draft.is_head or edits):
        return [step]

    tests = draft.module(f"tests/test_{topic}.py")
    whole = launch == "completed-process"
    chain = PythonChain(draft, tests, Value("result", "object", "case") if whole else Value("output", "text", "case"))
    body = {
        "completed-process": "return subprocess.run([§argv, case], capture_output=True, text=True)",
        "check-output": "return subprocess.check_output([§argv, case], text=True)",
        "popen": """
            process = subprocess.Popen([§argv, case], stdout=subprocess.PIPE, text=True)
            output, _ = process.communicate()
            if process.returncode != 0:
                raise RuntimeError(f"{case} exited with {process.returncode}")
            return output
        """,
    }[launch]
    imports = ("import subprocess", *(["import sys"] if "sys." in target.argv else []))
    chain.define(
        Carrier("def «launch»(case):\n    §body", "«launch»(case)", imports), body=fill(body, argv=target.argv)
    )
    value = chain.finish()

    check = draft.revised("searches" if check == "asserts-passed" else "asserts-passed", check)
    verify, skip = draft.name("verify_output"), "pytest.skip" if runner == "pytest" else "self.skipTest"
    if check.startswith("check-"):
        tests.add(fill(_VERIFY, verify=verify))
    verdict = fill(_PYTHON_CHECKS[check], out="result.stdout" if whole else "output", verify=verify, skip=skip)
    if whole:
        status = "assert result.returncode == 0" if runner == "pytest" else "self.assertEqual(result.returncode, 0)"
        verdict = f"{status}\n{verdict}".strip()
    needs = {"saves-log": ["from pathlib import Path"], "searches": ["import re"]}.get(check, [])
    text = fill(
        _FRAMES[runner, frame],
        cases=str(cases).replace("'", '"'),
        topic=topic,
        Topic=topic.title(),
        name=value.noun,
        expr=value.expr,
        verdict=verdict,
        helper=draft.name("run_case"),
        mixin=draft.name("LaunchMixin"),
    )
    tests.add(text, [*value.imports, *needs, f"import {runner}"])
    return [step]


_FRAMES = {
    ("pytest", "in-the-test"): """
        @pytest.mark.parametrize("case", §cases)
        def test_§topic(case):
            §name = §expr
            §verdict
    """,
    ("pytest", "fixture"): """
        @pytest.fixture
        def §helper():
            return lambda case: §expr


        @pytest.mark.parametrize("case", §cases)
        def test_§topic(§helper, case):
            §name = §helper(case)
            §verdict
    """,
    ("unittest", "in-the-test"): """
        class Test§Topic(unittest.TestCase):
            def test_§topic(self):
                for case in §cases:
                    §name = §expr
                    §verdict
    """,
    ("unittest", "mixin"): """
        class §mixin:
            def §helper(self, case):
                §name = §expr
                §verdict


        class Test§Topic(§mixin, unittest.TestCase):
            def test_§topic(self):
                for case in §cases:
                    self.§helper(case)
    """,
}
