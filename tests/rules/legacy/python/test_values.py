import ast

import pytest

from rules.core.values import HOLE, ROOT, Value
from rules.legacy.python.data import Gap, Opaque, items_of
from rules.legacy.python.module import load
from rules.legacy.python.values import Frame, evaluate
from tests.repos import project_of

HELPER = """
import os
CAP = 5 * 60

def setting(name, default):
    raw = os.environ.get(name, "").strip()
    if not raw:
        return default
    try:
        return int(raw)
    except ValueError as error:
        raise RuntimeError(name) from error
"""


def shown(code, frame=None):
    """The value of the argument of the one call of `show`."""
    with project_of({"tests/test_a.py": code, "tests/helper.py": HELPER}) as project:
        module = load(project, "tests/test_a.py")
        [call] = [call for call in module.source.nodes(ast.Call) if getattr(call.func, "id", "") == "show"]
        return evaluate(module, call.args[0], frame)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("A = 30\nshow(A * 60)", 1800),
        ("A = 1\nA = 2\nshow(A)\nA = 3", 2),
        ("def f():\n    show(A)\nA = 1\nA += 2", 3),
        ("a, (b, c) = 1, (2, 3)\nshow(c)", 3),
        ("from helper import CAP\nshow(CAP)", 300),
        ("import helper as h\nshow(h.CAP)", 300),
        ("from helper import *\nshow(CAP)", 300),
        ("class T:\n    CAP = 7\nclass U(T):\n    def f(self):\n        show(self.CAP)", 7),
        ("A = 1\nif True:\n    A = 2\nelse:\n    A = 3\nshow(A)", 2),
        ("show([n * 2 for n in range(4) if n % 2])", [2, 6]),
        ("import itertools\nshow(len(list(itertools.product([1, 2], [x, y, z]))))", 6),
        ("from pathlib import Path\nshow(Path(__file__).resolve().parents[1] / 'bin')", f"{ROOT}/bin"),
        ("def f(n):\n    show(f'-np {n}')", f"-np {HOLE}"),
        ("import torch\nshow([torch.half, *rest])", [Opaque("torch.half"), Gap()]),
        (
            "def f(v):\n    cmd = ['a']\n    cmd += ['b']\n    if v:\n        cmd.append('c')\n    show(cmd)",
            ["a", "b", Gap()],
        ),
        ("def double(n, by=2):\n    return n * by\nshow(double(4))", 8),
        ("D = {'a': 1}\nD['b'] = 2\nshow(sum(D.values()))", 3),
    ],
)
def test_known(code, expected):
    assert shown(code).data == expected


@pytest.mark.parametrize(
    "code",
    [
        "A = 1\nif maybe():\n    A = 2\nshow(A)",
        "A = 1\nfor _ in things:\n    show(A)\n    A = 2",
        "A = 1\ndef f():\n    global A\n    A = 2\ndef g():\n    show(A)",
        "try:\n    A = probe()\nexcept OSError:\n    A = 0\nshow(A)",
        "L = []\nfor x in things:\n    L.append(x)\nshow(len(L))",
        "import os\nshow(os.environ.get('CAP', 60))",
        "D = {}\nfor x in things:\n    D.setdefault(x, []).append(x)\nshow(not D)",
        "L = []\nfill(L)\nshow(len(L))",
        "L = [1]\ndef register(x):\n    L.append(x)\nshow(len(L))",
        "show(9**9**9)",
        "show(sum(range(10**9)))",
        "show([0] * 10**9)",
        "show([a for a in range(9999) for b in range(9999) for c in range(9999)])",
        "def f(n):\n    return f(n) + f(n)\nshow(f(1))",
    ],
)
def test_unknown(code):
    assert shown(code) is None


def test_environment_gives_the_setting_or_its_default():
    code = "from helper import setting\nshow(setting('CAP', 60))"
    assert shown(code, Frame(env={})).data == 60
    assert shown(code, Frame(env={"CAP": Value("90")})).data == 90


def test_values_remember_their_lines():
    value = shown("from helper import CAP\nSIZES = [\n    1,\n    CAP,\n]\nshow(SIZES)")
    assert [str(item.origins[0]) for item in items_of(value)] == ["tests/test_a.py:3", "tests/helper.py:2"]
