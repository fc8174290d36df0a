from textwrap import indent

import pytest

from tests.repos import review
from tests.snippets import judged, module

RULE = "stale-benchmark-state"
ROUNDS = {
    "collective": ("ones", "dist.all_reduce(x)  #!"),
    "method": ("randn", "x.mul_(3)  #!"),
    "out": ("randn", "torch.exp(x, out=x)  #!"),
    "helper": ("ones", "total(x)  #!"),
    "filled once": ("empty(8); x.fill_(2); torch.zeros", "dist.all_reduce(x)  #!"),
    "operator": ("randn", "x *= 3  #!"),
    "asked for": ("randn", "torch.nn.functional.silu(x, inplace=True)  #!"),
    "size read": ("ones", "dist.all_reduce(x)  #!\nsent = x.numel()"),
    "quiet: zeros": ("zeros", "dist.all_reduce(x)"),
    "quiet: refilled": ("ones", "x.fill_(1)\ndist.all_reduce(x)"),
    "quiet: assigned": ("ones", "x[:] = 1\ndist.all_reduce(x)"),
    "quiet: refilled in parts": ("ones", "x[:4].fill_(1)\ndist.all_reduce(x)"),
    "quiet: closure": ("ones", "again = lambda: x.fill_(1)\nagain()\ndist.all_reduce(x)"),
    "quiet: full of zeros": ("ones(1); x = torch.full((8,), 0.0); torch.ones", "dist.all_reduce(x)"),
    "quiet: copied": ("ones", "y = x.clone()\ndist.all_reduce(y)"),
    "quiet: maximum": ("ones", "dist.all_reduce(x, op=dist.ReduceOp.MAX)"),
    "quiet: accumulator": ("ones", "loss = step()\nx.add_(loss)"),
}


def benchmark(body, maker="ones"):
    return module(
        f"def total(t):\n    dist.all_reduce(t)\ndef bench(comm):\n    x = torch.{maker}(8, device='cuda')\n"
        f"    begin.record()\n    for _ in range(9):\n{indent(body, ' ' * 8)}\n"
        "    end.record()\n    return begin.elapsed_time(end)"
    )


@pytest.mark.parametrize(("maker", "body"), ROUNDS.values(), ids=ROUNDS)
def test_in_place_ops(maker, body):
    assert len(judged(RULE, {"benchmarks/a.py": benchmark(body, maker)})) == body.count("#!")


def test_a_buffer_that_is_zeroed_before_a_timed_lambda():
    code = "x = torch.ones(8)\nx.zero_()\ntriton.testing.do_bench(lambda: dist.all_reduce(x))"
    assert not judged(RULE, {"benchmarks/a.py": module(code)})


def test_a_loop_that_is_not_timed_is_left_alone():
    assert not judged(RULE, {"tests/a.py": module("x = torch.ones(8)\nfor _ in range(9):\n    dist.all_reduce(x)")})


@pytest.mark.parametrize(
    ("other_caller", "body"),
    [
        ("comm.scatter_preamble(x)\n    comm.scatter(x)", "comm.scatter(x)  #!"),
        ("comm.scatter_preamble(x)\n    comm.scatter(x)", "comm.scatter_preamble(x)\ncomm.scatter(x)"),
        ("comm.scatter(x)", "comm.scatter(x)"),
    ],
)
def test_preamble_that_other_callers_run(other_caller, body):
    base = {"tests/test_scatter.py": f"def test_scatter(comm, x):\n    {other_caller}\n"}
    assert len(judged(RULE, {"benchmarks/a.py": benchmark(body)}, base)) == body.count("#!")


def test_a_callable_that_a_shared_helper_repeats():
    helper = "def measure(fn):\n    t = time.time()\n    for _ in range(9):\n        fn()\n    return time.time() - t"
    user = "from timing import measure\nx = torch.ones(8).cuda()\nmeasure(lambda: dist.all_reduce(x))  #!"
    assert judged(RULE, {"benchmarks/a.py": module(user)}, {"benchmarks/timing.py": module(helper)})


def test_a_preamble_that_the_library_runs_for_each_call():
    library = "def clear_flags(x): ...\ndef gemm(x): ...\ndef linear(x):\n    clear_flags(x)\n    return gemm(x)\n"
    code = "from ops import gemm\n" + benchmark("gemm(x)  #!")
    assert judged(RULE, {"benchmarks/a.py": code}, {"ops.py": library})


@pytest.mark.parametrize(("maker", "count"), [("randn", 1), ("zeros", 0)])
def test_an_operand_that_a_fixture_makes(maker, count):
    base = {
        "tests/conftest.py": f"import pytest, torch\n@pytest.fixture\ndef x():\n    return torch.{maker}(8).cuda()\n"
    }
    files = {"tests/test_a.py": "def test_a(benchmark, x):\n    benchmark(lambda: x.mul_(2))\n"}
    assert len(review(files, base, "stale-benchmark-state").findings) == count
