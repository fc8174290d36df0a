"""Code that is built to make the rules that follow values run for ever. Each must end, and still report the rest."""

import pytest

from rules.engine.catalog import FAMILIES, rule_named
from rules.engine.reviewing import check
from tests.repos import change_of
from tests.snippets import in_test, module

RULES = [rule_named(name) for name in (*FAMILIES["devices"], "vacuous-check", "loosened-tolerance")]
FAN_OUT = "".join(f"v{n + 1} = " + " or ".join([f"v{n}"] * 30) + "\n" for n in range(30))
BODIES = {
    "long sum": "v30 = 1" + " + x" * 340,
    "long chain": "v30 = x" + ".abs()" * 150,
    "fan-out": "v0 = (x - y).abs() > 0.1\n" + FAN_OUT,
    "cycle": "for _ in x:\n    v30 = v1\n    v1 = v30",
    "recursion": "def f(a, b):\n    return f(f(a, b), f(b, a))\nv30 = f(x, y)",
    "huge": "v30 = 9**9**9\nt = torch.ones([10**14] * 12, device='cuda')",
}
USES = """
start = time.time()
dist.all_reduce(torch.ones(v30, device=v30) @ v30)
print(time.time() - start)
torch.cuda.set_device(v30)  # RANK
os.environ["HIP_VISIBLE_DEVICES"] = v30
assert not v30
assert torch.allclose(v30, y, atol=v30 * {})
"""


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_ends_without_a_crash(body):
    old, new = (module("# needs 1 GB\n" + in_test(body + USES.format(factor))) for factor in (1, 2))
    with change_of(
        {"tests/test_a.py": new, "tests/test_b.py": "assert (0, 'a')\n"}, {"tests/test_a.py": old}
    ) as change:
        report = check(change, RULES)
    assert report.errors == []
    assert "tests/test_b.py" in {finding.place.path for finding in report.findings}
