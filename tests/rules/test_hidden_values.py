"""A finding is not resolved by making its code unknowable, and still is by a fix."""

from textwrap import dedent

import pytest

from rules.engine.catalog import rule_named
from tests.repos import review_since, states

FARM = ("import torch\n", "import torch\nimport farm\n")
ENV = ("import torch\n", "import os\nimport torch\n")
HIDDEN = [
    ("skip-as-pass", [FARM, ("torch.cuda.device_count() < 2", "not farm.meets(2)")]),
    (
        "skip-as-pass",
        [
            FARM,
            ("torch.cuda.device_count() < 2", "lacks()"),
            ("def test", "def lacks():\n    return farm.meets(2)\n\n\ndef test"),
        ],
    ),
    ("skip-as-pass", [FARM, ("    if torch.cuda.device_count() < 2", "    small = farm.meets(2)\n    if small")]),
    ("vacuous-check", [FARM, ("torch.allclose", "farm.compare")]),
    ("unsynced-timing", [FARM, ("    torch.matmul(a, a)", "    name = 'mm'\n    farm.launch(name)")]),
    ("loosened-tolerance", [FARM, ("1e-2", "farm.tolerance()")]),
    ("late-device-env", [FARM, ("torch.cuda.is_available()", "farm.has_gpu()")]),
    ("memory-footprint", [ENV, ("rows, 32768, d", 'rows, int(os.environ["WIDTH"]), d')]),
    ("stale-benchmark-state", [FARM, ("dist.all_reduce", "farm.reduce")]),
    ("stale-timing-claim", [("import pytest\n", "import farm\nimport pytest\n"), ("range(1, 21)", "farm.ROWS")]),
    ("never-run", [("import pytest\n", "import farm\nimport pytest\n"), ("pytest.mark.slow", "farm.tier(2)")]),
    ("timeout-inversion", [("45m", '"$CAP"')]),
    ("timeout-inversion", [("timeout 45m", "with_cap 45m")]),
    ("timeout-inversion", [("minutes: 30", "minutes: ${{ fromJSON(vars.LIMIT) }}")]),
    ("unbounded-launch", [("torchrun --nproc-per-node=8", "farm-run --ranks 8")]),
]
FIXED = [
    ("skip-as-pass", [FARM, ("        return", '        farm.report()\n        pytest.skip("needs two GPUs")')]),
    (
        "vacuous-check",
        [
            FARM,
            (
                "torch.allclose(softmax(x), x.softmax(-1))",
                "assert torch.allclose(softmax(x), x.softmax(-1))\n    farm.save(x)",
            ),
        ],
    ),
    (
        "unsynced-timing",
        [
            FARM,
            (
                "print(time.perf_counter() - start)",
                "torch.cuda.synchronize()\nprint(time.perf_counter() - start)\nfarm.upload()",
            ),
        ],
    ),
    ("loosened-tolerance", [FARM, ("1e-2", "1e-4"), ('torch.randn(8, 64, device="cuda")', "farm.sample()")]),
    ("global-rank-device", [("dist.get_rank()", 'int(os.environ["LOCAL_RANK"])')]),
    (
        "timeout-inversion",
        [("45m mpirun -np 8 build/reduce_test", "20m mpirun -np 8 build/reduce_test\n      - run: ${{ vars.UPLOAD }}")],
    ),
]


def states_after(rule_id, edits):
    rule = rule_named(rule_id)
    [(path, text)] = rule.flagged.files.items()
    text = dedent(text)
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    return states(review_since(rule.flagged.files, {path: text}, rule.flagged.base, [rule]))


@pytest.mark.parametrize(("rule_id", "edits"), HIDDEN)
def test_an_unknowable_value_is_no_fix(rule_id, edits):
    assert states_after(rule_id, edits) == ["unknown"]


@pytest.mark.parametrize(("rule_id", "edits"), FIXED)
def test_a_fix_resolves_beside_something_unknowable(rule_id, edits):
    assert states_after(rule_id, edits) == ["resolved"]


def test_a_rewrite_too_large_to_undo_proves_nothing():
    padding = "".join(f"STEP_{number} = {number}\n" for number in range(2500))
    edits = [("import torch\n", f"import farm\n{padding}"), ("torch.cuda.device_count() < 2", "not farm.meets(2)")]
    assert states_after("skip-as-pass", edits) == ["unknown"]
