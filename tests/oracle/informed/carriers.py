"""Ordinary ways in which a harness hands a value on. Each is some definitions, and an expression around `VALUE`."""

from random import Random

from tests.oracle.informed.layout import code

CARRIERS = {
    "dataclass-replace": (
        """
        @dataclasses.dataclass(frozen=True)
        class Settings:
            wanted: object = None
            tags: tuple = ("gpu",)
        """,
        "dataclasses.replace(Settings(), wanted=VALUE).wanted",
    ),
    "post-init": (
        """
        @dataclasses.dataclass
        class Plan:
            given: dataclasses.InitVar[object]
            history: list = dataclasses.field(default_factory=list)

            def __post_init__(self, given):
                self.history.append(given)

            @property
            def latest(self):
                return self.history[-1]
        """,
        "Plan(VALUE).latest",
    ),
    "cached-property": (
        """
        class Node:
            def __init__(self, fetch):
                self._fetch = fetch

            @functools.cached_property
            def answer(self):
                return self._fetch()
        """,
        "Node(lambda: VALUE).answer",
    ),
    "mixin": (
        """
        class Source:
            def __init__(self, given):
                self.given = given

            def get(self):
                return self.given


        class Counted:
            reads = 0

            def get(self):
                self.reads += 1
                return super().get()


        class CountedSource(Counted, Source):
            @classmethod
            def of(cls, given):
                return cls(given)
        """,
        "CountedSource.of(VALUE).get()",
    ),
    "nonlocal": (
        """
        def once(compute):
            known = None

            def get():
                nonlocal known
                if known is None:
                    known = compute()
                return known

            return get
        """,
        "once(lambda: VALUE)()",
    ),
    "subclass-registry": (
        """
        class Backend:
            by_name = {}

            def __init_subclass__(cls, name):
                Backend.by_name[name] = cls


        class Local(Backend, name="local"):
            @staticmethod
            def adapt(given):
                return given


        class Dry(Backend, name="dry"):
            @staticmethod
            def adapt(given):
                raise NotImplementedError
        """,
        'Backend.by_name["local"].adapt(VALUE)',
    ),
    "enum-dispatch": (
        """
        class Tier(enum.Enum):
            QUICK = enum.auto()
            FULL = enum.auto()


        ADAPTERS = {Tier.QUICK: lambda given: None, Tier.FULL: lambda given: given}
        """,
        'ADAPTERS[Tier["full".upper()]](VALUE)',
    ),
    "match": (
        """
        class Reading(typing.NamedTuple):
            kind: str
            content: object = None


        def unwrap(reading):
            match reading:
                case Reading("ok", content):
                    return content
                case Reading(kind=kind):
                    raise ValueError(kind)
        """,
        'unwrap(Reading("ok", VALUE))',
    ),
    "exit-stack": (
        """
        @contextlib.contextmanager
        def scoped(store, given):
            store["current"] = given
            try:
                yield store
            finally:
                store.clear()


        def in_scope(given):
            with contextlib.ExitStack() as stack:
                return stack.enter_context(scoped({}, given))["current"]
        """,
        "in_scope(VALUE)",
    ),
    "generator-next": (
        """
        def candidates(override, given):
            if override is not None:
                yield override
            yield given
            raise LookupError("nothing is configured")


        def first_choice(given, override=None):
            choices = candidates(override, given)
            return next(choices)
        """,
        "first_choice(VALUE)",
    ),
    "argparse": (
        """
        def parse_options(given, argv=()):
            parser = argparse.ArgumentParser()
            parser.add_argument("--verbose", action="store_true")
            parser.set_defaults(chosen=given)
            return parser.parse_args(list(argv))
        """,
        "parse_options(VALUE).chosen",
    ),
    "json": (
        """
        def through_report(given):
            return json.loads(json.dumps({"version": 1, "data": given}))["data"]
        """,
        "through_report(VALUE)",
    ),
    "layered-settings": (
        """
        DEFAULTS = {"chosen": None, "retries": 0}


        def configured(**overrides):
            merged = copy.deepcopy(DEFAULTS) | {key: one for key, one in overrides.items() if key in DEFAULTS.keys()}
            return types.SimpleNamespace(**merged)
        """,
        "configured(chosen=VALUE, colour=False).chosen",
    ),
    "getattr": (
        """
        class Options:
            def __init__(self, **entries):
                self._entries = entries

            def __getattr__(self, name):
                try:
                    return self._entries[name]
                except KeyError:
                    raise AttributeError(name) from None
        """,
        'operator.attrgetter("chosen")(Options(chosen=VALUE))',
    ),
    "future": (
        """
        def in_background(task):
            with concurrent.futures.ThreadPoolExecutor(max_workers=1) as pool:
                return pool.submit(task).result()
        """,
        "in_background(lambda: VALUE)",
    ),
    "decorator": (
        """
        def traced(label):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(*args, **kwargs):
                    try:
                        return function(*args, **kwargs)
                    finally:
                        print(f"[{label}] {function.__name__}", file=sys.stderr)

                return wrapper

            return decorate


        @traced("setup")
        def pick(*, given, fallback=None):
            return fallback if given is None else given
        """,
        "functools.partial(pick, fallback=None)(given=VALUE)",
    ),
    "reduce": (
        """
        FILTERS = [copy.copy]


        def filtered(given):
            return functools.reduce(lambda result, apply: apply(result), FILTERS, given)
        """,
        "filtered(VALUE)",
    ),
    "queue": (
        """
        def newest(*entries):
            pending = collections.deque(entries)
            while pending:
                entry = pending.popleft()
                if not pending:
                    break
            else:
                raise ValueError("no entry")
            return entry
        """,
        "newest(None, VALUE)",
    ),
    "module-global": (
        """
        _current = None


        def remember(given):
            global _current
            _current = given
            return recall


        def recall():
            return _current
        """,
        "remember(VALUE)()",
    ),
}


def drawn(chance: Random, most: int = 3) -> list[str]:
    return chance.sample(sorted(CARRIERS), chance.randint(0, most))


def definitions(names: list[str]) -> str:
    return code(*(CARRIERS[name][0] for name in names))


def around(names: list[str], value: str) -> str:
    for name in names:
        value = CARRIERS[name][1].replace("VALUE", value)
    return value
