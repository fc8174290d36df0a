import ast

import pytest

from rules.core.errors import UnreadableError
from rules.syntax.python.source import Source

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
