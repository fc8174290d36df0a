"""Puts helpers, the code that uses them and a lane into a repository."""

import ast
import re
from dataclasses import dataclass, replace
from random import Random
from textwrap import dedent, indent

from tests.oracle.program import Files, Machine, Program, Run

_MODULES = """argparse collections contextlib copy csv dataclasses enum functools itertools json operator os pathlib re
    shlex subprocess sys tempfile tomllib types typing unittest concurrent.futures pynvml pytest yaml"""
_WORKFLOW = """\
name: GPU
on: pull_request
jobs:
  test:
    runs-on: [self-hosted, gpu]
{comment}    timeout-minutes: {minutes}
    steps:
      - uses: actions/checkout@v4
      - run: {command}
"""
_SCRIPT = "ci/run_gpu.sh"
_SPOKEN_FOR = re.compile(r"test_|Test|pytest|main$|NUM_CASES$|__")


def code(*parts: str) -> str:
    """Top-level definitions, one after another."""
    return "\n\n\n".join(dedent(part).strip("\n").rstrip() for part in parts if part.strip()) + "\n"


def nested(text: str, levels: int = 1) -> str:
    return indent(dedent(text).strip("\n").rstrip(), "    " * levels)


def _defined(text: str) -> list[str]:
    names = []
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign):
            names += [target.id for target in node.targets if isinstance(target, ast.Name)]
    return sorted(set(names))


def module(text: str, helpers: str = "") -> str:
    """The text below the imports that it needs. `helpers` is the text of `harness.py`."""
    used = {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    lines = [f"import {name}\n" for name in _MODULES.split() if name.partition(".")[0] in used]
    if taken := [name for name in _defined(helpers) if name in used]:
        lines.append(f"\nfrom harness import {', '.join(taken)}\n")
    return f"{''.join(lines)}\n\n{text}".lstrip("\n")


@dataclass(frozen=True)
class Layout:
    runner: str
    """`pytest`, `unittest` or `driver`."""
    system: str
    """`workflow`, `script` (a workflow that calls one) or `slurm`."""
    is_split: bool
    """The helpers have a module of their own."""
    topic: str

    @classmethod
    def drawn(cls, chance: Random, *, moved: bool) -> "Layout":
        return cls(
            chance.choice(["pytest", "pytest", "unittest", "driver", "driver"]),
            chance.choice(["workflow", "script", "slurm"]),
            (chance.random() < 0.6) != moved,
            chance.choice(["allreduce", "broadcast", "gemm", "peer_copy", "scatter", "softmax", "stencil"]),
        )

    @property
    def folder(self) -> str:
        return "ci" if self.runner == "driver" else "tests"

    @property
    def entry(self) -> str:
        return f"ci/run_{self.topic}.py" if self.runner == "driver" else f"tests/test_{self.topic}.py"

    @property
    def binary(self) -> str:
        return f"build/{self.topic}_test"

    @property
    def lane(self) -> str:
        return "ci/gpu.sbatch" if self.system == "slurm" else ".github/workflows/gpu.yml"

    @property
    def script(self) -> str:
        """The file that holds the command."""
        return _SCRIPT if self.system == "script" else self.lane

    def python(self, helpers: str, body: str, conftest: str = "") -> Files:
        if self.runner == "driver":
            body = code(body, 'if __name__ == "__main__":\n    sys.exit(main())')
        if not self.is_split and not conftest:
            return {self.entry: module(code(helpers, body))}
        if not self.is_split:
            return {"tests/conftest.py": module(code(helpers, conftest)), self.entry: module(code(body))}
        files = {f"{self.folder}/harness.py": module(code(helpers)), self.entry: module(code(body), code(helpers))}
        return files | ({"tests/conftest.py": module(code(conftest), code(helpers))} if conftest else {})

    def ci(self, minutes: int = 120, comment: str = "", setup: str = "", prefix: str = "") -> Files:
        """`comment` stands at the limit. `setup` and `prefix` go before the command, where that is in a script."""
        command = {
            "pytest": "python -m pytest -q tests",
            "unittest": "python -m unittest discover -s tests",
            "driver": f"python {self.entry}",
        }[self.runner]
        body = f"set -euo pipefail\n\n{setup}{prefix}{command}\n"
        if self.system == "slurm":
            limit = f"#SBATCH --time={minutes // 60:02}:{minutes % 60:02}:00\n"
            return {self.lane: f"#!/bin/bash\n#SBATCH --gpus=4\n{comment and f'# {comment}' + chr(10)}{limit}{body}"}
        step = f"bash {_SCRIPT}" if self.system == "script" else command
        workflow = _WORKFLOW.format(comment=comment and f"    # {comment}\n", minutes=minutes, command=step)
        return {self.lane: workflow} | ({_SCRIPT: f"#!/bin/bash\n{body}"} if self.system == "script" else {})

    def program(self, base: Files, head: Files, carriers: list[str], shape: list[str], **run) -> Program:
        """Any file that is run or read may be the place of the finding."""
        machine = Machine({self.binary: 'echo "PASS: 0 mismatches"'}) | run.pop("machine", Machine())
        places = tuple(path for path in head if not path.startswith("src/") and path != "CMakeLists.txt")
        plan = Run(self.lane, machine, self.binary, **run)
        return Program("", 0, base, head, places, tuple(carriers), plan, (self.runner, self.system, *shape))


def renamed(program: Program) -> Program:
    sources = [text for files in (program.base, program.head) for path, text in files.items() if path.endswith(".py")]
    names = sorted({name for text in sources for name in _defined(text) if not _SPOKEN_FOR.match(name)})
    new = {
        name: f"K{n}" if name.isupper() else f"Thing{n}" if name[0].isupper() else f"step{n}"
        for n, name in enumerate(names)
    }

    def rewritten(text: str) -> str:
        return re.sub(r"(?<![\w.\"/-])\w+", lambda word: new.get(word[0], word[0]), text)

    base, head = (
        {p: rewritten(t) if p.endswith(".py") else t for p, t in files.items()}
        for files in (program.base, program.head)
    )
    return replace(program, base=base, head=head)
