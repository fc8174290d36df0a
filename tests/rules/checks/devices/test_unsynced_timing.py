import pytest

from tests.repos import review
from tests.snippets import judged, module, suggested

RULE = "unsynced-timing"
PATH = "benchmarks/bench.py"
SET_UP = """\
a = torch.randn(64, 64, device="cuda")
host = torch.randn(64, 64)
model = torch.nn.Linear(64, 64).cuda()
step = jax.jit(lambda x: x + 1)
mask = a > 0
net = Net()
net.to("cuda")
def square(x):
    return x @ x
@triton.jit
def kernel(x): pass
def launch(x):
    kernel[(1,)](x)
def launch_and_wait(x):
    kernel[(1,)](x)
    torch.cuda.synchronize()
"""
QUEUED = ["a @ a", "torch.mm(a, a)", "model(a).sum().backward()", "launch(a)", "cp.matmul(b, b)", "out = step(b)"]
QUEUED += ["torch.cuda.synchronize()\nmodel(a)", "a + 1", "square(a)", "net(a)", "torch.nn.functional.elu(a)"]
SETTLED = ["host @ host", "mystery(a)", "launch_and_wait(a)", "a.sum().item()", "(a @ a).cpu()", "print(a @ a)"]
SETTLED += ["step(b).block_until_ready()", "a @ a\ntorch.cuda.synchronize()", "model(a)\nmystery()"]
SETTLED += ["begin.record()\nmodel(a)\nend.record()", "triton.testing.do_bench(lambda: a @ a)", "assert a.sum() > 0"]
QUEUED += ["torch.linalg.solve_ex(a, a)", "a @ a\ntorch.empty_like(a)", "model(host.cuda())", "torch.bincount(a) @ a"]
SETTLED += ["torch.linalg.eigh(a @ a)", "torch.linalg.inv_ex(a, check_errors=True)", "torch.bincount(a @ a)"]
SETTLED += ["cp.unique(cp.dot(b, b))", "a @ a\nhost.cuda()", "for _ in range(9):\n    model(host.to('cuda'))"]
SETTLED += ["(a @ a)[mask]", "if not (a @ a).sum(): pass", "max((a @ a).sum(), 1)", "torch.linalg.norm(a @ a, 2)"]
QUEUED += ["for _ in range(a.size(0)):\n    a @ a", "if a.is_contiguous():\n    torch.tril(a)"]


def timed(work, result="seconds", mark=""):
    return f"{SET_UP}start = time.perf_counter()\n{work}\n{result} = time.perf_counter() - start{mark}\n"


@pytest.mark.parametrize("work", QUEUED)
def test_reports_queued_work(work):
    assert judged(RULE, {PATH: module(timed(work, mark="  #!"))})


@pytest.mark.parametrize("work", SETTLED)
def test_stays_quiet(work):
    assert not judged(RULE, {PATH: module(timed(work))})


def test_launch_overhead_is_measured_on_purpose():
    assert not judged(RULE, {PATH: module(timed("launch(a)", result="launch_overhead"))})


def test_follows_a_callable_into_a_timing_helper():
    helper = "def bench(fn):\n    t0 = time.time()\n    fn()\n    t1 = time.time()  #!\n    return t1 - t0\n"
    assert judged(RULE, {PATH: module(f"{SET_UP}{helper}bench(lambda: model(a))")})


@pytest.mark.parametrize(("wait", "mark"), [("pass", "  #!"), ("torch.cuda.synchronize()", "")])
def test_follows_a_context_manager(wait, mark):
    timer = "from contextlib import contextmanager\n@contextmanager\n"
    timer += f"def timer():\n    t0 = time.time()\n    yield\n    {wait}\n    log(time.time() - t0){mark}\n"
    assert len(judged(RULE, {PATH: module(f"{SET_UP}{timer}with timer():\n    model(a)")})) == bool(mark)


def test_timeit_does_not_wait():
    assert judged(RULE, {PATH: module(f"{SET_UP}timeit.timeit(lambda: a @ a, number=9)  #!")})


@pytest.mark.parametrize(
    ("work", "wait"),
    [
        ("model(a)", "torch.cuda.synchronize()"),
        ("cp.dot(b, b)", "cp.cuda.Device().synchronize()"),
        ("out = jnp.dot(b, b)", "jax.block_until_ready(out)"),
    ],
)
def test_suggests_the_library_s_own_wait(work, wait):
    assert suggested(RULE, timed(work, mark="  #!"), PATH) == f"{wait}\nseconds = time.perf_counter() - start"


MEASURE = "def measure(fn, *args):\n    start = time.time()\n    fn(*args)\n    {}return time.time() - start{}\n"
TIMER = """\
class Timer:
    def __enter__(self):
        self.start = time.time()
    def __exit__(self, *error):
        {}self.seconds = time.time() - self.start
"""
WAIT = "torch.cuda.synchronize(); "


def clocked(work, mark="  #!"):
    return f"start = time.time()\n{work}\nprint(time.time() - start){mark}"


INDIRECT = {
    "handed over": MEASURE.format("", "  #!") + "measure(torch.mm, a, a)",
    "partial": MEASURE.format("", "  #!") + "measure(functools.partial(torch.mm, a, a))",
    "timer class": TIMER.format("") + "with Timer():  #!\n    a @ a",
    "pytest-benchmark": "def test_it(benchmark):\n    benchmark(lambda: a @ a)  #!",
    "fixture": "def test_it(q):\n    start = time.time()\n    q @ q\n    print(time.time() - start)  #!",
    "option": "p = argparse.ArgumentParser()\np.add_argument('--on', default='cuda')\n"
    "b = torch.ones(3, device=p.parse_args().on)\n" + clocked("b @ b"),
    "rank": "b = torch.ones(3, device=int(os.environ['LOCAL_RANK']))\n" + clocked("b @ b"),
    "copy": clocked("a.copy_(host, non_blocking=True)"),
    "after the warm-up": "# after the warm-up\n" + clocked("a @ a"),
    "quiet: on the host": MEASURE.format("", "") + "measure(torch.mm, host, host)",
    "quiet: the timer waits": TIMER.format(WAIT) + "with Timer():\n    a @ a",
    "quiet: moved back": clocked("(a @ a).to('cpu')", ""),
    "quiet: copied back": clocked("host.copy_(a @ a)", ""),
    "quiet: asserted": clocked("assert (a @ a).isfinite().all()", ""),
    "quiet: formatted": clocked("loss = (a @ a).sum()\ntext = f'{loss:.3f}'", ""),
    "quiet: mapped": clocked("jax.tree.map(lambda x: x.block_until_ready(), step(b))", ""),
    "quiet: shape alone": "b = torch.ones(a.shape)\n" + clocked("b @ b", ""),
    "quiet: blocking copy": clocked("a.copy_(host)", ""),
}


@pytest.mark.parametrize("code", INDIRECT.values(), ids=INDIRECT)
def test_indirect_work_and_timers(code):
    base = {"conftest.py": module("@pytest.fixture\ndef q():\n    yield torch.ones(3).cuda()")}
    assert len(judged(RULE, {PATH: module(SET_UP + code)}, base)) == code.count("#!")


def test_a_timing_helper_is_judged_by_its_users():
    user = {PATH: module(f"from timing import measure\n{SET_UP}measure(lambda: a @ a)")}
    sound, broken = ({"benchmarks/timing.py": module(MEASURE.format(*parts))} for parts in ((WAIT, ""), ("", "  #!")))
    assert judged(RULE, broken, sound | user)
    assert not judged(RULE, user, sound)
    assert len(review(user, broken, RULE).findings) == 1


LIBRARY = """
import torch
def project(x, w):
    return torch.matmul(x, w)
def mean_of(x):
    return torch.mean(x).item()
"""


@pytest.mark.parametrize(
    "timing",
    [
        "benchmark(ops.project, a, a)  #!",
        "benchmark.pedantic(ops.project, args=(a, a), rounds=5)  #!",
        "benchmark(functools.partial(ops.project, a), a)  #!",
        "benchmark(torch.mm, a, a)  #!",
        "benchmark(ops.project, host, host)",
        "benchmark(ops.mean_of, a)",
        "benchmark(ops.unknown, a)",
    ],
)
def test_the_benchmark_fixture_calls_what_it_is_given(timing):
    test = module(f"import ops\n{SET_UP}def test_it(benchmark):\n    {timing}")
    assert len(judged(RULE, {PATH: test}, {"ops.py": LIBRARY})) == timing.count("#!")
