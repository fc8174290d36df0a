from rules.facts.workings import workings_of
from rules.model.python.operations import Form, ancestry
from tests.repos import project_of

TESTS = """\
import torch
from helpers import near

SEED = torch.manual_seed(0)


def test_it():
    x = torch.zeros([2, 3], device="cuda")
    x += 1
    near(x[0], -x)


def unused(y):
    if y.max() > 1:
        raise ValueError
"""
HELPERS = "def near(a, b):\n    assert (a - b).abs().max() < 0.1\n"
SCRIPT = """\
import torch


def main():
    torch.cuda.synchronize()


def unused():
    torch.cuda.init()


if __name__ == "__main__":
    main()
"""


def played(path, files):
    with project_of(files) as project:
        return {one.trial and one.trial.name: one.operations for one in workings_of(project, path, None)}


def names(operations):
    return [one.name or one.form.name for one in operations]


def test_operations_are_listed_in_order_with_what_they_come_from():
    found = played("tests/test_a.py", {"tests/test_a.py": TESTS, "tests/helpers.py": HELPERS})
    assert names(found[None]) == ["torch.manual_seed"]
    steps = found["tests/test_a.py::test_it"]
    assert names(steps) == ["torch.zeros", "iadd", "getitem", "neg", "sub", "abs", "max", "lt", "CHECK"]
    assert [size.data for size in steps[0].operands[0].data] == [2, 3]
    assert [(str(place), symbol) for place, symbol in steps[-1].calls] == [
        ("tests/test_a.py:10", "test_it"),
        ("tests/helpers.py:2", "near"),
    ]
    assert set(ancestry([steps[-2].result])) == set(steps[:-1])


def test_a_function_that_nothing_enters_is_tried_on_unknown_values():
    found = played("tests/test_a.py", {"tests/test_a.py": TESTS, "tests/helpers.py": HELPERS})
    _, comparison, raising = found["tests/test_a.py::unused"]
    ((choice, holds),) = raising.branches
    assert (raising.form, choice.about.made, holds) == (Form.RAISE, comparison, True)


def test_a_script_runs_as_one():
    found = played("benchmarks/a.py", {"benchmarks/a.py": SCRIPT})
    assert {name: names(steps) for name, steps in found.items() if steps} == {
        "benchmarks/a.py": ["torch.cuda.synchronize"],
        "benchmarks/a.py::unused": ["torch.cuda.init"],
    }


def test_two_dtypes_are_known_to_be_the_same_or_not():
    text = """\
import numpy, torch
SIZES = {torch.half: 2, torch.float32: 4}
def test_it():
    torch.zeros(SIZES[torch.float16], torch.half == torch.float16, torch.half is torch.float, torch.int in SIZES)
    torch.ones(torch.float32 == numpy.float32)
"""
    *_, zeros, _, ones = played("tests/test_a.py", {"tests/test_a.py": text})["tests/test_a.py::test_it"]
    assert [given.data for given in zeros.operands] == [2, True, False, False]
    assert type(ones.operands[0].data) is not bool
