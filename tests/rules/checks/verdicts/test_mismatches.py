"""`vacuous-check` on whole files: a mismatch is followed through helpers, fixtures, classes, workers and scripts."""

import re

import pytest

from rules.engine.catalog import rule_named
from tests.repos import review, review_since, states
from tests.snippets import in_test, judged, module

RULE = "vacuous-check"
BASE = {
    "kernels/__init__.py": "import torch\n\n\ndef scale(x):\n    return x * 2\n\n\ndef keep(x):\n    return x\n",
    "tests/numerics.py": module("""
        class Checker:
            def __init__(self, strict):
                self.strict = strict
            def compare(self, a, b):
                ok = torch.allclose(a, b)
                if self.strict:
                    assert ok
                return ok

        def grade(kernel, x):
            return torch.allclose(kernel(x), x + x)
    """),
    "tests/conftest.py": module("""
        @pytest.fixture
        def near():
            return lambda a, b: torch.allclose(a, b, atol=1e-3)
    """),
}
HEAD = "import argparse, contextlib, sys, threading, unittest\nfrom concurrent.futures import ThreadPoolExecutor\n"
HEAD += "from kernels import keep, scale\nfrom numerics import Checker, grade\n"
PAIRS = {
    "helper of any name": (in_test("<grade(scale, x)  #!|assert grade(scale, x)>")),
    "method": in_test("Checker(strict=<False|True>).compare(scale(x), y)<  #!|>"),
    "fixture": "def test_it(near, x, y):\n    <near(scale(x), y)  #!|assert near(scale(x), y)>",
    "alias of the comparison": "close = torch.allclose\n"
    + in_test("<close(scale(x), y)  #!|assert close(scale(x), y)>"),
    "flag replaced": in_test("ok = torch.equal(fn(x), y)<  #!|>\nok <=|&=> torch.equal(fn(y), x)\nassert ok"),
    "flag of a loop": in_test(
        "ok = True\nfor a, b in zip(x, y):\n    <ok = torch.equal(fn(a), b)  #!|ok &= torch.equal(fn(a), b)>\nassert ok"
    ),
    "flag of a table": in_test(
        "for n in (1, 2, 3):\n    ok = np.allclose(fn(n), y)<  #!|\n    if not ok:\n        break>\nassert ok"
    ),
    "count": in_test(
        "bad = 0\nfor n in (1, 2):\n    if not torch.equal(fn(n), y):<  #!|>\n        bad += 1\n"
        "<print(bad)|assert not bad>"
    ),
    "printed beside another check": in_test(
        "if not torch.equal(fn(x), y):<  #!|>\n    print('FAILED')<|\n    raise ValueError>\nassert fn.calls == 1"
    ),
    "tuple by name": in_test("verdict = fn(x) == y<, 'differs'|>\nassert verdict<  #!|>"),
    "unittest": """
class TestIt(unittest.TestCase):
    def test_it(self):
        try:
            self.assertTrue(torch.equal(scale(torch.ones(2)), torch.full([2], 2)))
        except <AssertionError|OSError>:<  #!|>
            print("differs")
""",
    "tear-down": """
class TestIt(unittest.TestCase):
    def tearDown(self):
        <print|self.assertTrue>(self.ok)
    def test_it(self):
        self.ok = torch.equal(scale(torch.ones(2)), torch.full([2], 2))<  #!|>
""",
    "attributes": """
class TestIt:
    def setup_method(self):
        self.x = torch.ones(2)
        self.before = self.x<|.clone()>
    def test_it(self):
        scale(self.x)
        torch.testing.assert_close(self.x, self.before)<  #!|>
""",
    "context manager": """
@contextlib.contextmanager
def logged():
    try:
        yield
    except Exception as error:<  #!|>
        print(error)<|
        raise>
"""
    + in_test("with logged():\n    torch.testing.assert_close(fn(x), y)"),
    "decorator": """
def retried(test):
    def run():
        for _ in range(3):
            try:
                return test()
            except AssertionError:<  #!|>
                pass<|
        pytest.fail("never held")>
    return run
@retried
def test_it():
    assert torch.equal(scale(torch.ones(2)), torch.full([2], 2))
""",
    "thread": in_test("def work():\n    assert fn(x) == y\n<threading.Thread(target=work).start()  #!|work()>"),
    "future": in_test("def work():\n    assert fn(x) == y\nThreadPoolExecutor().submit(work)<  #!|.result()>"),
    "script": """
def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--check", action="store_true")
    if parser.parse_args().check:
        if not np.allclose(scale(np.ones(2)), 2):
            print("FAILED")
            return 1
    return 0
if __name__ == "__main__":
    <main()  #!|sys.exit(main())>
""",
    "NaN in a helper": "def near(a, b):\n    if <|not >(a - b).abs().max() <ABOVE|BELOW> 0.1:<  #!|>\n"
    "        return False\n    return True\n" + in_test("assert near(fn(x), y)"),
}
QUIET = {
    "the code under test hands back its input": in_test("out = keep(x)\nassert torch.equal(out, x)"),
    "a reading before and after": in_test("before = x.count\nfn(y)\nnp.testing.assert_equal(x.count, before)"),
    "a check that must fail": in_test(
        "try:\n    assert fn(x) == y\nexcept AssertionError:\n    return\npytest.fail('held')"
    ),
    "a probe": "try:\n    assert torch.__version__ >= '2'\n    NEW = True\nexcept Exception:\n    NEW = False\n"
    "@pytest.mark.skipif(not NEW, reason='')\n" + in_test("assert fn(x) == y"),
    "an expected failure": "@pytest.mark.xfail\n"
    + in_test("ok = torch.equal(fn(x), y)\nif not ok:\n    raise ValueError"),
    "a signal of success": in_test(
        "done = threading.Event()\ndef work():\n    assert fn(x) == y\n    done.set()\n"
        "threading.Thread(target=work).start()\nassert done.wait(3)"
    ),
    "a script that counts its tests' answers": """
def test_it(n):
    if scale(torch.ones(n)).sum().item() != 2 * n:
        print("FAIL")
        return False
    return True
if __name__ == "__main__":
    answers = [(n, test_it(n)) for n in (1, 2, 3)]
    sys.exit(sum(1 for _, passed in answers if passed) < 3)
""",
    "bits shown beside a tolerance": "def same(a, b):\n    return (torch.bitwise_xor(a, b) == 0).all()\n"
    + in_test("out = fn(x)\nprint(same(out, y))\ntorch.testing.assert_close(out, y)"),
    "a count of places": in_test("out = fn(x)\nassert (out != y).nonzero().numel() < 3\n# assert torch.equal(out, y)"),
    "strict on request": in_test("ok = torch.equal(fn(x), y)\nprint(ok)\nif os.getenv('STRICT'):\n    assert ok"),
    "judged by a later test": "SEEN = []\n"
    + in_test("SEEN.append(torch.equal(fn(x), y))")
    + "def test_all():\n    assert all(SEEN)",
}


def version(text, index):
    chosen = re.sub(r"<([^<>|]*)\|([^<>|]*)>", lambda match: match[index], text)
    return module(HEAD + chosen.replace("ABOVE", ">").replace("BELOW", "<"))


@pytest.mark.parametrize("text", PAIRS.values(), ids=PAIRS)
def test_a_mismatch_that_passes_and_its_twin_that_fails(text):
    assert judged(RULE, {"tests/test_it.py": version(text, 1)}, BASE)
    twin = review({"tests/test_it.py": version(text, 2)}, BASE, RULE)
    assert twin.findings == twin.gaps == []


@pytest.mark.parametrize("text", QUIET.values(), ids=QUIET)
def test_what_only_looks_vacuous(text):
    assert not review({"tests/test_it.py": module(HEAD + text)}, BASE, RULE).findings


def test_line_ends_and_a_byte_order_mark():
    text = "\ufeff" + module(in_test("torch.equal(fn(x), y)")).replace("\n", "\r\n")
    (finding,) = review({"tests/test_it.py": text.encode()}, None, RULE).findings
    assert finding.suggestion.text == "    assert torch.equal(fn(x), y)\r\n"


@pytest.mark.parametrize(
    "body",
    ["fn.report(torch.equal(x, y))", "if len([]):\n    torch.equal(x, y)", "import farm\nfarm.grade(fn(x), y)"],
    ids=["handed on", "not reached", "entrusted"],
)
def test_what_cannot_be_told_is_a_gap(body):
    report = review({"tests/test_it.py": module(in_test(body))}, None, RULE)
    assert report.findings == []
    assert len(report.gaps) == 1


def test_an_old_defect_beside_the_change_is_no_news():
    old = module("def run(x, y):\n    torch.equal(x, y)\n" + in_test("run(x, y)"))
    assert not review(
        {"tests/test_it.py": old + "    print(torch.equal(x, y))\n    assert x == y\n"}, {"tests/test_it.py": old}, RULE
    ).findings


@pytest.mark.parametrize("loop", ["range(200)", "x"])
@pytest.mark.parametrize(
    ("start", "note", "check"),
    [
        ("[]", "bad.append(n)", "assert not bad"),
        ("{}", "bad[n] = 1", "assert not bad"),
        ("set()", "bad.add(n)", "assert not bad"),
        ("{'a': []}", "bad['a'].append(1)", "for _ in bad['a']:\n    pytest.fail('differs')"),
        ("x.make()", "bad.seen = True", "assert not bad.seen"),
    ],
)
def test_a_failure_that_is_noted_and_judged_later(start, note, check, loop):
    body = f"bad = {start}\nfor n in {loop}:\n    try:\n        assert fn(n) == y\n    except AssertionError:\n"
    assert not review({"tests/test_it.py": module(in_test(f"{body}        {note}\n{check}"))}, None, RULE).findings


def test_a_fix_resolves_beside_something_unknowable():
    opened = {"tests/test_it.py": module(in_test("torch.equal(fn(x), y)"))}
    pushed = {"tests/test_it.py": module("import farm\n" + in_test("assert torch.equal(fn(x), y)\nfarm.save(x, y)"))}
    assert states(review_since(opened, pushed, rules=[rule_named(RULE)])) == ["resolved"]


def test_deeply_nested_loops_are_followed():
    loops = "".join(f"{'    ' * depth}for n{depth} in (1, 2, 3):\n" for depth in range(9))
    report = review({"tests/test_it.py": module(in_test(f"{loops}{'    ' * 9}torch.equal(fn(x), y)"))}, None, RULE)
    assert (len(report.findings), report.unread) == (1, [])


def test_a_helper_of_a_large_package_raises_too():
    base = {f"big/part{number}.py": "" for number in range(41)} | {"big/__init__.py": ""}
    base["big/utils.py"] = "import torch\ndef check_close(a, b):\n    assert torch.allclose(a, b)\n"
    body = "try:\n    check_close(fn(x), y)\nexcept Exception as e:\n    raise e"
    test = module("from big.utils import check_close\n" + in_test("print(torch.equal(fn(x), y))\n" + body))
    assert not review({"tests/test_it.py": test}, base, RULE).findings
