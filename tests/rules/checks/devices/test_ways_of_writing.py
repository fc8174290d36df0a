"""One defect of each rule, written in the ways that real harnesses have. `{}` is where the quiet twin mends it."""

from textwrap import dedent

import pytest

from rules.engine.catalog import rule_named
from tests.repos import review, review_since, states
from tests.snippets import judged, module

GPU = "a = torch.randn(64, 64, device='cuda')\n"
WAIT = "torch.cuda.synchronize()"
TIMINGS = {
    "decorator": """
        def timed(fn):
            @functools.wraps(fn)
            def wrapper(*args):
                start = time.perf_counter()
                fn(*args)
                {}
                return time.perf_counter() - start  #!
            return wrapper
        @timed
        def gemm(x):
            return x @ x
        gemm(a)
    """,
    "stopwatch": """
        class Stopwatch:
            def start(self):
                self.began = time.monotonic()
            def stop(self):
                {}
                self.ended = time.monotonic()  #!
            @property
            def seconds(self):
                return self.ended - self.began
        watch = Stopwatch()
        watch.start()
        a.softmax(-1)
        watch.stop()
        print(watch.seconds)
    """,
    "own module": """
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(64, 64)
            def forward(self, x):
                return self.layer(x).relu()
        net = Net().to("cuda").eval()
        from time import perf_counter as now
        began = now()
        with torch.no_grad():
            net(a)
        {}
        print(now() - began)  #!
    """,
    "unittest": """
        import unittest
        class Speed(unittest.TestCase):
            def setUp(self):
                self.x = torch.ones(8, device=torch.device("cuda" if torch.cuda.is_available() else "cpu"))
            def test_it(self):
                start = time.time()
                torch.cumsum(self.x, 0)
                {}
                self.assertLess(time.time() - start, 1)  #!
    """,
    "table": """
        OPS = dict(mm=torch.mm, add=lambda x, y: x + y)
        def main(rounds):
            for name, op in OPS.items():
                marks = [time.time()]
                for _ in range(rounds):
                    op(a, a)
                {}
                marks.append(time.time())  #!
                print(name, marks[1] - marks[0])
        if __name__ == "__main__":
            main(int(os.environ["ROUNDS"]))
    """,
    "a class that nothing here makes": """
        class Bench:
            def __init__(self, size):
                self.q, self.k = torch.ones(size, device="cuda").chunk(2)
            def run(self):
                start = time.time() * 1000
                self.q @ self.k
                {}
                return time.time() * 1000 - start  #!
    """,
    "batches": """
        layer, start = torch.nn.Linear(64, 64).cuda(), time.time()
        for batch in a.split(8):
            layer(batch)
        {}
        print(time.time() - start)  #!
    """,
    "behind an option": """
        parser = argparse.ArgumentParser()
        parser.add_argument("--speed", action="store_true")
        if parser.parse_args().speed:
            start = time.time()
            a @ a
            {}
            print(time.time() - start)  #!
    """,
    "worker": """
        def work(index, size):
            x = torch.ones(size, device=index)
            start = time.time()
            dist.all_gather([x], x)
            {}
            print(time.time() - start)  #!
        torch.multiprocessing.spawn(work, args=(8,))
    """,
    "fixture": """
        @pytest.fixture
        def clock():
            start = time.time()
            yield
            {}
            print(time.time() - start)  #!
        def test_it(clock):
            a @ a
    """,
    "parameters": """
        @pytest.mark.parametrize("size", range(1, 20))
        @pytest.mark.parametrize("device", ["cuda"])
        def test_it(device, size):
            x = torch.ones(size, device=device)
            start = time.time()
            x.exp()
            {}
            print(time.time() - start)  #!
    """,
}
SOUND_TIMINGS = {
    "each round waits for the last": """
        for _ in range(9):
            start = time.time()
            print(a.sum().item())
            a @ a
            print(time.time() - start)
    """,
    "a wait behind an option": """
        start = time.time()
        a @ a
        if os.environ.get("SYNC"):
            torch.cuda.synchronize()
        print(time.time() - start)
    """,
    "a clock around every test": """
        @pytest.fixture(autouse=True)
        def clock():
            start = time.time()
            yield
            print(time.time() - start)
        def test_it():
            a @ a
    """,
    "the model waits": """
        class Net(torch.nn.Module):
            def forward(self, x):
                return (x @ x).tolist()
        start = time.time()
        Net().cuda()(a)
        print(time.time() - start)
    """,
    "sizes": "start = time.time()\nprint(a.shape[0] * 2, a.numel() / 3)\nprint(time.time() - start)",
    "another branch": """
        start = time.time()
        if input():
            a @ a
        else:
            print(time.time() - start)
    """,
}
REFILL = "self.buffer.fill_(1)"
ROUNDS = {
    "class": """
        class Bench:
            def __init__(self):
                self.buffer = torch.ones(8, device="cuda")
            def step(self):
                {}
                dist.all_reduce(self.buffer)  #!
        triton.testing.do_bench(Bench().step)
    """,
    "while": """
        def run(self):
            self.buffer, start = torch.rand(8).cuda(), time.time()
            while time.time() - start < 3:
                {}
                dist.all_reduce(self.buffer, op=dist.ReduceOp.SUM)  #!
        run(argparse.Namespace())
    """,
    "events for each round": """
        self = argparse.Namespace(buffer=torch.randn(8, device="cuda"))
        begins, ends = ([torch.cuda.Event(enable_timing=True) for _ in range(50)] for _ in range(2))
        for index in range(50):
            {}
            begins[index].record()
            dist.all_reduce(self.buffer)  #!
            ends[index].record()
        print([begin.elapsed_time(end) for begin, end in zip(begins, ends)])
    """,
}
PROBE = "torch.cuda.get_device_name()"
SETTINGS = {
    "a constant's name": "NAME = 'CUDA_VISIBLE_DEVICES'\n{}\nos.environ[NAME] = '1'  #!",
    "imported name": "from os import environ as env\n{}\nenv['ROCR_VISIBLE_DEVICES'] = '1'  #!",
    "putenv": "{}\nos.putenv('CUDA_VISIBLE_DEVICES', '1')  #!",
    "default argument": "def run(name={}): ...\nos.environ.setdefault('CUDA_VISIBLE_DEVICES', '1')  #!",
    "class body": "class Card:\n    name = {}\nos.environ['HIP_VISIBLE_DEVICES'] = '1'  #!",
    "worker's fixture": "{}\n@pytest.fixture(autouse=True)\ndef pin(worker_id):\n"
    "    os.environ['HIP_VISIBLE_DEVICES'] = worker_id[2:]  #!",
}
JOIN = "dist.init_process_group('nccl')\n"
PICKS = {
    "dataclass": """
        import dataclasses
        @dataclasses.dataclass
        class World:
            rank: int
            def pin(self):
                torch.cuda.set_device(self.rank{})  #!
        World(dist.get_rank()).pin()
    """,
    "dict": "info = dict(me=int(os.getenv('RANK', '0')))\ntorch.empty(1, device=info['me']{})  #!",
    "named first": "rank = dist.get_rank(){}\ndevice = 'cuda:' + str(rank)  #!\ntorch.ones(1).to(device)",
    "fixture": """
        @pytest.fixture
        def me():
            return dist.get_rank(){}
        def test_it(me):
            torch.cuda.set_device(me)  #!
    """,
}


def twins(rule, path, code, broken, mended):
    code = dedent(code)
    assert judged(rule, {path: module(code.replace("{}", broken))})
    assert not judged(rule, {path: module(code.replace("{}", mended).replace("  #!", ""))})


@pytest.mark.parametrize("code", TIMINGS.values(), ids=TIMINGS)
def test_timings(code):
    twins("unsynced-timing", "benchmarks/bench.py", GPU + dedent(code), "pass", WAIT)


@pytest.mark.parametrize("code", SOUND_TIMINGS.values(), ids=SOUND_TIMINGS)
def test_sound_timings(code):
    assert not judged("unsynced-timing", {"benchmarks/bench.py": module(GPU + dedent(code))})


@pytest.mark.parametrize("code", ROUNDS.values(), ids=ROUNDS)
def test_rounds(code):
    twins("stale-benchmark-state", "benchmarks/bench.py", code, "pass", REFILL)


@pytest.mark.parametrize("code", SETTINGS.values(), ids=SETTINGS)
def test_settings(code):
    twins("late-device-env", "tests/conftest.py", code, PROBE, "torch.cuda.device_count()")


@pytest.mark.parametrize("code", PICKS.values(), ids=PICKS)
def test_picks(code):
    twins("global-rank-device", "tests/ring.py", JOIN + dedent(code), "", " % 8")


WORKER = "def work(card):\n    os.environ['CUDA_VISIBLE_DEVICES'] = str(card){}\n    torch.ones(1).cuda()\n"


@pytest.mark.parametrize(
    "start",
    [
        "torch.multiprocessing.spawn(work)",
        "multiprocessing.Process(target=work, args=(1,)).start()",
        "multiprocessing.get_context('spawn').Pool(2).map(work, [0, 1])",
        "futures.ProcessPoolExecutor().submit(work, 1)",
    ],
)
def test_a_worker_has_started_the_runtime_only_by_its_imports(start):
    code = f"import multiprocessing\nfrom concurrent import futures\n{WORKER}{{}}\nif __name__ == '__main__':\n"
    code += f"    {PROBE}\n    {start}"
    assert judged("late-device-env", {"benchmarks/a.py": module(code.format("  #!", PROBE))})
    assert not judged("late-device-env", {"benchmarks/a.py": module(code.format("", ""))})


@pytest.mark.parametrize("join", ["dist.init_process_group(rank=0)", f"os.environ['RANK'] = '0'\n{JOIN}"])
def test_a_process_that_gives_itself_its_rank(join):
    assert not judged("global-rank-device", {"tests/ring.py": module(f"{join}\nx.cuda(dist.get_rank())")})


def test_a_probe_that_is_mocked_uses_no_gpu():
    code = f"{PROBE}\ndef test_a(monkeypatch):\n    monkeypatch.setattr('torch.cuda.get_device_name', str)\n"
    code += f"    monkeypatch.setenv('CUDA_VISIBLE_DEVICES', '1')\n    assert {PROBE}"
    assert not judged("late-device-env", {"tests/test_a.py": module(code)})


@pytest.mark.parametrize(
    ("rule", "code", "before", "after"),
    [
        ("unsynced-timing", "a = {}\nt = time.time()\nb = a @ a\nt = time.time() - t", "torch.eye(2)", "cp.eye(2)"),
        ("late-device-env", "GPU = {}\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'", "True", PROBE),
        ("late-device-env", f"GPU = {{}}\n{WORKER.format('')}def test_a():\n    work(1)", "True", PROBE),
    ],
)
def test_an_edit_of_another_line_brings_it_in(rule, code, before, after):
    old, new = ({"tests/test_a.py": module(code.format(one))} for one in (before, after))
    assert len(review(new, old, rule).findings) == 1


def test_a_world_that_must_fit_on_one_node():
    code = f"{JOIN}assert dist.get_world_size() <= torch.cuda.device_count()\ntorch.cuda.set_device(dist.get_rank())"
    assert not judged("global-rank-device", {"tests/ring.py": module(code)})


@pytest.mark.parametrize(
    "step",
    [
        "srun -N 2 bash -c 'CUDA_VISIBLE_DEVICES=$SLURM_PROCID ./ring'  #!",
        "srun -N 2 bash -c 'card=$SLURM_PROCID; export CUDA_VISIBLE_DEVICES=$card; ./ring'  #!",
        "srun -N 2 bash -c 'CUDA_VISIBLE_DEVICES=$((SLURM_PROCID % 4)) ./ring'",
    ],
)
def test_a_step_of_a_workflow(step):
    workflow = f"on: push\njobs:\n  t:\n    runs-on: gpu\n    steps:\n      - run: {step}\n"
    assert len(judged("global-rank-device", {".github/workflows/t.yml": workflow})) == step.count("#!")


def test_an_import_of_a_large_package_starts_the_runtime():
    base = {f"ops/m{number}.py": "" for number in range(45)} | {"ops/__init__.py": "from .arch import NAME\n"}
    base["ops/arch.py"] = f"import torch\nNAME = {PROBE}\n"
    conftest = "import os\nfrom ops.m1 import cards\nos.environ['CUDA_VISIBLE_DEVICES'] = '1'  #!\n"
    assert judged("late-device-env", {"tests/conftest.py": conftest}, base)


def test_tensors_of_a_fixture_and_of_a_class():
    code = """
        class TestBig:
            @pytest.fixture(params=[1, 4])
            def cache(self, request):
                yield dict(k=torch.empty(request.param, 2**28, device="cuda"))
            def test_it(self, cache):
                '''Needs about 2 GB.'''  #!
                self.copy = cache["k"].double()
    """
    (finding,) = judged("memory-footprint", {"tests/test_a.py": module(code)})
    assert "12.9 GB" in finding.message


def test_a_file_from_windows():
    rule = rule_named("unsynced-timing")
    files = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in rule.flagged.files.items()}
    assert len(review(files, None, rule.id).findings) == 1


FARM = ("import torch\n", "import torch\nimport farm\n")
SYNC = ("print(time", f"{WAIT}\nprint(time")


@pytest.mark.parametrize(
    ("rule_id", "edits", "state"),
    [
        ("unsynced-timing", [FARM, ("torch.matmul(a, a)", "farm.launch('mm')")], "unknown"),
        ("unsynced-timing", [FARM, ('"cuda"', "farm.device()")], "unknown"),
        ("unsynced-timing", [FARM, SYNC, ("start)", "start)\nfarm.upload()")], "resolved"),
        ("stale-benchmark-state", [FARM, ("dist.all_reduce", "farm.sum_up")], "unknown"),
        ("stale-benchmark-state", [FARM, ('torch.ones(size, device="cuda")', "farm.buffer(size)")], "unknown"),
        ("stale-benchmark-state", [("all_reduce(buffer)", "all_reduce(buffer.clone())")], "resolved"),
        ("late-device-env", [("HAS_GPU = torch.cuda.is_available()", "from farm import HAS_GPU")], "unknown"),
        ("late-device-env", [("is_available()", "device_count() > 0")], "resolved"),
        ("global-rank-device", [FARM, ("dist.get_rank()", "farm.card()")], "unknown"),
        ("global-rank-device", [("dist.get_rank()", 'int(os.environ["LOCAL_RANK"])')], "resolved"),
        ("memory-footprint", [FARM, ("[64, 32768]", "farm.ROWS")], "unknown"),
        ("memory-footprint", [("[64, 32768]", "[64, 8192]")], "resolved"),
    ],
)
def test_only_a_fix_resolves_a_finding(rule_id, edits, state):
    rule = rule_named(rule_id)
    [(path, text)] = rule.flagged.files.items()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    assert states(review_since(rule.flagged.files, {path: text}, None, [rule])) == [state]
