"""Programs in which everything is known print on the model exactly what they print under CPython."""
# ruff: noqa: E501

import pytest

from tests.rules.model.python.support import modelled, really

PROGRAMS = {
    "arithmetic and text": """
        print(7 // 2, -7 % 3, 2 ** 10, 1 / 4, 1 << 4, 6 & 3, round(2.567, 1), abs(-2), divmod(7, 2), int("12"), float("1.5"))
        print(f"{3:03d} {1.5:.2f} {'a'!r} {[1, 'b']} {None}", "%s-%04d %%" % ("x", 7), "{0[0]}{k:>3}{}".replace("{}", "").format([5], k="z"))
        print("a,b,,c".split(","), " x ".strip(), "ab"[::-1], "-".join(map(str, range(3))), "abc"[1], b"a b".decode().upper())
        print(1 < 2 < 3, 1 == 1.0, "a" in "cat", [1, 2] < [1, 3], (1, 2) == (1, 2), None is None, not [], 0 or "x", 1 and 2)
    """,
    "containers": """
        xs = [3, 1, 2]; ys = xs; ys += [0]; xs.insert(1, 9); xs.remove(1); print(xs, xs.pop(), xs.index(2), sorted(xs, reverse=True))
        d = {"a": 1, **{"b": 2}}; d["c"] = d.pop("a"); d.setdefault("e", []).append(1); del d["b"]; print(d, list(d.items()), d | {"z": 0})
        s = {1, 2} | {3}; s.discard(1); print(sorted(s), sorted(s & {2}), sorted(s - {2}), s.issubset([1, 2, 3]), len(s))
        a, *b, c = range(5); print(a, b, c, max(b, key=lambda v: -v), min(3, 4), sum(b), any(b), all([0, 1]), dict(zip("ab", b)))
        xs[0:1] = [7, 8]; print(xs, list(enumerate(reversed(xs), 1)), dict.fromkeys("aa", 0), [0] * 2, tuple(filter(None, [0, 1])))
    """,
    "functions": """
        import functools
        def outer(step=2):
            total = 0
            def add(*values, scale=1, **named):
                nonlocal total
                total += step * scale * sum(values) + len(named)
                return total
            return add
        add = outer(); add(1, 2); print(add(*[1], **{"scale": 3, "x": 0}))
        def twice(function):
            @functools.wraps(function)
            def wrapper(*args): return function(function(*args))
            return wrapper
        @twice
        def bump(n): return n + 1
        calls = []
        @functools.lru_cache(maxsize=None)
        def fib(n):
            calls.append(n)
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def count():
            global seen
            seen = 5
        count()
        print(bump(1), bump.__name__, fib(10), len(calls), seen, functools.partial(pow, 2)(3), functools.reduce(lambda a, b: a * b, [2, 3], 4))
        print([f() for f in [lambda: i for i in range(2)]], [y for x in range(3) if (y := x * 2)], y)
    """,
    "classes": """
        import abc, functools
        class Base(abc.ABC):
            known = []
            def __init_subclass__(cls, tag="none", **rest):
                super().__init_subclass__(**rest)
                Base.known.append((cls.__name__, tag))
            def __init__(self, n): self._n = n
            @property
            def n(self): return self._n
            @n.setter
            def n(self, value): self._n = value * 2
            @staticmethod
            def unit(): return "s"
            @classmethod
            def make(cls): return cls(1)
            def name(self): return "base"
        class Left(Base, tag="l"):
            def name(self): return "left " + super().name()
        class Right(Base):
            def name(self): return "right " + super().name()
            def __len__(self): return 0
            def __getattr__(self, key): return key
            @functools.cached_property
            def once(self):
                print("computing")
                return 1
        class Both(Left, Right):
            def __iter__(self): yield from (1, 2)
            def __call__(self): return "called"
            def __str__(self): return "both"
        b = Both.make(); b.n = 4
        print(b.name(), b.n, b.unit(), Base.known, bool(b), b.other, list(b), b(), f"{b}", b.once + b.once, isinstance(b, Right), type(b).__name__)
        print([c.__name__ for c in Base.__subclasses__()], hasattr(Left(1), "no"), getattr(Left(1), "no", 3), vars(Left(2))["_n"])
    """,
    "records": """
        from dataclasses import dataclass, field, replace, asdict, fields
        from typing import ClassVar, NamedTuple
        from collections import namedtuple, defaultdict, Counter, deque
        import enum
        @dataclass(frozen=True, order=True)
        class Case:
            name: str
            cap: int = 60
            KIND: ClassVar[str] = "k"
        @dataclass
        class Suite:
            cases: list = field(default_factory=list)
            total: int = field(init=False)
            def __post_init__(self): self.total = sum(c.cap for c in self.cases)
        s = Suite([Case("b"), replace(Case("a"), cap=5)])
        print(s.total, asdict(s), sorted(s.cases)[0].name, Case("a") == Case("a", 60), len({Case("a"), Case("a")}), [f.name for f in fields(Case)])
        class Row(NamedTuple):
            a: int
            b: str = "x"
            def both(self): return f"{self.a}{self.b}"
        P = namedtuple("P", "x y", defaults=[2]); a, b = Row(1)
        print(a, b, Row(b="z", a=3).both(), Row(1)._replace(a=2)._asdict(), P(1).y, Row(1) == (1, "x"), len(P(0)))
        class Mode(enum.Enum):
            FAST = enum.auto()
            SLOW = enum.auto()
            QUICK = 1
            def cap(self): return {Mode.FAST: 1, Mode.SLOW: 9}[self]
        class Name(str, enum.Enum):
            A = "a"
        class Size(enum.IntEnum):
            BIG = 8
        print([m.name for m in Mode], len(Mode), Mode(2).cap(), Mode["QUICK"] is Mode.FAST, Mode.SLOW, Name("a") == "a", Name.A.upper(), Size.BIG * 2, Size.BIG)
        d = defaultdict(list); d["k"].append(1); q = deque([1, 2]); q.appendleft(0)
        print(dict(d), Counter("aab").most_common(1), q.popleft(), len(q))
    """,
    "errors and managers": """
        import contextlib
        class Bad(ValueError): pass
        def risky(kind):
            try:
                try:
                    if kind == 0: raise Bad("bad")
                    if kind == 1: return {}["k"]
                    if kind == 2: return "early"
                    if kind == 3: int("x")
                finally:
                    print("finally", kind)
            except KeyError: return "key"
            except (TypeError, ValueError) as error: return f"{type(error).__name__} {error}"
            else: return "else"
        print([risky(k) for k in range(5)])
        @contextlib.contextmanager
        def shield(name):
            print("in", name)
            try: yield name.upper()
            except Bad: print("swallowed")
            finally: print("out", name)
        def use(fail):
            with shield("a") as got, contextlib.suppress(KeyError):
                if fail: raise Bad()
                return got
            return "after"
        print(use(False), use(True))
        class Lock:
            def __enter__(self): return 1
            def __exit__(self, kind, error, trace):
                print("exit", kind is None)
        for n in range(3):
            with Lock(), shield("loop"):
                if n == 0: continue
                break
        else: print("never")
        with contextlib.ExitStack() as stack: stack.callback(print, "callback")
    """,
    "generators and loops": """
        import itertools as it
        def noisy():
            for n in it.count(1):
                print("at", n)
                yield n
        print(any(n > 1 for n in noisy()), list(it.islice(noisy(), 2)), next((n for n in [1, 2] if n > 5), None))
        rows = iter([1, 2, 3]); print(next(rows), list(rows), list(rows))
        def brittle():
            yield 1
            raise LookupError
        chosen = brittle(); print(next(chosen))
        print(list(it.product("ab", [1, 2])), list(it.chain.from_iterable([[1], [2]])), list(it.combinations(range(3), 2)))
        print([(k, len(list(g))) for k, g in it.groupby("aab")], list(zip("ab", it.cycle([0]))), list(it.accumulate([1, 2, 3])))
        n = 0
        while True:
            n += 1
            if n % 7: continue
            break
        while n < 100: n *= 2
        else: print(n)
        work = [1]
        for item in work:
            if item < 4: work.append(item + 1)
        print(work)
    """,
    "match": """
        from dataclasses import dataclass
        @dataclass
        class P:
            x: int
            y: int = 0
        def kind(value):
            match value:
                case 0 | None: return "none"
                case [first, *rest] if rest: return f"list {first} {rest}"
                case {"cap": int(cap), **rest}: return f"cap {cap} {rest}"
                case P(0, y=y): return f"axis {y}"
                case P() | str(): return "other"
                case _: return "rest"
        print([kind(v) for v in (None, [1, 2], [1], {"cap": 3, "z": 1}, {"cap": "x"}, P(0, 4), P(1), "s")])
    """,
    "documents": {
        "main.py": """
            import csv, json, re, shlex, tomllib, yaml, os
            from pathlib import Path
            here = Path(__file__).resolve().parent
            print(json.loads((here / "data" / "a.json").read_text()), json.dumps({"a": [1, None]}, sort_keys=True))
            with open(os.path.join(os.path.dirname(__file__), "data/a.csv"), newline="") as file: print(list(csv.DictReader(file)))
            with open("data/a.toml", "rb") as file: print(tomllib.load(file))
            print(yaml.safe_load(open("data/a.yml")), sorted(p.suffix for p in (here / "data").glob("a.*")), Path("data/a.csv").exists())
            found = re.search(r"(?P<n>\\d+) (\\w+)$", "has 12 cases\\n")
            print(found["n"], found.groups(), re.findall(r"\\d", "a1b2"), re.sub(r"(a)", r"<\\1>", "banana", 2), re.split(r"\\s+", "a  b"), re.match("b", "ab"))
            print(shlex.split("a 'b c'"), shlex.join(["a", "b c"]), Path("a/b.txt").with_suffix(".c").name, Path("a/b/c").parents[1])
            Path("out.txt").write_text("one\\ntwo\\n"); print([line.strip() for line in open("out.txt")])
        """,
        "data/a.json": '{"k": [1, {"z": "y"}], "t": true}',
        "data/a.csv": "n,cap\na,1\n",
        "data/a.toml": "[a]\nb = [1]\n",
        "data/a.yml": "d: &d {n: 1}\ne:\n  <<: *d\n  f: [on, '2', 1.5, ~]\n  g: []\n",
    },
    "arguments": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("-n", "--ranks", type=int, default="2")
        parser.add_argument("--tag", action="append")
        parser.add_argument("--sizes", nargs="+", type=int)
        parser.add_argument("--fast", action=argparse.BooleanOptionalAction, default=True)
        parser.add_argument("-v", action="count", default=0)
        commands = parser.add_subparsers(dest="command")
        run = commands.add_parser("run")
        run.add_argument("names", nargs="*")
        run.add_argument("--dry-run", action="store_true")
        run.set_defaults(extra=1)
        for line in ("", "-n4 --tag=a --tag b --no-fast -vv run x y --dry", "--sizes 1 2 -n 3 run"):
            print(sorted(vars(parser.parse_args(line.split())).items()))
        try: parser.parse_args(["--what"])
        except SystemExit as error: print(error.code)
    """,
    "imports and processes": {
        "main.py": """
            import importlib, os, subprocess, sys
            from concurrent.futures import ThreadPoolExecutor
            from suite import REGISTRY, cases
            from suite.cases import *
            print(REGISTRY, cases.CAP, SHOWN, importlib.import_module("suite.cases").CAP)
            done = subprocess.run([sys.executable, "-m", "suite", "7"], capture_output=True, text=True, env={**os.environ, "WHO": "me"})
            print(done.returncode, done.stdout.split())
            try: subprocess.check_output("echo a; exit 4", shell=True)
            except subprocess.CalledProcessError as error: print(error.returncode, error.output)
            with ThreadPoolExecutor(2) as pool: print(list(pool.map(lambda n: n * n, [1, 2])))
            sys.exit(3)
        """,
        "suite/__init__.py": "REGISTRY = {}\nfrom . import cases",
        "suite/cases.py": "from . import REGISTRY\nCAP = SHOWN = 5\nREGISTRY['a'] = __name__",
        "suite/__main__.py": "import os, sys\nfrom .cases import CAP\nprint(CAP, os.getenv('WHO'))\nsys.exit(int(sys.argv[1]))",
    },
}


@pytest.mark.parametrize("files", PROGRAMS.values(), ids=PROGRAMS)
def test_the_same_output_and_status(files, tmp_path):
    real, played = really(tmp_path, files), modelled(files)
    assert "Traceback" not in real.stderr
    assert [line.data for line in played.stdout] == real.stdout.splitlines()
    assert played.status.code == real.returncode
