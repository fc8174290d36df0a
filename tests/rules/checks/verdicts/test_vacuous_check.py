import pytest

from tests.repos import places, review
from tests.snippets import in_test, judged, module, suggested

RULE = "vacuous-check"
HELPERS = module("""
    def check_close(a, b, strict=False):
        assert a.shape == b.shape
        share = (~torch.isclose(a, b)).float().mean()
        if strict and share > 0:
            raise AssertionError(share)
        return share

    def same(a, b):
        return torch.equal(a, b)

    def show_diff(a, b):
        print((a - b).abs().max())

    def check_error(a, b):
        error = (a - b).abs().max()
        assert error < 1e-3
        return error
""")
BODIES = {
    "dropped method": "x.allclose(y)  #!",
    "dropped operator": "(x == y).all()  #!",
    "dropped twice": "np.allclose(x, y)  #!\nnp.array_equal(y, x)",
    "never raised": "if x != y:\n    AssertionError('differ')  #!",
    "verdict printed": "ok = torch.allclose(x, y)  #!\nprint(ok)",
    "verdict picks a print": "if not torch.equal(x, y):  #!\n    print('oh')",
    "verdict returned": "return torch.allclose(x, y)  #!",
    "failure printed": "err = (x - y).abs().max()\nif err > 0.1:  #!\n    print('FAILED')",
    "helper dropped": "check_close(x, y)  #!\ncheck_close(y, fn(x))",
    "helper logged": "share = check_close(x, y)  #!\nprint(share)\nassert fn.calls",
    "helper prints": "show_diff(x, y)  #!",
    "itself": "torch.testing.assert_close(x.grad, x.grad)  #!",
    "own field": "assert x.count == x.count  #!",
    "own difference": "assert (x - x).abs().max() < 1e-3  #!",
    "alias": "before = x.detach()\nfn(x)\nassert torch.equal(before, x)  #!",
    "shared gradient": "fn(x)\nfirst = x.grad\ny.backward()\nassert torch.allclose(first, x.grad)  #!",
    "shared output": "a = fn(x, out=y)\nb = torch.exp(x, out=y)\nassert torch.allclose(a, b)  #!",
    "generator": "assert (a == b for a, b in zip(x, y))  #!",
    "or a message": "assert x == y or 'they differ'  #!",
    "uncalled": "assert (x == y).all  #!",
    "swallowed": "try:\n    assert x == y\nexcept AssertionError as error:  #!\n    print(error)",
    "swallowed broadly": "try:\n    torch.testing.assert_close(x, y)\nexcept Exception:  #!\n    pass",
    "suppressed": "with suppress(AssertionError):  #!\n    assert x == y",
    "commented out": "out = fn(x)\n# assert torch.equal(  #!\n#     out, y)",
    "commented beside another": "out, lse = fn(x)\nassert out == y\n# assert lse == y  #!",
    "nan in a count": "bad = (x - y).abs() > 0.1  #!\nassert bad.sum().item() == 0",
    "nan in a share": "diff = np.abs(x - y)\nassert (diff > 0.1).mean() < 0.01  #!",
    "quiet: raises": "torch.testing.assert_close(x, y)\nnp.testing.assert_allclose(x, y)",
    "quiet: expected error": "with pytest.raises(RuntimeError):\n    x == y\n    torch.allclose(x, y)",
    "quiet: diagnostics": "if not torch.equal(x, y):\n    print('mismatch')\nassert torch.allclose(x, y)",
    "quiet: helper asserted": "share = check_close(x, y)\nassert share < 0.1",
    "quiet: helper made strict": "check_close(x, y, strict=True)",
    "quiet: helper raises": "check_error(x, y)",
    "quiet: helper beside a check": "show_diff(x, y)\nassert torch.allclose(x, y)",
    "quiet: not nan": "assert x == x\nassert (y == y).all()",
    "quiet: determinism": "assert torch.equal(fn(x), fn(x))",
    "quiet: copy": "before = x.clone()\nfn(x)\nassert torch.equal(before, x)",
    "quiet: rebound": "before = x\nx = fn(x)\nassert torch.equal(before, x)",
    "quiet: fresh gradient": "first = x.grad\nx.grad = None\ny.backward()\nassert torch.allclose(first, x.grad)",
    "quiet: re-raised": "try:\n    assert x == y\nexcept AssertionError:\n    print(x)\n    raise",
    "quiet: other error": "try:\n    assert x == y\nexcept OSError:\n    pass",
    "quiet: must fail": "try:\n    assert x == y\nexcept AssertionError:\n    pass\nelse:\n    pytest.fail('equal')",
    "quiet: retry": "for _ in x:\n  try:\n    assert fn()\n    return\n  except Exception:\n    pass\nfail()",
    "quiet: replaced check": "out = fn(x)\n# assert torch.equal(out, y)\nassert (out - y).abs().max() < 1",
    "quiet: fallback": "try:\n    assert x == y\nexcept Exception:\n    pass\nassert abs(x - y) < 0.1",
    "quiet: whole steps": "assert ((x - y).abs() > 1).sum() == 0",
    "quiet: bound method": "assert x.map == x.map\nx.map()",
    "quiet: precondition": "out = fn(x)\n# assert out is not None",
    "quiet: helper after a check": "assert (x - y).abs().max() < 0.1\ncheck_close(x.float(), y[:])",
    "quiet: two references": "check_close(ref_a, ref_b)",
    "quiet: prose": "out = fn(x)\n# assert that out is fine",
    "quiet: nan fails": "assert (x - y).abs().max() < 0.1",
    "quiet: nan minded": "assert not x.isnan().any()\nassert not ((x - y).abs() > 0.1).any()",
    "quiet: must differ": "assert ((x - y).abs() > 0.1).any()",
}
FIXES = {
    "torch.allclose(x, y,  atol=1)  #!": "assert torch.allclose(x, y,  atol=1)",
    "torch.isclose(x, y)  #!": "assert torch.isclose(x, y).all()",
    "x == y, 'differ'  #!": "assert x == y, 'differ'",
    "assert (x == y, f'{x}')  #!": "assert x == y, f'{x}'",
    "assert (x == 1 and  #!\n        y == 2, 'no')": "assert (x == 1 and\n        y == 2), 'no'",
    "assert (x == 1, y == 2)  #!": None,
    "assert not ((x - y).abs() > 0.1).any()  #!": "assert not (~((x - y).abs() <= 0.1)).any()",
    "if (x - y).abs().max() > 0.1:  #!\n    raise ValueError": "if not ((x - y).abs().max() <= 0.1):",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_findings_lie_on_the_marked_lines(body):
    code = "from helpers import *\nfrom contextlib import suppress\n" + in_test(body)
    assert len(judged(RULE, {"tests/test_it.py": module(code)}, {"tests/helpers.py": HELPERS})) == body.count("#!")


@pytest.mark.parametrize(("body", "expected"), FIXES.items())
def test_suggestions(body, expected):
    assert suggested(RULE, in_test(body)) == expected


def test_a_helper_that_returns_a_boolean_gets_an_assert():
    code = "def same(a, b):\n    return torch.equal(a, b)\n" + in_test("same(x, y)  #!")
    assert suggested(RULE, code) == "assert same(x, y)"


def test_one_more_call_in_a_file_that_drops_them_all_is_no_news():
    old = module("from helpers import *\n" + in_test("check_close(x, y)"))
    base = {"tests/helpers.py": HELPERS, "tests/test_it.py": old}
    assert places(review({"tests/test_it.py": old + "    check_close(y, x)\n"}, base, RULE)) == []


def test_taking_an_assert_away_is_news_even_there():
    old = module("from helpers import *\n" + in_test("check_close(x, y)\nassert check_close(fn, fn.ref) == 0"))
    base = {"tests/helpers.py": HELPERS, "tests/test_it.py": old}
    assert places(review({"tests/test_it.py": old.replace("assert ", "").replace(" == 0", "")}, base, RULE)) == [
        "tests/test_it.py:8"
    ]


def test_a_helper_that_stops_raising_is_blamed_once():
    user = module("from helpers import *\n" + in_test("same(x, y)"))
    raising = HELPERS.replace("return torch.equal", "assert torch.equal")
    base = {"tests/helpers.py": raising, "tests/test_a.py": user, "tests/test_b.py": user}
    assert places(review({"tests/helpers.py": HELPERS}, base, RULE)) == ["tests/helpers.py:13"]


def test_a_benchmark_may_print_its_error_and_library_code_is_left_alone():
    files = {"benchmarks/gemm.py": module("print(torch.allclose(a, b))"), "kernels/a.py": "assert (1, 'a')\n"}
    assert judged(RULE, files) == []


@pytest.mark.parametrize(
    "body",
    [
        "before = x.mul_(2)\nassert torch.equal(x, before)  #!",
        "a = torch.rand(3)\nb = a.contiguous()\nassert torch.equal(a, b)  #!",
        "a = x.t()\nb = a.contiguous()\nassert torch.equal(a, b)",
        "a = b = fn()\nassert torch.equal(a, b)  #!",
        "a = fn()\nb = a\nassert a.tolist() == b.tolist()  #!",
        "def _check(a, b):\n    torch.testing.assert_close(a, b)\n_check(x, x)  #!",
        "assert x.map is not x.map\nassert x.map == x.map",
        "x.assertTrue(y.shape, (4,))  #!",
        "x.assertTrue(y.is_cuda, 'on the host')",
        "bad = []\nif not torch.equal(x, y):  #!\n    bad.append(x)\nprint(bad)",
        "bad = []\nif not torch.equal(x, y):\n    bad.append(x)\nfn(bad)",
        "if (x - y).abs().max() > 0.1:  #!\n    print('WARNING: mismatch')",
        "assert torch.isfinite(x).all()\nif not torch.equal(x, y):  #!\n    print('no')",
        "done = subprocess.run(x)\nif done.returncode != 0:\n    print('failed')",
        "a, b = fn(x), fn(y)\nassert a.shape == (3,)\n# assert torch.equal(a, b)  #!",
        "fn(x)\n# torch.testing.assert_close(fn(x), fn(y))  #!",
        "try:\n    assert x == y\nexcept AssertionError as e:  #!\n    text = str(e)\n    print(text)",
        "try:\n    assert x == y\nexcept AssertionError:  #!\n    pytest.xfail('flaky')",
    ],
)
def test_indirect_ways_to_check_nothing(body):
    assert len(judged(RULE, {"tests/test_it.py": module(in_test(body))})) == body.count("#!")


@pytest.mark.parametrize(
    ("helper", "expected"),
    [
        ("return (a - b).abs().max() < 0.1", "assert agree(x, y)"),
        ("if not torch.equal(a, b):\n        return False\n    return True", "assert agree(x, y)"),
        ("return (a - b).abs().max() > 0.1", None),
    ],
)
def test_only_a_helper_that_is_true_on_a_match_gets_an_assert(helper, expected):
    assert suggested(RULE, f"def agree(a, b):\n    {helper}\n" + in_test("agree(x, y)  #!")) == expected


def test_a_returned_verdict_becomes_an_assertion():
    assert suggested(RULE, in_test("return torch.equal(x, y)  #!")) == "assert torch.equal(x, y)"


def test_a_result_that_is_asserted_against_another_reference():
    body = "out, ref_fp8 = fn(x), fn(y)\ncheck_close(ref_fp8, out)\ntorch.testing.assert_close(out, y)"
    code = module("from helpers import *\n" + in_test(body))
    assert not judged(RULE, {"tests/test_it.py": code}, {"tests/helpers.py": HELPERS})


@pytest.mark.parametrize(
    "body",
    [
        "assert x.weight.data_ptr() == x.weight.data_ptr()  #!",
        "assert x.digest == x.digest\nassert fn.calls == 1",
        "if x.rank == 0:\n    print(f'done, {len(y)} rounds failed')",
        "if not fn:\n    return\nif torch.allclose(x, y):  #!\n    print('ok')\nelse:\n    gap = x - y\n    print(gap)",
        "ok = torch.equal(x, y)\nif not ok:\n    # assert False  #!\n    pass\nassert fn()",
        "print(fn(x))\n# for a, b in zip(x, y):\n#     assert torch.equal(a, b)  #!",
        "out = fn(x)\n# Sampling differs between cards, so we skip the comparison here.\n# assert torch.equal(out, y)",
        "out = fn(x)\n# The kernel should agree with the reference within rounding.\n# assert torch.equal(out, y)  #!",
        "try:\n    with x.assertLogs():\n        fn()\nexcept AssertionError:\n    pass",
    ],
)
def test_what_is_meant_and_what_is_not(body):
    assert len(judged(RULE, {"tests/test_it.py": module(in_test(body))})) == body.count("#!")


def using_helpers(body):
    return module("from helpers import *\n" + in_test(body))


def test_an_assertion_that_gave_way_to_a_print_is_one_finding():
    code = using_helpers("out = fn(x)\nshow_diff(out, y)\n# assert torch.equal(out, y)")
    assert len(review({"tests/test_it.py": code}, {"tests/helpers.py": HELPERS}, RULE).findings) == 1


def test_a_projects_custom_is_no_news_but_giving_up_a_check_is():
    dropped, asserted = using_helpers("check_close(x, y)"), using_helpers("assert check_close(x, y) == 0")
    base = {"tests/helpers.py": HELPERS} | {f"tests/test_{n}.py": dropped for n in range(5)}
    assert not review({"tests/test_it.py": dropped}, base, RULE).findings
    assert review({"tests/test_it.py": dropped}, base | {"tests/test_it.py": asserted}, RULE).findings


def test_a_command_line_tool_among_benchmarks_may_print_its_error():
    code = "import argparse\n" + using_helpers("show_diff(x, y)")
    assert not review({"benchmarks/test_it.py": code}, {"benchmarks/helpers.py": HELPERS}, RULE).findings


def test_a_reading_against_its_setting_is_no_result():
    body = "watts = float(fn())\nif abs(watts - x) > 0.5:\n    raise SystemExit('the power limit differs')"
    assert not judged(RULE, {"tests/test_it.py": module(in_test(body))})


@pytest.mark.parametrize(
    "body",
    [
        "out, dtype = fn(x)\nassert dtype == dtype  #!",
        "loss = fn(x)\nassert loss == loss",
        "a, b = x.grad, y.grad\n# torch.testing.assert_close(a, b)  #!\nassert fn() == 0",
        "bad = torch.isclose(x, y) == 0\n# assert bad.sum() < 20  #!\nbad = fn() != y\nassert not bad.any()",
    ],
)
def test_more_that_is_meant_and_not(body):
    assert len(judged(RULE, {"tests/test_it.py": module(in_test(body))})) == body.count("#!")


VERDICTS = """
import torch
class close_to:
    def __init__(self, a, b):
        self.gap = (a - b).abs().max()
    def __bool__(self):
        return self.gap < 1e-3
def same(a, b):
    return torch.equal(a, b)
def same_sorted(a, b):
    return same(a.sort(), b.sort())
def _test_match(a, b):
    return True if a.sum() == b and a.mean() == b else False
"""


@pytest.mark.parametrize("helper", ["close_to", "same_sorted", "_test_match"])
def test_a_verdict_in_another_form_is_dropped(helper):
    code = using_helpers(f"if fn():\n    assert torch.equal(x, y)\nelse:\n    {helper}(x, y)  #!")
    assert len(judged(RULE, {"tests/test_it.py": code}, {"tests/helpers.py": VERDICTS})) == 1


@pytest.mark.parametrize(("launch", "count"), [("> log; ! grep FAIL log", 0), ("&& echo PASS", 1)])
def test_a_printed_verdict_that_the_launcher_reads(launch, count):
    code = module(in_test("ok = torch.equal(fn(x), y)\nprint('PASS' if ok else 'FAIL')"))
    base = {"ci/run.sh": f"python tests/test_it.py {launch}\n"}
    assert len(review({"tests/test_it.py": code}, base, RULE).findings) == count


def test_a_private_test_that_returns_its_verdict():
    helper = "def _test_model(a, b):\n    return a.sum() == b\n"
    assert judged(RULE, {"tests/test_it.py": module(helper + in_test("_test_model(x, y)  #!"))})


@pytest.mark.parametrize(("measured", "count"), [("a - b", 0), ("x", 1)])
def test_a_diagnostic_comparison_before_the_real_check(measured, count):
    body = "a, b, tols = fn(x), fn(y), dict(atol=0.1)\ntry:\n    torch.testing.assert_close(a, b, **tols)\n"
    body += f"except Exception as error:\n    print(error)\nassert ({measured}).norm() < 1"
    assert len(review({"tests/test_it.py": module(in_test(body))}, None, RULE).findings) == count


def test_code_below_a_return():
    assert not review({"tests/test_it.py": module(in_test("return\ntorch.allclose(x, y)"))}, None, RULE).findings


@pytest.mark.parametrize(("check", "count"), [("z.shape == x.shape", 0), ("torch.equal(z, x)", 1)])
def test_a_swallowed_look_at_shapes(check, count):
    body = f"assert torch.equal(fn(x), y)\ntry:\n    z = fn(y)\n    assert {check}\nexcept Exception:\n    pass"
    assert len(review({"tests/test_it.py": module(in_test(body))}, None, RULE).findings) == count


def test_an_assertion_that_was_a_comment_already_is_no_news():
    body = "out = fn(x)\n# assert torch.equal(out, y)\nassert {}.shape == y.shape"
    before = {"tests/test_it.py": module(in_test(f"{body.format('x')}\nassert torch.allclose(out, y)"))}
    after = {"tests/test_it.py": module(in_test(body.format("x")))}
    assert [len(review(after, base, RULE).findings) for base in (before, {})] == [0, 1]


@pytest.mark.parametrize(("more", "count"), [("", 0), ("\n    assert (one for one in y)", 1)])
def test_an_old_check_that_the_model_comes_to_reach_is_no_news(more, count):
    body = in_test("if {}:\n    assert (one for one in x)\nelse:\n    assert (one for one in y)")
    before, after = body.format("True"), body.format("fn()") + more
    assert len(review({"tests/test_it.py": after}, {"tests/test_it.py": before}, RULE).findings) == count
