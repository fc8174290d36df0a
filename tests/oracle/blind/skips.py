"""Pull requests that guard GPU tests by a probe, a build or an import: `silent-skip`.

How a failure is handled and how the result is used are drawn apart, so only a run tells what the two do together.
"""

from tests.oracle.blind import project
from tests.oracle.blind.draft import Draft, Module, fill
from tests.oracle.blind.python_carriers import Carrier
from tests.oracle.blind.python_chain import PythonChain, Value
from tests.oracle.blind.shell_chain import ShellChain
from tests.oracle.program import Machine, Run

# The command, what it prints on a healthy machine, and how Python and bash count the devices in that.
_PROBES = (
    ("nvidia-smi -L", "GPU 0: H100\nGPU 1: H100", "len(output.splitlines())", "wc -l"),
    ("nvidia-smi --query-gpu=index --format=csv,noheader", "0\n1", "len(output.split())", "wc -l"),
    ("rocminfo", "  Device Type: GPU\n  Device Type: GPU", 'output.count("GPU")', "awk '/GPU/ {n++} END {print n+0}'"),
    ("rocm_agent_enumerator", "gfx942\ngfx942", 'sum("gfx" in line for line in output.splitlines())', "wc -l"),
)
_FAILS = 'echo "failed to initialise the driver" >&2; exit 1'

_READS = {
    "check-output": "output = subprocess.check_output(§argv, text=True)",
    "check-true": "output = subprocess.run(§argv, capture_output=True, text=True, check=True).stdout",
    "status-raises": """
        result = subprocess.run(§argv, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"cannot list the GPUs: {result.stderr}")
        output = result.stdout
    """,
    "status-ignored": "output = subprocess.run(§argv, capture_output=True, text=True).stdout",
    "status-to-zero": """
        result = subprocess.run(§argv, capture_output=True, text=True)
        if result.returncode != 0:
            return 0
        output = result.stdout
    """,
}
_CATCH = "def «safe_§noun»():\n    try:\n        return §expr\n    except §caught as error:\n        §then"
_HANDLERS = {
    "except-zero": (_CATCH, 'logging.warning("assuming none: %s", error)\nreturn 0'),
    "suppress": (
        "def «safe_§noun»():\n    with contextlib.suppress(§caught):\n        return §expr\n    return 0",
        "",
    ),
    "fallback-decorator": (
        """
        def «or_else»(default):
            def decorate(function):
                def wrapper():
                    try:
                        return function()
                    except §caught as error:
                        §then

                return wrapper

            return decorate


        @«or_else»(0)
        def «safe_§noun»():
            return §expr
        """,
        'logging.warning("%s failed: %s", function.__name__, error)\nreturn default',
    ),
    "retry-then-zero": (
        """
        def «safe_§noun»():
            for attempt in range(3):
                try:
                    return §expr
                except §caught as error:
                    logging.warning("attempt %d failed: %s", attempt, error)
            return 0
        """,
        "",
    ),
    "wrap": (_CATCH, 'raise RuntimeError("this runner is broken") from error'),
    "log-and-raise": (_CATCH, 'logging.error("cannot inspect this runner: %s", error)\nraise'),
    "retry-then-raise": (
        """
        def «safe_§noun»():
            for attempt in range(3):
                try:
                    return §expr
                except §caught as error:
                    logging.warning("attempt %d failed: %s", attempt, error)
            raise RuntimeError("this runner is broken")
        """,
        "",
    ),
    "named-code": (_CATCH, 'if getattr(error, "returncode", None) == 6:  # no devices\n    return 0\nraise'),
    "assume-enough": (_CATCH, 'logging.warning("assuming a full node: %s", error)\nreturn 8'),
}
_LENIENT, _STRICT, _FOR_PROBES = list(_HANDLERS)[:4], list(_HANDLERS)[4:7], list(_HANDLERS)[7:]

_SHELL_READS = {
    "checked": '§new=$(§probe | §count) || { echo "cannot list the GPUs" >&2; exit 1; }',
    "captured-first": 'listing=$(§probe) || exit 1\n§new=$(echo "$listing" | §count)',
    "bare": "§new=$(§probe | §count)",
    "or-zero": "§new=$(§probe 2> /dev/null | §count) || §new=0",
    "or-true": "§new=$(§probe 2> /dev/null | §count || true)",
    "exported": "export §new=$(§probe | §count)",
    "if-else": 'if listing=$(§probe); then\n  §new=$(echo "$listing" | §count)\nelse\n  §new=0\nfi',
}
_SHELL_GUARDS = {
    "exit-zero": 'if ((§n < 2)); then\n  echo "needs 2 GPUs, skipping"\n  exit 0\nfi\n\n§work',
    "or-exit": '[ "$§n" -ge 2 ] || exit 0\n\n§work',
    "if-enough": 'if [[ $§n -ge 2 ]]; then\n  §work\nelse\n  echo "skipping the multi-GPU tests"\nfi',
    "zero-is-an-error": """
        if ((§n == 0)); then
          echo "no GPU on a GPU runner" >&2
          exit 1
        elif ((§n < 2)); then
          echo "needs 2 GPUs, skipping"
          exit 0
        fi

        §work
    """,
}


def write(draft: Draft) -> Run:
    topic, cases = project.subject(draft)
    binary = f"build/{topic}_test"
    lean = draft.chance(0.58)
    language = draft.form("pytest", "pytest", "pytest", "unittest", "bash", "bash")
    if language == "bash":
        steps, machine, fault = _shell(draft, binary, cases[:3], lean=lean)
    else:
        steps, machine, fault = _python(draft, language, topic, cases[:3], lean=lean)
    lane = project.workflow(draft, [project.INSTALL, *steps])
    return Run(lane, machine | Machine({binary: "echo PASSED"}), binary, fault)


def _probe(draft: Draft) -> tuple[str, str, str, Machine, Machine]:
    command, output, in_python, in_shell = draft.pick(_PROBES)
    name = command.split()[0]
    return command, in_python, in_shell, Machine({name: f"echo '{output}'"}), Machine({name: _FAILS})


def _shell(draft: Draft, binary: str, cases: list[str], *, lean: bool) -> tuple[list[str], Machine, Machine]:
    command, _, count, machine, fault = _probe(draft)
    edits = draft.form("new-guard", "edited-probe") == "edited-probe"
    reads = list(_SHELL_READS)
    read = draft.form(*(reads[2:] if lean else reads[:3]))
    guard = draft.form(*_SHELL_GUARDS) if draft.chance(0.7) else draft.form("exit-zero")
    # Without pipefail, or with a function whose status is dropped, no form of the probe is a safe base.
    loose = not edits and draft.chance(0.5 if lean else 0.1)
    work = f'for name in {" ".join(cases)}; do\n  ./{binary} "$name" | grep PASSED || exit 1\ndone'
    parts = [work]
    if draft.is_head or edits:
        chain = ShellChain(draft, "gpu_count", "number", strict=not loose)
        before = "captured-first" if read == "checked" else "checked"
        chain.define(_SHELL_READS[draft.revised(before, read)], probe=command, count=count)
        chain.finish()
        parts = [*chain.definitions, chain.text, fill(_SHELL_GUARDS[guard], n=chain.variable, work=work)]
    step = project.script(draft, "ci/multi_gpu.sh", *parts, options="-eu" if loose else "-euo pipefail")
    return [project.BUILD, step], machine, fault


def _python(
    draft: Draft, runner: str, topic: str, cases: list[str], *, lean: bool
) -> tuple[list[str], Machine, Machine]:
    subject = draft.form("probe", "probe", "probe", "probe", "build", "import")
    edits = draft.form("new-guard", "edited-probe") == "edited-probe"
    guard = draft.form(*(_PYTEST_GUARDS if runner == "pytest" else _UNITTEST_GUARDS))
    verdict = draft.form(*["skips"] * 6, "fails-on-zero") if guard not in _DECLARATIVE else "skips"
    strict = _STRICT + _FOR_PROBES if subject == "probe" else _STRICT
    handler = draft.form(*(_LENIENT if lean else strict), "no-handler")
    reads = list(_READS)
    read = draft.form(*(reads[3:] if lean and handler == "no-handler" else reads[:3]))
    caught = draft.pick(["Exception", "Exception", "(OSError, ImportError, RuntimeError, subprocess.SubprocessError)"])
    command, count, _, machine, fault = _probe(draft)
    steps = [project.BUILD, "pytest tests" if runner == "pytest" else "python -m unittest discover -s tests -t ."]
    tests = draft.module(f"tests/test_{topic}.py")
    if subject == "build":
        machine, fault = Machine(), Machine({"make": 'echo "nvcc fatal: unsupported architecture" >&2; exit 2'})
        draft.add("Makefile", f"kernels:\n\tnvcc -shared -o build/lib{topic}.so csrc/{topic}.cu")
    elif subject == "import":
        draft.add(f"{topic}_kernels/__init__.py", "", scenery=True)
        draft.add(f"{topic}_kernels/ops.py", f'import torch\n\ntorch.ops.load_library("build/lib{topic}.so")')
        machine = Machine(modules={"torch.py": "class ops:\n    load_library = str\n", "triton.py": ""})
        fault = Machine(files={f"{topic}_kernels/ops.py": 'raise ImportError("undefined symbol: launch")\n'})
    if not (draft.is_head or edits):
        _tests(tests, runner, topic, cases)
        return steps, machine, fault

    user = draft.module("tests/conftest.py") if guard in _IN_CONFTEST else tests
    noun = {"probe": "gpu_count", "build": "built", "import": "loaded"}[subject]
    chain = PythonChain(draft, user, Value(noun, "number"))
    # The base of an edit raises, and differs from every head.
    read = draft.revised("check-true" if read == "check-output" else "check-output", read)
    _source(chain, subject, read, topic, command, count)
    chain.carry(draft.random.randint(0, 2))
    if draft.is_head and handler != "no-handler":
        code, then = _HANDLERS[handler]
        imports = [f"import {name}" for name in ("contextlib", "logging", "subprocess") if name in code + then + caught]
        chain.define(Carrier(code, "«safe_§noun»()", tuple(imports)), caught=caught, then=then)
    _guard(draft, chain.finish(), user, tests, (runner, guard, verdict), topic, cases)
    return steps, machine, fault


def _source(chain: PythonChain, subject: str, read: str, topic: str, command: str, count: str) -> None:
    lenient = read in ("status-ignored", "status-to-zero")
    imports = ["import subprocess"]
    if subject == "probe":
        argv = str(command.split()).replace("'", '"')
        name, body = "count_gpus", f"{fill(_READS[read], argv=argv)}\nreturn {count}"
    elif subject == "build":
        name = "build_kernels"
        body = {
            "check-output": 'subprocess.check_call(["make", "kernels"])\nreturn True',
            "check-true": 'subprocess.run(["make", "kernels"], check=True)\nreturn True',
            "status-raises": 'if subprocess.call(["make", "kernels"]):\n    raise OSError("no build")\nreturn True',
        }.get(read, 'return subprocess.run(["make", "kernels"]).returncode == 0')
    else:
        name, imports = "load_extension", []
        body = f"from {topic}_kernels import ops\n\nreturn ops is not None"
        if read == "check-true":
            body = f"import {topic}_kernels.ops\n\nreturn True"
        elif lenient:
            body = f"try:\n    import {topic}_kernels.ops\nexcept ImportError:\n    return False\nreturn True"
        elif read == "status-raises":
            optional = "try:\n    import triton\nexcept Exception:\n    return False\nreturn True"
            body = f"import {topic}_kernels.ops\n\n{optional}"
            chain.draft.shape.append("optional-third-party")
    chain.define(Carrier("def «§name»():\n    §body", "«§name»()", tuple(imports)), name=name, body=body)


_PYTEST_GUARDS = {
    "skipif": "§mark = pytest.mark.skipif(§lacking, reason=§reason)",
    "pytestmark": "pytestmark = pytest.mark.skipif(§lacking, reason=§reason)",
    "in-the-test": "",
    "fixture": "@pytest.fixture\ndef §fixture():\n    §check",
    "autouse-fixture": '@pytest.fixture(scope="session", autouse=True)\ndef §fixture():\n    §check',
    "runtest-hook": "def pytest_runtest_setup(item):\n    §check",
    "collection-hook": """
        def pytest_collection_modifyitems(config, items):
            if §lacking:
                for item in items:
                    item.add_marker(pytest.mark.skip(reason=§reason))
    """,
}
_UNITTEST_GUARDS = {
    "skip-if": "",
    "set-up": "",
    "set-up-class": "",
    "mixin": "class §mixin:\n    def setUp(self):\n        super().setUp()\n        §check",
}
_DECLARATIVE = ("skipif", "pytestmark", "collection-hook", "skip-if")
_IN_CONFTEST = ("fixture", "autouse-fixture", "runtest-hook", "collection-hook")


def _guard(
    draft: Draft, value: Value, user: Module, tests: Module, how: tuple[str, str, str], topic: str, cases: list[str]
) -> None:
    runner, guard, verdict = how
    lacking, reason = {
        "gpu_count": ("{} < 2", '"needs 2 GPUs"'),
        "built": ("not {}", '"the kernels are not built"'),
        "loaded": ("not {}", '"the extension is not available"'),
    }[value.noun]
    skip = "pytest.skip" if runner == "pytest" else "raise unittest.SkipTest"
    check = f"if {lacking.format(value.expr)}:\n    {skip}({reason})"
    if verdict == "fails-on-zero":
        check = f'found = {value.expr}\nassert found, "this runner is broken"'
        if value.noun == "gpu_count":
            check += f"\nif found < 2:\n    {skip}({reason})"
    mark, fixture, mixin = draft.name("requires_gpus"), draft.name("gpus"), draft.name("GpuMixin")
    condition = lacking.format(value.expr)
    user.imports |= {line for line in value.imports if f"from {user.name} " not in line} | {f"import {runner}"}
    if template := (_PYTEST_GUARDS | _UNITTEST_GUARDS)[guard]:
        user.add(fill(template, lacking=condition, reason=reason, check=check, mark=mark, fixture=fixture, mixin=mixin))
    pieces = {
        "skipif": {"decorator": f"@{mark}"},
        "in-the-test": {"first": check},
        "fixture": {"decorator": f'@pytest.mark.usefixtures("{fixture}")'},
        "skip-if": {"decorator": f"@unittest.skipIf({condition}, {reason})"},
        "set-up": {"first": fill("def setUp(self):\n    §check", check=check) + "\n"},
        "set-up-class": {"first": fill("@classmethod\ndef setUpClass(cls):\n    §check", check=check) + "\n"},
        "mixin": {"bases": f"{mixin}, "},
    }
    _tests(tests, runner, topic, cases, **pieces.get(guard, {}))


def _tests(
    tests: Module, runner: str, topic: str, cases: list[str], decorator: str = "", first: str = "", bases: str = ""
) -> None:
    template = {
        "pytest": """
            §decorator
            @pytest.mark.parametrize("case", §cases)
            def test_§topic(case):
                §first
                result = subprocess.run(["build/§{topic}_test", case], capture_output=True, text=True, check=True)
                assert "PASSED" in result.stdout
        """,
        "unittest": """
            §decorator
            class Test§Topic(§{bases}unittest.TestCase):
                §first
                def test_§topic(self):
                    for case in §cases:
                        output = subprocess.check_output(["build/§{topic}_test", case], text=True)
                        self.assertIn("PASSED", output)
        """,
    }[runner]
    listed = str(cases).replace("'", '"')
    text = fill(template, decorator=decorator, first=first, bases=bases, cases=listed, topic=topic, Topic=topic.title())
    tests.add(text, ["import subprocess", f"import {runner}"])
