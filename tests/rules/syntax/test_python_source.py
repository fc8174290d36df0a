import ast

import pytest

from rules.core.errors import UnreadableError
from rules.legacy.python import rewrite
from rules.legacy.python.module import load
from rules.syntax.python.source import Source
from tests.repos import project_of

NEWER = """\
type Shape[T] = tuple[T, T]
def first[
    T = int,
](items: list[T]) -> T:
    try:
        print(f"{items["key"]}" "joined", t"{items}")
    except KeyError, IndexError:
        marker()
"""


def test_newer_syntax_is_read_with_its_line_numbers():
    calls = Source("a.py", NEWER).nodes(ast.Call)
    assert (ast.unparse(calls[-1]), calls[-1].lineno) == ("marker()", 8)


@pytest.mark.parametrize(
    ("text", "reason"),
    [("x = " + "[" * 5000 + "]" * 5000, "nested too deeply"), ("def f(:\n", "not valid Python at line 1")],
    ids=["brackets", "syntax"],
)
def test_refusal_names_the_cause(text, reason):
    with pytest.raises(UnreadableError, match=reason):
        Source("a.py", text)


def test_comments_are_told_from_strings():
    source = Source("a.py", "x = '# no'  # one\n'''\n# no\n'''\n  # two's\n")
    assert [(c.line, c.text, c.trailing) for c in source.comments.values()] == [(1, " one", True), (5, " two's", False)]


def test_within_finds_only_descendants():
    source = Source("a.py", "a()\n@b()\ndef f():\n    c({**d()})\ne()\n")
    assert {call.func.id for call in source.within(source.functions[0], ast.Call)} == {"b", "c", "d"}


def test_names_are_qualified_and_resolved_across_files():
    files = {
        "src/pkg/__init__.py": "from .ops import run",
        "src/pkg/ops.py": "def run(): ...",
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef card(): ...",
        "tests/test_a.py": "import pkg\nfrom torch import cuda as c\ndef test_a(card):\n    pkg.run()\n    c.init()",
    }
    with project_of(files) as project:
        module = load(project, "tests/test_a.py")
        run, init = module.source.nodes(ast.Call)
        assert str(module.resolve(run).place) == "src/pkg/ops.py:1"
        assert (module.qualified(init), module.resolve(init)) == ("torch.cuda.init", None)
        assert module.fixture("card", module.source.functions[0]).module.path == "tests/conftest.py"


def test_rewriting_keeps_formatting_and_comments():
    import libcst as cst

    source = Source("a.py", "if é:\n    close( a,\n           b )  # why\n")
    edit = rewrite.transform(source, source.tree.body[0].body[0], lambda old: cst.Assert(old.value))
    assert (edit.line, edit.end_line, edit.text) == (2, 3, "    assert close( a,\n           b )  # why\n")
