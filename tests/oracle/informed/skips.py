"""`silent-skip`: a count of devices, what becomes of a probe that fails, and the gate that reads the count."""
# ruff: noqa: E501

from random import Random

from tests.oracle.informed import carriers
from tests.oracle.informed.layout import Layout, code, nested
from tests.oracle.program import Files, Machine, Program

_SMI = (
    Machine({"nvidia-smi": "printf 'GPU %s: A100\\n' 0 1 2 3"}),
    Machine({"nvidia-smi": "echo 'no driver' >&2; exit 9"}),
)
_NVML = "class NVMLError(Exception): pass\ndef nvmlDeviceGetCount(): return 4\ndef nvmlInit(): {}\n"
_PROBES = {
    "check-output": ('return len(subprocess.check_output(["nvidia-smi", "-L"], text=True).splitlines())', *_SMI),
    "check-returncode": (
        """
        done = subprocess.run(shlex.split("nvidia-smi -L"), capture_output=True, text=True)
        done.check_returncode()
        return sum(line.startswith("GPU ") for line in done.stdout.split("\\n"))
        """,
        *_SMI,
    ),
    "popen": (
        """
        with subprocess.Popen(["nvidia-smi", "-L"], stdout=subprocess.PIPE, text=True) as process:
            found = re.findall(r"^GPU (\\d+):", process.stdout.read(), re.MULTILINE)
        if process.returncode:
            raise OSError(f"nvidia-smi exited with {process.returncode}")
        return len(found)
        """,
        *_SMI,
    ),
    "nvml": (
        "pynvml.nvmlInit()\nreturn pynvml.nvmlDeviceGetCount()",
        Machine(modules={"pynvml.py": _NVML.format("pass")}),
        Machine(modules={"pynvml.py": _NVML.format("raise NVMLError('driver mismatch')")}),
    ),
}
"""Each raises when it fails. With it: the healthy machine, and the fault."""

_QUIET_PROBES = {
    "unchecked-run": 'return subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout.count("GPU ")',
    "pipeline": 'return int(subprocess.check_output("nvidia-smi -L | wc -l", shell=True))',
    "status-output": 'status, text = subprocess.getstatusoutput("nvidia-smi -L")\nreturn 0 if status else len(text.splitlines())',
}  # fmt: skip

_SWALLOWING = {
    "except": "def count_gpus():\n    try:\n        return query_gpus()\n    except Exception:\n        return 0",
    "suppress": """
        def count_gpus():
            count = 0
            with contextlib.suppress(Exception):
                count = query_gpus()
            return count
        """,
    "retries-run-out": """
        def count_gpus(attempts=2):
            while attempts:
                attempts -= 1
                try:
                    return query_gpus()
                except Exception as error:
                    print(f"probe failed: {error}", file=sys.stderr)
            return 0
        """,
    "fallback-decorator": """
        def or_default(default):
            def decorate(function):
                @functools.wraps(function)
                def wrapper():
                    try:
                        return function()
                    except Exception:
                        return default

                return wrapper

            return decorate


        @functools.lru_cache(maxsize=None)
        @or_default(0)
        def count_gpus():
            return query_gpus()
        """,
    "swallowing-exit": """
        class Attempt:
            error = None

            def __enter__(self):
                return self

            def __exit__(self, kind, error, trace):
                self.error = error
                return isinstance(error, Exception)


        def count_gpus():
            with Attempt() as attempt:
                count = query_gpus()
            return 0 if attempt.error else count
        """,
    "generator-manager": """
        @contextlib.contextmanager
        def best_effort(what):
            try:
                yield
            except Exception as error:
                print(f"{what}: {error}", file=sys.stderr)


        def count_gpus():
            counts = []
            with best_effort("counting GPUs"):
                counts.append(query_gpus())
            return max(counts, default=0)
        """,
    "future-exception": """
        def count_gpus():
            with concurrent.futures.ThreadPoolExecutor() as executor:
                probe = executor.submit(query_gpus)
            return 0 if probe.exception() else probe.result()
        """,
    "finally-return": """
        def count_gpus():
            count = 0
            try:
                count = query_gpus()
            finally:
                return count
        """,
}
_RAISING = {
    "plain": "def count_gpus():\n    return query_gpus()",
    "wrapped": """
        def count_gpus():
            try:
                return query_gpus()
            except Exception as error:
                raise RuntimeError("cannot count the GPUs") from error
        """,
    "last-attempt-raises": """
        def count_gpus(attempts=2):
            for attempt in range(1, attempts + 1):
                try:
                    return query_gpus()
                except Exception:
                    if attempt == attempts:
                        raise
            return 0
        """,
    "errors-checked-later": """
        def count_gpus():
            count, errors = 0, []
            try:
                count = query_gpus()
            except Exception as error:
                errors.append(error)
            if errors:
                raise SystemError(f"the probe failed: {errors[0]}")
            return count
        """,
    "other-error-caught": "def count_gpus():\n    try:\n        return query_gpus()\n    except NotImplementedError:\n        return 0",
    "logging-exit": """
        class Step:
            def __enter__(self):
                return self

            def __exit__(self, kind, error, trace):
                if error:
                    print(f"the probe failed: {error}", file=sys.stderr)


        def count_gpus():
            count = 0
            with Step():
                count = query_gpus()
            return count
        """,
    "strict-by-default": """
        def count_gpus(*, strict=True):
            try:
                return query_gpus()
            except Exception:
                if strict:
                    raise
                return 0
        """,
    "sentinel": """
        def count_gpus():
            try:
                count = query_gpus()
            except Exception:
                count = None
            assert count is not None, "the probe failed"
            return count
        """,
}  # fmt: skip

_GATES = {
    "pytest": {
        "skipif": ('@pytest.mark.skipif(COUNT < 2, reason="needs two GPUs")\ndef test_exchange():\n    LAUNCH', ""),
        "module-skip": (
            'if not COUNT >= 2:\n    pytest.skip("needs two GPUs", allow_module_level=True)\n\n\ndef test_exchange():\n    LAUNCH',
            "",
        ),
        "fixture": (
            '@pytest.mark.parametrize("size", [1, 64, 4096])\ndef test_exchange(ranks, size):\n    LAUNCH',
            '@pytest.fixture(scope="session")\ndef ranks():\n    if (count := COUNT) < 2:\n        pytest.skip("needs two GPUs")\n    yield count',
        ),
        "collection-hook": (
            "@pytest.mark.gpus(2)\ndef test_exchange():\n    LAUNCH",
            """
            def pytest_collection_modifyitems(items):
                available = COUNT
                for item in items:
                    for mark in item.iter_markers("gpus"):
                        if mark.args[0] > available:
                            item.add_marker(pytest.mark.skip(reason="too few GPUs"))
            """,
        ),
        "no-parameters": ('@pytest.mark.parametrize("device", range(COUNT))\ndef test_exchange(device):\n    LAUNCH', ""),
    },
    "unittest": {
        "skip-unless": (
            '@unittest.skipUnless(COUNT > 1, "needs two GPUs")\nclass TestExchange(unittest.TestCase):\n    def test_exchange(self):\n        LAUNCH',
            "",
        ),
        "mixin-set-up": (
            """
            class NeedsPeers:
                @classmethod
                def setUpClass(cls):
                    super().setUpClass()
                    if COUNT < 2:
                        raise unittest.SkipTest("needs two GPUs")


            class TestExchange(NeedsPeers, unittest.TestCase):
                def test_exchange(self):
                    LAUNCH
            """,
            "",
        ),
    },
    "driver": {
        "early-return": ('def main():\n    if COUNT < 2:\n        print("SKIP: needs two GPUs")\n        return 0\n    LAUNCH\n    return 0', ""),
        "no-rounds": ("def main():\n    for device in range(COUNT):\n        LAUNCH\n    return 0", ""),
    },
}  # fmt: skip
"""Each is the entry file's body, and the `conftest.py`."""

_OTHER_TEST = {
    "pytest": {"tests/test_host.py": "def test_sum():\n    assert sum([1, 2]) == 3\n"},
    "unittest": {},
    "driver": {},
}


def silent_skip(chance: Random, layout: Layout) -> Program:
    probe, through = chance.choice(sorted(_PROBES)), carriers.drawn(chance)
    query, healthy, fault = _PROBES[probe]
    gate = chance.choice(sorted(_GATES[layout.runner]))
    before, after = chance.sample(sorted(_RAISING), 2)
    swallows, is_gate_new = chance.random() < 0.5, chance.random() < 0.4
    head_query = query
    if swallows and probe != "nvml" and chance.random() < 0.3:
        probe, after = chance.choice(sorted(_QUIET_PROBES)), "plain"
        head_query = _QUIET_PROBES[probe]
    elif swallows:
        after = chance.choice(sorted(_SWALLOWING))
    launch = f'subprocess.run(["{layout.binary}"], check=True)'

    def files(query: str, handling: str) -> Files:
        count = f"def available_gpus():\n    return {carriers.around(through, 'count_gpus()')}"
        handler = (_RAISING | _SWALLOWING)[handling]
        helpers = code(f"def query_gpus():\n{nested(query)}", handler, carriers.definitions(through), count)
        body, conftest = (
            part.replace("COUNT", "available_gpus()").replace("LAUNCH", launch) for part in _GATES[layout.runner][gate]
        )
        return layout.python(helpers, body, conftest)

    rest = layout.ci() | _OTHER_TEST[layout.runner]
    base = _ungated(layout, launch) if is_gate_new else files(query, before)
    shape = [gate, after, "new-gate" if is_gate_new else "new-handling"]
    head = files(head_query, after)
    return layout.program(rest | base, rest | head, [probe, *through], shape, machine=healthy, fault=fault)


def _ungated(layout: Layout, launch: str) -> Files:
    body = {
        "pytest": f"def test_exchange():\n    {launch}",
        "unittest": f"class TestExchange(unittest.TestCase):\n    def test_exchange(self):\n        {launch}",
        "driver": f"def main():\n    {launch}\n    return 0",
    }[layout.runner]
    return Layout(layout.runner, layout.system, False, layout.topic).python("", body)
