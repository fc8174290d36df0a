"""Each case is written once, with `<old|new>` where the change edits it."""

import re

import pytest

from rules.core.finding import Severity
from tests.repos import review
from tests.snippets import in_test, module

RULE = "loosened-tolerance"
ROWS = "@pytest.mark.parametrize('x, y, fn', [{}])\n" + in_test("assert torch.allclose(x(), 0, atol=y, rtol=fn)")
LOOSENED = {
    "keyword": (in_test("assert torch.allclose(x, y, atol=<1e-3|4e-3>)"), "`atol` goes from 0.001 to 0.004, 4 times"),
    "positional": (in_test("assert np.allclose(x, y, <1e-3|1e-2>)"), "`rtol` goes from 0.001 to 0.01"),
    "added keyword": (in_test("assert torch.allclose(x, y<|, rtol=1e-2>)"), "from 1e-05 to 0.01, 1000 times"),
    "scaled": (in_test("assert torch.allclose(x, y, atol=1e-3<| * 5>)"), "5 times"),
    "other constant": ("A, B = 0.01, 0.1\n" + in_test("assert np.allclose(x, y, atol=<A|B>)"), "10 times"),
    "constant": ("EPS = <0.01|0.03>\n" + in_test("assert (x - y).abs().max() < EPS"), "`EPS` goes"),
    "branch": (in_test("if x:\n    tol = 0.1\nelse:\n    tol = <0.01|0.03>\nassert np.allclose(x, y, tol)"), "3 times"),
    "unpacked": (in_test("a, r = 0.1, <0.01|0.03>\nassert np.allclose(x, y, r, a)"), "3 times"),
    "table": (
        "T = {torch.half: (0.1, <0.1|0.3>)}\n" + in_test("a, r = T[x]\nassert np.allclose(x, y, r, a)"),
        "3 times",
    ),
    "keywords in a table": (in_test("kw = dict(atol=<0.1|0.3>)\nassert np.allclose(x, y, **kw)"), "3 times"),
    "row": (ROWS.format("(8, 0.1, 0.1), pytest.param(16, <0.1|0.3>, <0.1|0.4>)"), "4 times as loose, and 1 more"),
    "default": ("def near(a, b, slop=<0.01|0.05>):\n    assert abs(a - b) < slop\n", "5 times"),
    "helper": (
        "def near(a, b, ratio):\n    error = abs(a - b)\n    assert error < ratio\n"
        + in_test("near(x, y, <0.01|0.03>)"),
        "3 times",
    ),
    "bare bound": (in_test("assert x[0] < <0.1|0.4>"), "The bound on `x[0]`"),
    "a dtype that ran before": (
        "@pytest.mark.parametrize('x', [torch.half])\n"
        + in_test("assert np.allclose(x, y, atol=<|0.1 if x == torch.half else >1e-3)"),
        "where `x == torch.half`",
    ),
    "through a new helper": (
        "<|def get_atol(n): return 0.1 if n == 9 else 1e-3>\n"
        + in_test("assert np.allclose(x, y, atol=<1e-3|get_atol(x)>)"),
        "100 times",
    ),
    "multiple of an unknown": (in_test("assert np.allclose(x, y, atol=<|8 * >fn.atol)"), "to 8 times what it was"),
    "term": (in_test("assert abs(x - y) < <2|5> * fn.error + 1e-5"), "2.5 times as loose. "),
    "approx": (in_test("assert x == pytest.approx(y, rel=<0.01|0.1>)"), "10 times"),
    "places": (in_test("fn.assertAlmostEqual(x, y, places=<5|3>)"), "100 times"),
    "floor": (in_test("assert x.accuracy >= <0.99|0.95>"), "5 times as far from perfect"),
    "unittest floor": (in_test("fn.assertGreater(x.speedup, <3|1.5>)"), "from 3 to 1.5, 2 times"),
    "raising": (
        in_test("if x.latency > y * (1 + <0.05|0.15>):\n    raise ValueError"),
        "from 0.05 to 0.15",
    ),
    "a test case's own method": (
        "import unittest\nclass Sums(unittest.TestCase):\n    SLACK = <0.01|0.1>\n"
        "    def test_it(self):\n        self.assertAlmostEqual(torch.ones(1).item(), 1, delta=self.SLACK)\n",
        "`SLACK` goes from 0.01 to 0.1",
    ),
    "a fixture": (
        "@pytest.fixture\ndef y():\n    return {'rtol': <0.01|0.1>}\n" + in_test("assert np.allclose(x, 0, **y)"),
        "`rtol` goes from 0.01 to 0.1",
    ),
    "one of many rows": (
        ROWS.format("".join(f"({n}, 0.1, 0.1), " for n in range(40)) + "\n(99, 0.1, <0.01|0.04>)"),
        "4 times",
    ),
    "for one dtype": (
        "T = {torch.half: 0.01, torch.float: <1e-4|1e-3>}\n"
        "@pytest.mark.parametrize('x', [torch.float16, torch.float32])\n"
        + in_test("assert np.allclose(y, 0, atol=T[x])"),
        "10 times",
    ),
    "a margin on a known baseline": (
        "MS, MARGIN = 12, <0.02|0.04>\n" + in_test("assert x.latency < MS * (1 + MARGIN)"),
        "from 0.02 to 0.04, 2 times",
    ),
    "a factor": (in_test("assert x.latency < y * <1.05|1.15>"), "3 times the margin"),
    "platform": (
        in_test("atol = 0.01\n<|if torch.version.hip:>\n<|    atol = 0.05>\nassert np.allclose(x, y, atol=atol)"),
        "where `torch.version.hip`",
    ),
}
QUIET = {
    "new test": "<|def test_new(x): assert np.allclose(x, 0, atol=0.5)>\n"
    + in_test("assert np.allclose(x, y, atol=0.1)"),
    "new dtype": in_test("assert np.allclose(x, y, atol=<|0.1 if x.dtype == torch.bfloat16 else >1e-3)"),
    "new size": "@pytest.mark.parametrize('x', [8<|, 4096>])\n"
    + in_test("assert np.allclose(x, y, atol=<|0.1 if x == 4096 else >1e-3)"),
    "new row": ROWS.format("<|(torch.bfloat16, 0.1, 0.1), >(torch.half, 0.01, 0.01)"),
    "other row": ROWS.format("(<torch.half|torch.bfloat16>, <0.01|0.1>, 0.01)"),
    "reordered": in_test(
        "assert np.allclose(<x, 0, atol=0.1|y, 1, atol=0.2>)\nassert np.allclose(<y, 1, atol=0.2|x, 0, atol=0.1>)"
    ),
    "size": in_test("assert len(x) < <8|16>\nfn(x, eps=<1e-6|1e-5>, timeout=<5|50>)"),
    "a nudge": in_test("assert np.allclose(x, y, atol=<0.01|0.0105>)"),
    "traded": in_test("assert np.allclose(x, y, atol=<0.1|0.001>, rtol=<0.001|0.1>)"),
    "traded in a row": "@pytest.mark.parametrize('atol, rtol', [(<1.0|0.01>, <1e-4|0.01>)])\n"
    "def test_it(x, atol, rtol):\n    assert np.allclose(x, 0, atol=atol, rtol=rtol)\n",
    "an rtol beside as large an atol": in_test("assert torch.allclose(x, y, atol=1e-2<|, rtol=1e-2>)"),
    "a dtype that no case has": "T = {torch.half: 0.01, torch.float: <1e-4|1e-3>}\n"
    "@pytest.mark.parametrize('x', [torch.half])\n" + in_test("assert np.allclose(y, 0, atol=T[x])"),
    "it must differ": in_test("assert not np.allclose(x, y, <0.01|0.1>)"),
    "solver": in_test("assert fn(x, tol=<1e-6|1e-3>)"),
    "named": "TOL = 0.1\n" + in_test("assert np.allclose(x, y, atol=<0.1|TOL>)"),
    "unknown": in_test("assert np.allclose(x, y, atol=<0.1|fn()>)"),
}


def findings(template, path="tests/test_it.py", *, backwards=False):
    old, new = (re.sub(r"<((?! )[^<>|\n]*)\|([^<>\n]*)>", side, template) for side in (r"\1", r"\2"))
    old, new = (new, old) if backwards else (old, new)
    return review({path: new}, {path: old}, RULE).findings


@pytest.mark.parametrize(("code", "says"), LOOSENED.values(), ids=LOOSENED)
def test_loosening_is_reported_and_tightening_is_not(code, says):
    (finding,) = findings(module(code))
    assert says in finding.message
    assert (finding.severity, finding.inline) == (Severity.LOW, True)
    assert findings(module(code), backwards=True) == []


@pytest.mark.parametrize("code", QUIET.values(), ids=QUIET)
def test_stays_quiet(code):
    assert findings(module(code)) == []


def test_a_check_that_can_hardly_fail_is_medium():
    (finding,) = findings(module(in_test("assert torch.allclose(x, y, rtol=<0.05|1.0>)")))
    assert finding.severity is Severity.MEDIUM


def test_a_sweep_through_a_file_is_one_finding():
    tests = "".join(f"def test_{n}(x):\n    assert np.allclose(x, {n}, atol=<0.01|0.03>)\n" for n in range(6))
    (finding,) = findings(module(tests))
    assert len(finding.related) == 5


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/gemm.cu", "EXPECT_NEAR(out[i], ref[i], <1e-4f|1e-2f>);\n"),
        ("tests/cases.yml", "gemm:\n  atol: <0.001|0.1>\n"),
        ("ci/perf.sh", "python gate.py --tolerance <0.0005|0.05>\n"),
    ],
)
def test_other_languages_go_by_name(path, text):
    (finding,) = findings(text, path)
    assert "100 times" in finding.message


@pytest.mark.parametrize(
    "check", ["assert x <= y * <1.05|1.5>", "assert torch.<equal(x, y)|allclose(x, y, atol=0.01)>"]
)
def test_a_factor_and_an_exact_comparison_are_bounds(check):
    assert len(findings(module(in_test(check)))) == 1


def test_the_same_step_in_two_tests_is_one_finding():
    test = in_test("assert torch.allclose(x, y, atol=<1e-3|4e-3>)")
    (finding,) = findings(module(test + test.replace("test_it", "test_other")))
    assert len(finding.related) == 1


@pytest.mark.parametrize("setting", ["min_accuracy: <0.8|0.7>", "max_regression_pct: <5|25>"])
def test_floors_and_margins_in_data_files(setting):
    assert len(findings(f"{setting}\n", "tests/bounds.yaml")) == 1
    assert not findings(f"{setting}\n", "tests/bounds.yaml", backwards=True)


def test_a_sweep_through_several_files_is_one_finding():
    test = module(in_test("assert torch.allclose(x, y, atol={})"))
    paths = {"tests/test_a.py": 0.005, "tests/test_b.py": 0.003, "tests/test_c.py": 0.004}
    head = {path: test.format(bound) for path, bound in paths.items()}
    (finding,) = review(head, dict.fromkeys(paths, test.format(0.001)), RULE).findings
    assert sorted(place.path for place in (finding.place, *finding.related)) == [*paths]


def test_three_unrelated_bounds_are_three_findings():
    checks = ("assert np.allclose(x, y, atol=<0.01|0.1>)", "assert x.score > <0.9|0.8>", "assert x < y * <1.1|1.5>")
    tests = "".join(in_test(check).replace("test_it", f"test_{n}") for n, check in enumerate(checks))
    assert len(findings(module(tests))) == 3


def test_the_gravest_of_a_sweep_speaks_for_it():
    test = module(in_test("assert torch.allclose(x, y, atol={})"))
    paths = {"tests/test_a.py": 0.01, "tests/test_b.py": 2.0, "tests/test_c.py": 0.02}
    head = {path: test.format(bound) for path, bound in paths.items()}
    (finding,) = review(head, dict.fromkeys(paths, test.format(0.001)), RULE).findings
    assert (finding.place.path, finding.severity) == ("tests/test_b.py", Severity.MEDIUM)


def test_a_test_that_moves_to_a_narrower_type_takes_its_tolerance():
    check = "x = x.to(torch.<float32|bfloat16>); assert torch.allclose(x, y, atol=<1e-4|1e-2>)"
    assert not findings(module(in_test(check)))
    assert findings(module(in_test(check.replace("<float32|bfloat16>", "bfloat16"))))


def test_a_file_that_is_renamed_over_another_brings_its_own_bounds():
    tight, loose = (module(in_test(f"assert torch.allclose(x, y, atol={atol})")) for atol in ("1e-4", "1e-2"))
    base = {"tests/test_a.py": tight, "tests/test_b.py": loose}
    assert not review({"tests/test_a.py": loose, "tests/test_b.py": None}, base, RULE).findings
    assert review({"tests/test_a.py": loose}, base, RULE).findings


def test_a_bound_that_no_check_read_before():
    test = "import pytest, torch\n@pytest.mark.parametrize('atol', [{}])\n"
    test += "def test_it(x, y, atol):\n    {}assert torch.allclose(x, y, atol=atol)\n    assert x.ndim\n"
    for before, count in (("# ", 0), ("", 1)):
        report = review(
            {"tests/test_it.py": test.format(0.1, "")}, {"tests/test_it.py": test.format(1e-3, before)}, RULE
        )
        assert len(report.findings) == count


def test_an_rtol_that_the_atol_dwarfs():
    assert not findings(module(in_test("assert torch.allclose(x, y, atol=5.0, rtol=<1e-3|1e-2>)")))


def test_a_rewritten_test_has_bounds_of_its_own():
    steps = "".join(f"{name} = <plain|fused>_{name}(x); " for name in "abcd")
    assert not findings(module(in_test(f"{steps}assert torch.allclose(a, d, atol=<1e-3|1e-2>)")))


def test_decibels_count_as_a_ratio_of_powers():
    (found,) = findings(module(in_test("assert sqnr(x, y) > <30|20>")))
    assert "20 dB, which allows 10 times the noise" in found.message


def test_an_expected_value_between_two_bounds():
    assert not findings(module(in_test("flops = <256|1024>\nassert fn(x) * 0.99 < flops < fn(x) * 1.01")))


def test_a_step_up_from_exact_equality_has_no_known_scale():
    (found,) = findings(module(in_test("torch.testing.assert_close(x, y, rtol=0, atol=<0|1>)")))
    assert found.severity is Severity.LOW


@pytest.mark.parametrize(("window", "says"), [((3.5, 4.5), []), ((2.5, 4.5), ["The bound on `x[0]` goes from 3.5"])])
def test_a_window_that_only_moves_is_no_wider(window, says):
    before, after = (
        {"tests/test_it.py": module(in_test("assert {} < x[0] < {}".format(*each)))} for each in ((2.5, 3.5), window)
    )
    assert [found.message.partition(" to ")[0] for found in review(after, before, RULE).findings] == says


def test_a_factor_does_not_lend_its_name_to_the_product():
    [found] = findings(in_test("scale = <2.0|4.0>\nassert np.allclose(x, y, atol=5e-3 * scale)"))
    assert "`atol` goes from 0.01 to 0.02" in found.message
