"""A lane that launches a benchmark for each case, each under a cap. Both rules about time are asked of these."""

from dataclasses import dataclass
from typing import Literal

from tests.oracle.blind import project
from tests.oracle.blind.draft import Draft, fill
from tests.oracle.blind.python_chain import PythonChain, Value
from tests.oracle.blind.shell_chain import ShellChain, indented


@dataclass(frozen=True)
class Sweep:
    topic: str
    cases: list[str]
    cap: int
    """Seconds for each launch."""
    carried: Literal["cases", "cap"]
    """Which of the two goes through carriers."""
    dtypes: tuple[str, ...] = ()
    """Each case runs once for each of these, if there are any."""
    disabled: tuple[str, ...] = ()
    attempts: int = 1
    parallel: bool = False
    remark: str = ""
    """A comment beside the cap where it is used."""

    @property
    def binary(self) -> str:
        return f"build/{self.topic}_bench"

    @property
    def launches(self) -> int:
        """What the author would count. The truth is measured."""
        return len(self.cases) * max(len(self.dtypes), 1)


def write(draft: Draft, language: str, sweep: Sweep) -> tuple[str, str]:
    """Returns the command that runs the sweep, and the file that launches."""
    return _shell(draft, sweep) if language == "bash" else _python(draft, language, sweep)


def _shell(draft: Draft, sweep: Sweep) -> tuple[str, str]:
    loop = draft.form("for", "for", "indexed", "while-read")
    options = draft.pick(["", "", "--foreground ", "--signal=KILL "])
    chain = ShellChain(draft, *(("cases", "names") if sweep.carried == "cases" else ("case_timeout", "number")))
    if sweep.carried == "cases":
        chain.store(sweep.cases, list(sweep.disabled))
        chain.finish()
        cases, cap = chain.variable, draft.name("CASE_TIMEOUT")
        plain = f"{cap}={sweep.cap}"
    else:
        chain.store(sweep.cap)
        chain.finish()
        cases, cap = draft.name("CASES"), chain.variable
        plain = f'{cases}="{" ".join(sweep.cases)}"'
    dtype = ' --dtype "$dtype"' if sweep.dtypes else ""
    launch = f'timeout {options}"${cap}" ./{sweep.binary} "$name"{dtype}'
    after = 'exit "$status"'
    if sweep.parallel:
        body = f"{launch} &\npids+=($!)"
        after = f'for pid in "${{pids[@]}}"; do\n  wait "$pid" || status=1\ndone\n{after}'
    elif sweep.attempts > 1:
        retry = f'if {launch}; then\n  passed=1\n  break\nfi\necho "$name: attempt $attempt failed" >&2'
        body = f"passed=0\nfor attempt in $(seq {sweep.attempts}); do\n{indented(retry)}\ndone\n((passed)) || status=1"
    else:
        body = f"{launch} || status=1" + (sweep.remark and f"  # {sweep.remark}")
    if sweep.dtypes:
        body = f"for dtype in {' '.join(sweep.dtypes)}; do\n{indented(body)}\ndone"
    template = {
        "for": "for name in $§cases; do\n  §body\ndone",
        "indexed": 'read -r -a queue <<< "$§cases"\nfor ((i = 0; i < ${#queue[@]}; i++)); do\n'
        '  name="${queue[i]}"\n  §body\ndone',
        "while-read": "while read -r name; do\n  §body\ndone < <(printf '%s\\n' $§cases)",
    }[loop]
    start = "status=0\npids=()" if sweep.parallel else "status=0"
    main = f"{start}\n{fill(template, cases=cases, body=body)}\n{after}"
    path = "ci/run_benchmarks.sh"
    return project.script(draft, path, *chain.definitions, f"{plain}\n{chain.text}", main), path


_DRIVER = """
    def §run(case§dtype_param):
        for attempt in range(§attempts):
            try:
                §launch
                return True
            except subprocess.SubprocessError as error:
                print(f"{case}: attempt {attempt + 1} failed: {error}")
        return False
"""
_DRIVER_ONCE = """
    def §run(case§dtype_param):
        try:
            §launch
        except subprocess.SubprocessError as error:
            print(f"{case} failed: {error}")
            return False
        return True
"""
_MAIN = """
    def main():
        jobs = §jobs
        §results
        return 0 if all(results) else 1


    if __name__ == "__main__":
        sys.exit(main())
"""
_POOL = """
    with ThreadPoolExecutor(max_workers=len(jobs)) as pool:
        futures = [pool.submit(§run, §job) for job in jobs]
        results = [future.result() for future in futures]
"""
_TESTS = {
    "parametrize": """
        §dtype_mark
        @pytest.mark.parametrize("case", §cases)
        def test_§topic(case§dtype_param):
            §launch
    """,
    "fixture-params": """
        @pytest.fixture(params=§cases)
        def case(request):
            return request.param


        §dtype_mark
        def test_§topic(case§dtype_param):
            §launch
    """,
    "generate-tests": """
        def pytest_generate_tests(metafunc):
            if "case" in metafunc.fixturenames:
                metafunc.parametrize("case", §cases)


        §dtype_mark
        def test_§topic(case§dtype_param):
            §launch
    """,
    "test-class": """
        @pytest.mark.parametrize("case", §cases)
        class Test§Topic:
            §dtype_mark
            def test_§topic(self, case§dtype_param):
                §launch
    """,
    "sub-tests": """
        class Test§Topic(unittest.TestCase):
            def setUp(self):
                self.jobs = §jobs

            def test_§topic(self):
                for case§dtype_param in self.jobs:
                    with self.subTest(case=case):
                        §launch
    """,
}


def _python(draft: Draft, language: str, sweep: Sweep) -> tuple[str, str]:
    frame = draft.form(*list(_TESTS)[:4]) if language == "pytest" else "sub-tests"
    entry = draft.pick(["benchmarks/__main__.py", "benchmarks/nightly.py"])
    user = draft.module(entry if language == "driver" else f"tests/test_{sweep.topic}.py")
    if sweep.carried == "cases":
        chain = PythonChain(draft, user, Value("cases", "names"))
        chain.store(sweep.cases, list(sweep.disabled))
        value = chain.finish()
        cases, cap = value.expr, draft.name("CASE_TIMEOUT")
        user.add(f"{cap} = {sweep.cap}")
    else:
        chain = PythonChain(draft, user, Value("case_timeout", "number"))
        chain.store(sweep.cap)
        value = chain.finish()
        cases, cap = draft.name("CASES"), value.expr
        user.add(f"{cases} = {sweep.cases}".replace("'", '"'))
    dtypes = str(list(sweep.dtypes)).replace("'", '"')
    launch = """
        subprocess.run(
            ["§binary", case§dtype],
            check=True,
            timeout=§cap,§remark
        )
    """
    dtype, remark = ', "--dtype", dtype' if sweep.dtypes else "", sweep.remark and f"  # {sweep.remark}"
    values = {
        "launch": fill(launch, binary=sweep.binary, dtype=dtype, cap=cap, remark=remark),
        "cases": cases,
        "jobs": f"list(itertools.product({cases}, {dtypes}))" if sweep.dtypes else cases,
        "dtype_param": ", dtype" if sweep.dtypes else "",
        "dtype_mark": f'@pytest.mark.parametrize("dtype", {dtypes})' if sweep.dtypes else "",
        "topic": sweep.topic,
        "Topic": sweep.topic.title(),
        "run": draft.name("run_case"),
        "job": "*job" if sweep.dtypes else "job",
        "attempts": sweep.attempts,
    }
    imports = [*value.imports, "import subprocess"]
    if sweep.dtypes and language != "pytest":
        imports.append("import itertools")
    if language != "driver":
        user.add(fill(_TESTS[frame], **values), [*imports, f"import {language}"])
        return f"pytest {user.path}" if language == "pytest" else f"python -m unittest {user.name}", user.path
    user.add(fill(_DRIVER if sweep.attempts > 1 else _DRIVER_ONCE, **values), [*imports, "import sys"])
    results = fill(_POOL if sweep.parallel else "results = [§run(§job) for job in jobs]", **values)
    pool = ["from concurrent.futures import ThreadPoolExecutor"] if sweep.parallel else []
    user.add(fill(_MAIN, results=results, **values), pool)
    return f"python -m {user.name.removesuffix('.__main__')}", user.path
