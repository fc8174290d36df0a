"""`exit-code-only`: a program that can print SKIP and exit 0, how it is launched, and who reads its output."""
# ruff: noqa: E501

from random import Random

from tests.oracle.informed import carriers
from tests.oracle.informed.layout import Layout, code, nested
from tests.oracle.program import Files, Machine, Program

_SOURCE = """\
#include <cstdio>
#include <cuda_runtime.h>

int count_mismatches(int devices);

int main() {
  int devices = 0;
  cudaGetDeviceCount(&devices);
  if (devices < 2) {
    printf("SKIP: needs two GPUs\\n");
    return 0;
  }
  int mismatches = count_mismatches(devices);
  printf("%s: %d mismatches\\n", mismatches ? "FAIL" : "PASS", mismatches);
  return mismatches != 0;
}
"""
_LAUNCHES = {
    "check-output": "return subprocess.check_output([BINARY, *arguments], text=True)",
    "bytes": """
        done = subprocess.run([BINARY, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == 0, done.stdout
        return done.stdout.decode()
        """,
    "streamed": """
        lines = []
        with subprocess.Popen([BINARY, *arguments], stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                print(line, end="")
                lines.append(line)
        if process.returncode != 0:
            raise RuntimeError(f"exit status {process.returncode}")
        return "".join(lines)
        """,
    "log-file": """
        with tempfile.TemporaryDirectory() as folder:
            log = pathlib.Path(folder) / "run.log"
            with log.open("w") as sink:
                subprocess.check_call([BINARY, *arguments], stdout=sink)
            return log.read_text()
        """,
    "shell": """
        command = shlex.join([BINARY, *arguments])
        return subprocess.run(f"{command} 2>&1", shell=True, check=True, capture_output=True, text=True).stdout
        """,
    "communicate": """
        process = subprocess.Popen([BINARY, *arguments], stdout=subprocess.PIPE, env={**os.environ, "NCCL_DEBUG": "WARN"})
        output, _ = process.communicate()
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, BINARY, output)
        return output.decode("utf-8", errors="replace")
        """,
}  # fmt: skip
"""Each raises if the program fails, and gives its output."""

_READING = {
    "pass-line": 'assert "PASS" in output, output',
    "skip-line": 'if any(line.startswith("SKIP") for line in output.splitlines()):\n    raise RuntimeError(output)',
    "pattern": """
        found = re.search(r"PASS: (?P<wrong>\\d+) mismatches", output)
        assert found and int(found["wrong"]) == 0, output
        """,
    "tally": """
        tally = collections.Counter(line.partition(":")[0] for line in output.splitlines())
        assert tally["PASS"] >= 1 and not tally["SKIP"], tally
        """,
    "match": """
        match output.split():
            case ["PASS:", *_]:
                pass
            case _:
                raise AssertionError(output)
        """,
    "for-else": """
        for line in output.splitlines():
            if line.startswith("PASS"):
                break
        else:
            raise AssertionError("no result was printed")
        """,
    "flag-on": 'if check_text:\n    assert "SKIP" not in output, output',
}
_NOT_READING = {
    "printed": "print(output)",
    "tail-printed": 'for line in output.splitlines()[-20:]:\n    print(f"  | {line}")',
    "kept": 'with tempfile.TemporaryFile("w") as log:\n    log.write(output)',
    "answer-dropped": 'return "PASS" in output',
    "flag-off": 'if check_text:\n    assert "SKIP" not in output, output',
    "lazy-check": 'return (line.startswith("PASS") or sys.exit(line) for line in output.splitlines())',
}
_USERS = {
    "pytest": {
        "parameters": '@pytest.mark.parametrize("size", ["8", "4096"])\ndef test_exchange(size):\n    run_case(size)',
        "factory-fixture": """
            @pytest.fixture
            def exchange():
                return functools.partial(run_case, "--check")


            def test_exchange(exchange):
                exchange("4096")
            """,
    },
    "unittest": {
        "subtests": """
            class TestExchange(unittest.TestCase):
                def test_exchange(self):
                    for size in ("8", "4096"):
                        with self.subTest(size=size):
                            run_case(size)
            """,
    },
    "driver": {
        "failures": """
            def main():
                failed = []
                for size in ("8", "4096"):
                    try:
                        run_case(size)
                    except Exception as error:
                        failed.append(f"{size}: {error}")
                print(*failed, sep="\\n")
                return 1 if failed else 0
            """,
        "pool": """
            def main():
                with concurrent.futures.ThreadPoolExecutor(2) as workers:
                    list(workers.map(run_case, ["8", "4096"]))
                return 0
            """,
    },
}


def exit_code_only(chance: Random, layout: Layout) -> Program:
    launch, through = chance.choice(sorted(_LAUNCHES)), carriers.drawn(chance)
    user = chance.choice(sorted(_USERS[layout.runner]))
    before, after = chance.sample(sorted(_READING), 2)
    after = chance.choice(sorted(_NOT_READING)) if chance.random() < 0.5 else after

    def files(reading: str) -> Files:
        flag = {"flag-on": ", check_text=True", "flag-off": ", check_text=False"}.get(reading, "")
        helpers = code(
            f'BINARY = "{layout.binary}"',
            f"def launch(*arguments):\n{nested(_LAUNCHES[launch])}",
            carriers.definitions(through),
            f"def review(output{flag}):\n{nested((_READING | _NOT_READING)[reading])}",
            f"def run_case(*arguments):\n    review({carriers.around(through, 'launch(*arguments)')})",
        )
        return layout.python(helpers, _USERS[layout.runner][user])

    name = layout.binary.removeprefix("build/")
    rest = layout.ci() | {
        f"src/{name}.cu": _SOURCE,
        "CMakeLists.txt": f"project(kernels LANGUAGES CUDA)\nadd_executable({name} src/{name}.cu src/compare.cu)\n",
    }
    fault = Machine({layout.binary: 'echo "SKIP: needs two GPUs"'})
    crash = Machine({layout.binary: 'echo "FAIL: 3 mismatches"; exit 1'})
    shape = [user, before, after]
    return layout.program(
        rest | files(before), rest | files(after), [launch, *through], shape, fault=fault, crash=crash
    )
