from textwrap import dedent, indent

import pytest

from rules.core.options import Options
from tests.repos import places, review

HELPER = """
    LIMIT = {limit}

    def {name}(values):
        {local} = [value for value in values if value < LIMIT]
        if not {local}:
            raise ValueError("nothing is left")
        return sum({local}) / len({local})
"""
ORIGINAL = HELPER.format(name="mean", local="kept", limit=8)
COPY = HELPER.format(name="_average", local="small", limit=8)


def found(files, base):
    return places(review(files, base, "copied-helper"))


def test_names_of_locals_do_not_hide_a_copy():
    assert found({"tests/ops/test_a.py": COPY}, {"tests/utils.py": ORIGINAL}) == ["tests/ops/test_a.py:3"]


def test_another_constant_makes_another_helper():
    assert found({"tests/test_a.py": COPY.replace("= 8", "= 9")}, {"tests/utils.py": ORIGINAL}) == []


def test_moved_code_and_a_harness_out_of_reach():
    assert found({"tests/test_a.py": COPY, "tests/utils.py": ""}, {"tests/utils.py": ORIGINAL}) == []
    assert found({"tests/a/test_a.py": COPY}, {"tests/b/utils.py": ORIGINAL}) == []
    assert found({"tests/utils.py": ORIGINAL}, {"tests/test_a.py": COPY}) == []


def test_a_copy_may_word_its_message_anew_or_be_a_method():
    method = indent(dedent(COPY).replace("LIMIT = 8", "").replace("(values)", "(self, values)"), "    ")
    for copy in (COPY.replace("nothing is left", "empty"), f"LIMIT = 8\nclass TestIt:{method}"):
        assert len(found({"tests/test_a.py": copy}, {"tests/runner.py": ORIGINAL})) == 1


def test_a_harness_that_fakes_modules_is_not_offered():
    faking = dedent(ORIGINAL) + "import sys\nsys.modules['kernels'] = object()\n"
    assert found({"tests/test_a.py": COPY}, {"tests/utils.py": faking}) == []


def test_a_copy_that_another_copy_calls_goes_with_it():
    outer = "def check(values):\n    found = mean(values)\n    print(found)\n"
    outer += "    assert abs(found - values[0] * 2 - 1) < max(1, found / 3)\n"
    both = dedent(ORIGINAL) + outer
    assert found({"tests/test_a.py": both}, {"tests/utils.py": both}) == ["tests/test_a.py:8"]


def test_the_tests_of_a_utils_module_are_no_harness():
    tests = dedent(ORIGINAL) + "def test_mean(): ...\n"
    assert found({"tests/test_a.py": COPY}, {"tests/test_utils.py": tests}) == []


@pytest.mark.parametrize(("own", "count"), [("return Net(size)", 1), ("net = Net(size)\n    return offload(net)", 0)])
def test_equal_text_that_calls_different_namesakes(own, count):
    helper = """
def prepare(size, rate):
    model = build(size)
    optimizer = Adam(model.parameters(), lr=rate * 2, betas=(0.9, 0.99))
    schedule = Cosine(optimizer, size * 10)
    return model, optimizer, schedule
"""
    base = {"tests/utils.py": f"def build(size):\n    return Net(size)\n{helper}"}
    files = {"tests/test_big.py": f"def build(size):\n    {own}\n{helper}"}
    assert len(review(files, base, "copied-helper").findings) == count


@pytest.mark.parametrize(("ending", "tiers"), [("", (1, 0)), ("if __name__ == '__main__':\n    pass\n", (0, 1))])
def test_a_copy_from_a_script_is_a_note(ending, tiers):
    base = {"tests/utils.py": dedent(ORIGINAL) + ending}
    report = review({"tests/test_a.py": COPY}, base, "copied-helper", Options())
    assert (len(report.findings), len(report.notes)) == tiers
