import pytest

from tests.repos import review
from tests.snippets import in_test, judged, module

RULE = "vacuous-check"
MOCK = "from unittest.mock import Mock\nm = Mock()\nfn(m)\n"


@pytest.mark.parametrize(
    "body",
    [
        MOCK + "m.assert_called_once  #!",
        MOCK + "assert m.called_once_with(1)  #!",
        MOCK + "m.assert_called_once_with(1)",
        "pytest.raises(ValueError)  #!\nfn(-1)",
        "pytest.raises(ValueError, fn, -1)",
        "pytest.approx(fn(x), y)  #!",
        "with pytest.raises(ValueError) as e:\n    fn(-1)\n    assert 'negative' in str(e.value)  #!",
        "with pytest.raises(ValueError) as e:\n    fn(-1)\nassert 'negative' in str(e.value)",
        "torch.multiprocessing.spawn(fn, nprocs=2, join=False)  #!",
        "torch.multiprocessing.spawn(fn, nprocs=2, join=False).join()",
        "if fn(x) != y:\n    return False  #!\nreturn True",
        "def run():  #!\n    assert fn(x) == y",
        "def run():\n    assert fn(x) == y\nrun()",
        "isinstance(fn(x), tuple)  #!",
        "if fn(x) != y:\n    RuntimeError('differs')  #!",
        "assert 'a' or 'b' in fn(x)  #!",
        "assert fn(x).is_contiguous  #!",
        "assert fn(x).shape, (2, 3)  #!",
        "assert fn(x).shape, y.shape  #!",
        "assert fn(x).ok, x.shape",
    ],
)
def test_findings_lie_on_the_marked_lines(body):
    assert len(judged(RULE, {"tests/test_it.py": module(in_test(body))})) == body.count("#!")


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("  RUN_ALL_TESTS();\n  return 0;", 1),
        ("  int status = RUN_ALL_TESTS();\n  MPI_Finalize();\n  return 0;", 1),
        ("  int status = RUN_ALL_TESTS();\n  MPI_Finalize();\n  return status;", 0),
        ("  int status =\n      RUN_ALL_TESTS();\n  return status;", 0),
        ("  return RUN_ALL_TESTS();", 0),
    ],
)
def test_the_result_of_googletest(body, count):
    assert len(review({"tests/main.cpp": f"int main() {{\n{body}\n}}\n"}, None, "lost-exit-status").findings) == count


def test_an_assertion_error_that_the_test_catches_itself():
    body = "try:\n    fn(-1)\n    raise AssertionError('no error')\nexcept AssertionError:  #!\n    pass"
    assert judged(RULE, {"tests/test_it.py": module(in_test(body))})


@pytest.mark.parametrize(
    ("new", "count"), [("# assert out.is_cuda", 1), ("# assert out.is_cuda\nassert out.is_meta", 0)]
)
def test_an_assertion_that_the_change_comments_out(new, count):
    old, now = (module(in_test(f"out = fn(x)\n{line}\nassert out.sum() == 1")) for line in ("assert out.is_cuda", new))
    assert len(review({"tests/test_it.py": now}, {"tests/test_it.py": old}, RULE).findings) == count


def test_a_distance_that_chooses_a_region_is_no_tolerance():
    test = """
        import torch
        def test_sign(radius, sign):
            away = ((radius - 1.0).abs() > 0.1) & (radius < 3)
            assert ((sign != (radius < 1)) & away).sum() == 0
        """
    assert not review({"tests/test_a.py": test}, None, "vacuous-check").findings


def test_a_value_kept_from_the_first_round_is_no_alias():
    test = """
        import torch
        def test_spread(points):
            for number, point in enumerate(points):
                length = torch.norm(point)
                if number == 0:
                    first = length
                else:
                    assert torch.allclose(length, first)
        """
    assert not review({"tests/test_a.py": test}, None, "vacuous-check").findings


@pytest.mark.parametrize(("reference", "count"), [("x.clone()", 0), ("x", 1)])
def test_an_in_place_function_returns_its_argument_and_not_its_library(reference, count):
    test = f"import torch\ndef test_root(x):\n    y = {reference}\n    ref = torch.sqrt_(y)\n"
    test += "    out = torch.sqrt_(x)\n    assert torch.allclose(out, ref)\n"
    assert len(review({"tests/test_a.py": test}, None, "vacuous-check").findings) == count


@pytest.mark.parametrize(("ending", "count"), [("record(path, ok)", 0), ("print(ok)", 1)])
def test_a_printed_verdict_that_is_also_handed_on(ending, count):
    test = "def test_norm(a, b, path):\n    ok = abs(a - b) <= 1e-3\n    if not ok:\n        print('FAIL: differs')\n"
    assert len(review({"tests/test_a.py": f"{test}    {ending}\n"}, None, "vacuous-check").findings) == count


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("torch.allclose(x, y)", 1),
        ("pytest.skip('broken')\n    torch.allclose(x, y)", 0),
        ("if x.ndim != y.ndim:\n        torch.allclose(x, y)\n        raise ValueError", 0),
    ],
)
def test_a_dropped_comparison_that_lets_nothing_pass(body, count):
    test = f"import pytest, torch\ndef test_a(x, y):\n    {body}\n"
    assert len(review({"tests/test_a.py": test}, None, "vacuous-check").findings) == count


def test_code_on_several_lines_is_quoted_on_one():
    test = "import torch\ndef test_a(x, y):\n    torch.allclose(\n        x,\n        y,\n    )\n"
    assert "`torch.allclose(x, y)`" in review({"tests/test_a.py": test}, None, "vacuous-check").findings[0].message
