import pytest

from rules.core.options import Options, Thresholds
from rules.facts.footprints import footprint_of
from rules.facts.suites import tests_in as collected
from tests.repos import project_of, review
from tests.snippets import in_test, judged, module

RULE = "memory-footprint"
MAKE = "a = torch.ones(10, 100, device='cuda')\n"
PEAKS = {
    "dtype": ("a = torch.zeros((10, 100), dtype=torch.bfloat16, device='cuda')", 2000),
    "views are free": (MAKE + "b = a.view(-1, 5).t()[1:]\nc = a.float().mul_(2)", 4000),
    "a view keeps its base": (MAKE + "a = a[0]\nb = a.clone()", 4400),
    "temporaries": (MAKE + "b = a * 2 + 1", 12000),
    "deleted": (MAKE + "del a\n" + MAKE, 4000),
    "rebound": (MAKE + "a = a.half()\na = a + 1", 6000),
    "moved": ("a = torch.ones(10, 100).to('cuda', torch.half)", 2000),
    "broadcast": (MAKE + "b = a[:, None, :] - a[None]", 44000),
    "product": (MAKE + "b = a.T @ a", 44000),
    "reduction": (MAKE + "b = a.sum(-1, keepdim=True)", 4040),
    "shape": (MAKE + "rows, _ = a.shape\nb = a.new_zeros(rows * 2)", 4080),
    "list": ("a = torch.cat([torch.ones(10, device='cuda') for _ in range(5)])", 400),
    "helper": ("a = make(10)\nb = make(10)", 120),
    "cupy and jax": ("a = cp.zeros((10, 10))\nb = jnp.ones((10,), jnp.int8)", 810),
    "host": ("a = torch.ones(10, 100)", None),
    "unknown shape": ("a = torch.ones(x, 100, device='cuda')", None),
    "endless": ("a = torch.ones(9**9**9, device='cuda')\nb = [[fn(i) for i in range(10**9)] for j in range(60)]", None),
}
LARGE = "def test_it():{}\n    a = torch.ones(3, 10**9, device='cuda')\n"
CARD = Options(thresholds=Thresholds(gpu_memory_gb=24))
LANE = "on: push\njobs:\n  t:\n    runs-on: gpu\n    steps:\n      - run: pytest -n {}\n"


def footprint(code):
    with project_of({"test_it.py": module(code)}) as project:
        (test,) = collected(project, "test_it.py", None)
        return footprint_of(test)


@pytest.mark.parametrize(("body", "peak"), PEAKS.values(), ids=PEAKS)
def test_peak(body, peak):
    found = footprint("def make(n):\n    t = torch.ones(n, device='cuda')\n    return t + 1\n" + in_test(body))
    assert (found.bytes or None) == peak


def test_the_worst_case_is_one_that_runs():
    found = footprint("""
        @pytest.mark.parametrize("n", range(1, 40))
        @pytest.mark.parametrize("dtype", [torch.half, torch.float32])
        def test_it(n, dtype):
            if n > 30:
                pytest.skip("large")
            a = torch.ones(n, dtype=dtype, device="cuda")
    """)
    assert (found.bytes, found.case) == (120, {"n": "30", "dtype": "torch.float32"})


@pytest.mark.parametrize(
    "claim",
    [
        "# needs 4 GB  #!",
        "@pytest.mark.slow  # 500 MiB  #!",
        "# needs 11 GB",
        "# needs 80 GB",
        "# uses offsets beyond 4 GB",
        "# about 4 GB/s",
    ],
)
def test_stated_figures(claim):
    assert len(judged(RULE, {"tests/test_it.py": module(f"{claim}\n{LARGE.format('')}")})) == claim.count("#!")


def test_a_document_that_names_the_test():
    base = {"tests/test_it.py": module(LARGE.format(""))}
    (finding,) = judged(RULE, {"README.md": "`test_it` needs 2 GB. #!\n"}, base)
    assert "12.0 GB" in finding.message


@pytest.mark.parametrize(
    ("workers", "conftest", "mark"),
    [
        (4, "", "  #!"),
        (2, "", ""),
        (4, "os.environ['HIP_VISIBLE_DEVICES'] = os.environ['PYTEST_XDIST_WORKER'][2:]", ""),
    ],
)
def test_workers_that_share_a_card(workers, conftest, mark):
    base = {".github/workflows/t.yml": LANE.format(workers), "tests/conftest.py": module(conftest)}
    assert len(judged(RULE, {"tests/test_it.py": module(LARGE.format(mark))}, base, CARD)) == bool(mark)


def test_more_workers_are_blamed():
    lane = ".github/workflows/t.yml"
    base = {lane: LANE.format(2), "tests/test_it.py": module(LARGE.format(""))}
    (finding,) = review({lane: LANE.format(4)}, base, RULE, CARD).findings
    assert (str(finding.place), "48.0 GB" in finding.message) == (f"{lane}:6", True)


ALLOCATES = "def test_paged_attention(n):\n    a = torch.ones(n, 2**30, device='cuda')\n"
SIZES = "@pytest.mark.parametrize('n', [1, 3])\n"


@pytest.mark.parametrize(
    "above",
    [
        f"# Needs less than 2 GB.  #!\n{SIZES}",
        f"@pytest.mark.gpu_memory(gb=2)  #!\n{SIZES}",
        "# The largest takes 2 GB.  #!\nNS = [1, 3]\n@pytest.mark.parametrize('n', NS)\n",
        "@pytest.mark.parametrize('n', [\n    1,\n    3,  # ~2 GB  #!\n])\n",
        "@pytest.mark.parametrize('n', [\n    1,  # ~4 GB\n    3,\n])\n",
    ],
)
def test_figures_by_the_parameters(above):
    assert len(judged(RULE, {"tests/test_it.py": module(above + ALLOCATES)})) == above.count("#!")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("README.md", "This leaves out the 4 GB paged-attention cases. #!\n"),
        ("README.md", "This leaves out the 4 GB-tensor paged-attention cases, of 12 GB a tensor.\n"),
        ("README.md", "This leaves out the 4 GB flash-attention cases.\n"),
        ("pytest.ini", "[pytest]\nmarkers =\n    large: needs up to 4 GB #!\n"),
        ("pytest.ini", "[pytest]\nmarkers =\n    small: needs up to 1 GB\n"),
    ],
)
def test_figures_for_a_kind_of_test(path, text):
    base = {"tests/test_it.py": module(f"@pytest.mark.large\n{SIZES}{ALLOCATES}")}
    assert len(judged(RULE, {path: text}, base)) == text.count("#!")
