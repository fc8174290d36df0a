"""`stale-timeout-math` and `wall-clock-overrun`: a table of cases, each launched under a cap."""
# ruff: noqa: E501

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from random import Random

from tests.oracle.informed import carriers
from tests.oracle.informed.layout import Layout, code
from tests.oracle.program import Claim, Files, Program

_TYPES = ["f32", "f16", "bf16", "i8", "f64"]
_DATA = 'pathlib.Path(__file__).with_name("{}")'


@dataclass(frozen=True)
class Table:
    text: str
    """Defines `list_cases`, which gives a list of strings."""
    count: int
    data: tuple[str, str] | None = None
    """The name and the text of a file beside it."""


def _function(*lines: str) -> str:
    return "def list_cases():\n" + "".join(f"    {line}\n" for line in lines)


def _product(types: list[str]) -> Table:
    rows = 'return [f"{kind}-{size}" for kind, size in itertools.product(TYPES, SIZES) if (kind, size) != ("f32", 8)]'
    return Table(code(f"TYPES = {types}\nSIZES = (8, 4096)", _function(rows)), 2 * len(types) - 1)


def _generator(types: list[str]) -> Table:
    sweep = f"""
        def sweep(largest=16):
            for kind in {tuple(types)}:
                size = 4
                while size <= largest:
                    yield kind, size
                    size *= 4
        """
    return Table(code(sweep, _function('return ["%s-%d" % pair for pair in sweep()]')), 2 * len(types))


def _registry(types: list[str]) -> Table:
    register = "def case(build):\n    REGISTERED.append(build)\n    return build"
    entries = [f'@case\ndef {kind}_case():\n    return "{kind}"' for kind in types]
    return Table(
        code("REGISTERED = []", register, *entries, _function("return [one() for one in REGISTERED]")), len(types)
    )


def _enum(types: list[str]) -> Table:
    members = "".join(f'    {kind.upper()} = "{kind}"\n' for kind in types)
    text = f'class Kind(str, enum.Enum):\n{members}    DEFAULT = "f32"'
    return Table(code(text, _function("return [kind.value for kind in Kind]")), len(types))


def _subclasses(types: list[str]) -> Table:
    classes = [f'class {kind.title()}Case(Case):\n    name = "{kind}"' for kind in types]
    listing = _function("return sorted(one.name for one in Case.__subclasses__())")
    return Table(code("class Case:\n    name = None", *classes, listing), len(types))


def _pairs(types: list[str]) -> Table:
    listing = _function(f'return ["-".join(pair) for pair in itertools.combinations({types}, 2)]')
    return Table(listing, len(types) * (len(types) - 1) // 2)


def _groups(types: list[str]) -> Table:
    groups = f'GROUPS = {{"smoke": {types[:2]}, "full": {types[1:]}, "manual": ["f8"]}}'
    listing = _function('return sorted({kind for name in GROUPS.keys() - {"manual"} for kind in GROUPS[name]})')
    return Table(code(groups, listing), len(types))


def _json(types: list[str]) -> Table:
    entries = [{"name": "f8", "enabled": False}, *({"name": kind} for kind in types)]
    listing = _function(
        f"entries = json.loads({_DATA.format('cases.json')}.read_text())",
        'return [entry["name"] for entry in entries if entry.get("enabled", True)]',
    )
    return Table(listing, len(types), ("cases.json", json.dumps(entries, indent=2) + "\n"))


def _yaml(types: list[str]) -> Table:
    rows = "".join(f"  {kind}:\n    <<: *defaults\n" for kind in types)
    listing = _function(
        f"with open({_DATA.format('cases.yaml')}) as file:",
        '    table = yaml.safe_load(file)["cases"]',
        'return [f"{kind}-{size}" for kind, entry in table.items() for size in entry["sizes"]]',
    )
    return Table(listing, 2 * len(types), ("cases.yaml", f"defaults: &defaults\n  sizes: [8, 4096]\ncases:\n{rows}"))


def _csv(types: list[str]) -> Table:
    listing = _function(
        f'with {_DATA.format("cases.csv")}.open(newline="") as file:',
        '    return [row["kind"] for row in csv.DictReader(file) if int(row["gpus"]) <= 4]',
    )
    return Table(listing, len(types), ("cases.csv", "kind,gpus\nf8,8\n" + "".join(f"{kind},2\n" for kind in types)))


def _toml(types: list[str]) -> Table:
    listing = _function(
        f"table = tomllib.loads({_DATA.format('cases.toml')}.read_text())",
        'return list(itertools.chain.from_iterable([one["kind"]] * one.get("repeat", 1) for one in table["case"]))',
    )
    rows = "\n".join(f'[[case]]\nkind = "{kind}"\n' + "repeat = 2\n" * (kind == "f16") for kind in types)
    return Table(listing, len(types) + 1, ("cases.toml", rows))


def _lines(types: list[str]) -> Table:
    listing = _function(
        f"lines = {_DATA.format('cases.txt')}.read_text().splitlines()",
        'return [name for line in lines if (name := re.sub(r"#.*", "", line).strip())]',
    )
    return Table(listing, len(types), ("cases.txt", "# One case a line.\n\n" + "".join(f"{kind}\n" for kind in types)))


_TABLES: dict[str, Callable[[list[str]], Table]] = {
    table.__name__[1:]: table
    for table in (_product, _generator, _registry, _enum, _subclasses, _pairs, _groups, _json, _yaml, _csv, _toml, _lines)
}  # fmt: skip

_ONCE = "def run_case(name):\n    subprocess.run([BINARY, name], check=True, timeout=CASE_TIMEOUT)"
_RETRIED = """
    def run_case(name, attempts=2):
        for attempt in range(1, attempts + 1):
            try:
                return subprocess.run([BINARY, name], check=True, timeout=CASE_TIMEOUT)
            except subprocess.TimeoutExpired:
                if attempt == attempts:
                    raise
    """
_USERS = {
    "pytest": {
        "parametrize": ('@pytest.mark.parametrize("name", selected_cases())\ndef test_case(name):\n    run_case(name)', 1),
        "fixture-params": (
            "@pytest.fixture(params=selected_cases())\ndef name(request):\n    return request.param\n\n\ndef test_case(name):\n    run_case(name)",
            1,
        ),
        "generate-tests": (
            'def pytest_generate_tests(metafunc):\n    metafunc.parametrize("name", selected_cases())\n\n\ndef test_case(name):\n    run_case(name)',
            1,
        ),
    },
    "unittest": {
        "made-methods": (
            """
            class TestCases(unittest.TestCase):
                pass


            for index, each in enumerate(selected_cases()):
                setattr(TestCases, f"test_{index}", lambda self, name=each: run_case(name) and None)
            """,
            1,
        ),
        "subtests": (
            """
            class TestCases(unittest.TestCase):
                def test_all(self):
                    for name in selected_cases():
                        with self.subTest(name):
                            run_case(name)
            """,
            1,
        ),
    },
    "driver": {
        "work-list": (
            """
            def main():
                pending, failed = selected_cases()[::-1], 0
                while pending:
                    try:
                        run_case(pending.pop())
                    except subprocess.SubprocessError:
                        failed += 1
                return min(failed, 1)
            """,
            1,
        ),
        **{
            f"pool-of-{workers}": (
                f"""
                def main():
                    with concurrent.futures.ThreadPoolExecutor(max_workers={workers}) as workers:
                        tasks = [workers.submit(run_case, name) for name in selected_cases()]
                    return int(any(task.exception() for task in tasks))
                """,
                workers,
            )
            for workers in (1, 2)
        },
    },
}  # fmt: skip
"""Each with the number of cases that it runs at once."""


@dataclass(frozen=True)
class Suite:
    layout: Layout
    table: str
    through: list[str]
    user: str
    types: int
    cap: int
    """In minutes."""
    is_retried: bool = False

    @classmethod
    def drawn(cls, chance: Random, layout: Layout) -> "Suite":
        table, user = chance.choice(sorted(_TABLES)), chance.choice(sorted(_USERS[layout.runner]))
        return cls(layout, table, carriers.drawn(chance), user, chance.randint(3, 4), chance.choice([5, 10, 15, 20]))

    @property
    def count(self) -> int:
        return _TABLES[self.table](_TYPES[: self.types]).count

    @property
    def minutes(self) -> int:
        """What the generator aims at. The truth comes from a run."""
        return ceil(self.count / _USERS[self.layout.runner][self.user][1]) * self.cap * (1 + self.is_retried)

    def files(self, above: str = "", beside: str = "") -> Files:
        """`above` and `beside` are written at the cap."""
        layout, table = self.layout, _TABLES[self.table](_TYPES[: self.types])
        helpers = code(
            f'BINARY = "{layout.binary}"\n{above}CASE_TIMEOUT = {self.cap * 60}{beside}',
            table.text,
            carriers.definitions(self.through),
            f"def selected_cases():\n    return {carriers.around(self.through, 'list_cases()')}",
            _RETRIED if self.is_retried else _ONCE,
        )
        data = {f"{layout.folder}/{table.data[0]}": table.data[1]} if table.data else {}
        return layout.python(helpers, _USERS[layout.runner][self.user][0]) | data

    def program(self, base: Files, head: Files, shape: list[str], **run) -> Program:
        return self.layout.program(base, head, [self.table, *self.through], [self.user, *shape], **run)


def wall_clock_overrun(chance: Random, layout: Layout) -> Program:
    before = Suite.drawn(chance, layout)
    changes = {
        "more-cases": replace(before, types=before.types + 1),
        "higher-cap": replace(before, cap=before.cap + chance.choice([5, 10])),
        "retries": replace(before, is_retried=True),
        "lower-limit": before,
    }
    change, overruns = chance.choice(sorted(changes)), chance.random() < 0.5
    after = changes[change]
    if after.minutes == before.minutes:
        first = 2 * before.minutes
        second = after.minutes - 4 if overruns else after.minutes + 10
    else:
        first = second = (before.minutes + after.minutes) // 2 if overruns else after.minutes + chance.choice([5, 30])
    return before.program(before.files() | layout.ci(first), after.files() | layout.ci(second), [change])


def stale_timeout_math(chance: Random, layout: Layout) -> Program:
    kind = chance.choice(["count-in-comment", "count-in-comment", "count-in-python", "count-in-shell", "unit"])
    layout = replace(layout, system="script") if kind == "count-in-shell" and layout.system == "workflow" else layout
    before, is_updated = Suite.drawn(chance, layout), chance.random() < 0.5
    after = replace(before, cap=2 * before.cap) if kind == "unit" else replace(before, types=before.types + 1)
    helpers = f"{layout.folder}/harness.py" if layout.is_split else layout.entry

    def files(suite: Suite, written: Suite) -> Files:
        count, limit = written.count, 10 * 2 * before.cap + 30
        if kind == "unit":
            return suite.files(beside=f"  # {written.cap} min") | layout.ci(limit)
        if kind == "count-in-python":
            return suite.files(f"# The job's limit allows for {count} cases at this cap.\n") | layout.ci(limit)
        if kind == "count-in-shell":
            setup = f"NUM_CASES={count}\nPER_CASE={suite.cap * 60}\n"
            return suite.files() | layout.ci(limit, setup=setup, prefix='timeout "$((NUM_CASES * PER_CASE + 60))" ')
        return suite.files() | layout.ci(limit, f"{count} cases x {suite.cap} min = {count * suite.cap} min")

    claim = {
        "unit": Claim(helpers, r"  # (\d+) min", "cap", 60),
        "count-in-python": Claim(helpers, r"allows for (\d+) cases", "launches"),
        "count-in-shell": Claim(layout.script, r"NUM_CASES=(\d+)", "launches"),
        "count-in-comment": Claim(layout.lane, r"# (\d+) cases x", "launches"),
    }[kind]
    base, head = files(before, before), files(after, after if is_updated else before)
    program = before.program(base, head, [kind, "updated" if is_updated else "left"], claim=claim)
    return replace(program, ignore_low=is_updated and kind != "unit")
