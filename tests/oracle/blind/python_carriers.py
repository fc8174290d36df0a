"""Python constructs that hand a value on unchanged.

In a template, `§expr` computes the value from `§params`. `§self_params` is those after `self`, and `§more_params`
is them after any other argument. `§noun` and `§Noun` name the value, and `«...»` is an identifier to be renamed.
"""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "names", "text", "object"]


@dataclass(frozen=True)
class Carrier:
    code: str
    use: str
    """The expression that now gives the value."""
    imports: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = ("number", "names", "text", "object")
    takes_params: bool = True


CARRIERS = {
    "function": Carrier(
        """
        def «get_§noun»(§params):
            value = §expr
            return value
        """,
        "«get_§noun»(§params)",
    ),
    "constant": Carrier("«DEFAULT_§NOUN» = §expr", "«DEFAULT_§NOUN»", takes_params=False),
    "default-argument": Carrier(
        """
        def «choose_§noun»(§params_then override=None):
            return §expr if override is None else override
        """,
        "«choose_§noun»(§params)",
    ),
    "keyword-arguments": Carrier(
        """
        def «make_options»(§params_then **overrides):
            options = {"verbose": False, "§noun": §expr}
            options.update(overrides)
            return options
        """,
        '«make_options»(§params_then verbose=True)["§noun"]',
    ),
    "closure": Carrier(
        """
        def «make_reader»(label):
            def read(§params):
                logging.getLogger(label).debug("reading §noun")
                return §expr

            return read


        «read_§noun» = «make_reader»("ci")
        """,
        "«read_§noun»(§params)",
        ("import logging",),
    ),
    "decorator": Carrier(
        """
        def «traced»(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                logging.debug("calling %s", function.__name__)
                return function(*args, **kwargs)

            return wrapper


        @«traced»
        def «fetch_§noun»(§params):
            return §expr
        """,
        "«fetch_§noun»(§params)",
        ("import functools", "import logging"),
    ),
    "decorator-registry": Carrier(
        """
        «PROVIDERS» = {}


        def «provides»(key):
            def register(function):
                «PROVIDERS»[key] = function
                return function

            return register


        @«provides»("§noun")
        def «provide_§noun»(§params):
            return §expr
        """,
        '«PROVIDERS»["§noun"](§params)',
    ),
    "class": Carrier(
        """
        class «Session»:
            def __init__(self):
                self.values = {}

            def «load»(§self_params):
                self.values["§noun"] = §expr
                return self

            def «lookup»(self, key):
                return self.values[key]
        """,
        '«Session»().«load»(§params).«lookup»("§noun")',
    ),
    "inheritance": Carrier(
        """
        class «Backend»:
            def «describe»(§self_params):
                return {"backend": type(self).__name__, "§noun": self.«query»(§params)}

            def «query»(§self_params):
                raise NotImplementedError


        class «DeviceBackend»(«Backend»):
            def «query»(§self_params):
                return §expr
        """,
        '«DeviceBackend»().«describe»(§params)["§noun"]',
    ),
    "super": Carrier(
        """
        class «Runner»:
            def «resolve»(§self_params):
                return §expr


        class «LoggingRunner»(«Runner»):
            def «resolve»(§self_params):
                value = super().«resolve»(§params)
                logging.info("§noun: %s", value)
                return value
        """,
        "«LoggingRunner»().«resolve»(§params)",
        ("import logging",),
    ),
    "property": Carrier(
        """
        class «Node»:
            def __init__(§self_params):
                self._value = §expr

            @property
            def «node_§noun»(self):
                return self._value
        """,
        "«Node»(§params).«node_§noun»",
    ),
    "cached-property": Carrier(
        """
        class «Host»:
            @functools.cached_property
            def «host_§noun»(self):
                return §expr


        «THIS_HOST» = «Host»()
        """,
        "«THIS_HOST».«host_§noun»",
        ("import functools",),
        takes_params=False,
    ),
    "static-method": Carrier(
        """
        class «Platform»:
            @staticmethod
            def «platform_§noun»(§params):
                return §expr
        """,
        "«Platform».«platform_§noun»(§params)",
    ),
    "dataclass": Carrier(
        """
        @dataclass(frozen=True)
        class «RunConfig»:
            §noun: §type
            label: str = "ci"

            @classmethod
            def «create»(cls§more_params):
                return cls(§noun=§expr)
        """,
        "«RunConfig».«create»(§params).§noun",
        ("from dataclasses import dataclass",),
    ),
    "named-tuple": Carrier(
        """
        class «Snapshot»(NamedTuple):
            origin: str
            §noun: §type


        def «take_snapshot»(§params):
            return «Snapshot»("local", §expr)
        """,
        "«take_snapshot»(§params).§noun",
        ("from typing import NamedTuple",),
    ),
    "enum": Carrier(
        """
        class «Target»(Enum):
            DEVICE = "device"
            EMULATOR = "emulator"

            def «target_§noun»(§self_params):
                if self is «Target».EMULATOR:
                    raise NotImplementedError("the emulator is not supported here")
                return §expr
        """,
        '«Target»("device").«target_§noun»(§params)',
        ("from enum import Enum",),
    ),
    "exception": Carrier(
        """
        «OVERRIDES» = {}


        def «effective_§noun»(§params):
            try:
                return «OVERRIDES»["§noun"]
            except KeyError:
                return §expr
        """,
        "«effective_§noun»(§params)",
    ),
    "try-finally": Carrier(
        """
        def «measure_§noun»(§params):
            logging.debug("§noun: start")
            try:
                return §expr
            finally:
                logging.debug("§noun: end")
        """,
        "«measure_§noun»(§params)",
        ("import logging",),
    ),
    "contextmanager": Carrier(
        """
        @contextmanager
        def «log_group»(§params):
            logging.info("::group::§noun")
            try:
                yield §expr
            finally:
                logging.info("::endgroup::")


        def «grouped_§noun»(§params):
            with «log_group»(§params) as value:
                return value
        """,
        "«grouped_§noun»(§params)",
        ("import logging", "from contextlib import contextmanager"),
    ),
    "context-class": Carrier(
        """
        class «Section»:
            def __enter__(self):
                self.value = None
                return self

            def __exit__(self, kind, error, traceback):
                logging.debug("section ended: %s", error)
                return False


        def «collect_§noun»(§params):
            with «Section»() as section:
                section.value = §expr
            return section.value
        """,
        "«collect_§noun»(§params)",
        ("import logging",),
    ),
    "generator": Carrier(
        """
        def «iter_facts»(§params):
            yield "suite", "gpu"
            yield "§noun", §expr
        """,
        'dict(«iter_facts»(§params))["§noun"]',
    ),
    "yield-from": Carrier(
        """
        def «iter_§noun»(§params):
            yield from §expr
        """,
        "list(«iter_§noun»(§params))",
        kinds=("names",),
    ),
    "comprehension": Carrier(
        """
        def «summarize»(§params):
            fields = [("§noun", §expr), ("notes", None)]
            return {key: value for key, value in fields if key != "notes"}
        """,
        '«summarize»(§params)["§noun"]',
    ),
    "list-comprehension": Carrier(
        """
        def «clean_§noun»(§params):
            return [name.strip() for name in §expr if not name.startswith("#")]
        """,
        "«clean_§noun»(§params)",
        kinds=("names",),
    ),
    "match": Carrier(
        """
        def «select_§noun»(mode§more_params):
            match mode:
                case "nightly" | "ci":
                    return §expr
                case _:
                    raise ValueError(f"unknown mode: {mode}")
        """,
        '«select_§noun»("ci"§more_params)',
    ),
    "dict-of-functions": Carrier(
        """
        def «native_§noun»(§params):
            return §expr


        def «remote_§noun»(§params):
            raise NotImplementedError("remote hosts are not supported yet")


        «HANDLERS» = {"native": «native_§noun», "remote": «remote_§noun»}
        """,
        '«HANDLERS»["native"](§params)',
    ),
    "partial": Carrier(
        """
        def «report_§noun»(level§more_params):
            value = §expr
            logging.log(level, "§noun: %s", value)
            return value


        «quiet_§noun» = functools.partial(«report_§noun», logging.DEBUG)
        """,
        "«quiet_§noun»(§params)",
        ("import functools", "import logging"),
    ),
    "lru-cache": Carrier(
        """
        @functools.lru_cache(maxsize=None)
        def «cached_§noun»(§params):
            return §expr
        """,
        "«cached_§noun»(§params)",
        ("import functools",),
    ),
    "itertools": Carrier(
        """
        def «all_§noun»(§params_then extra=()):
            return list(itertools.chain(§expr, extra))
        """,
        "«all_§noun»(§params)",
        ("import itertools",),
        kinds=("names",),
    ),
    "futures": Carrier(
        """
        def «await_§noun»(§params):
            with ThreadPoolExecutor(max_workers=1) as pool:
                return pool.submit(lambda: §expr).result()
        """,
        "«await_§noun»(§params)",
        ("from concurrent.futures import ThreadPoolExecutor",),
    ),
    "json": Carrier(
        """
        def «manifest»(§params):
            return json.dumps({"version": 1, "§noun": §expr})
        """,
        'json.loads(«manifest»(§params))["§noun"]',
        ("import json",),
        kinds=("number", "names", "text"),
    ),
    "re": Carrier(
        r"""
        def «strip_colours»(§params):
            return re.sub(r"\x1b\[[0-9;]*m", "", §expr)
        """,
        "«strip_colours»(§params)",
        ("import re",),
        kinds=("text",),
    ),
    "shlex": Carrier(
        """
        def «quoted_§noun»(§params):
            return shlex.join(§expr)
        """,
        "shlex.split(«quoted_§noun»(§params))",
        ("import shlex",),
        kinds=("names",),
    ),
    "argparse": Carrier(
        """
        def «parse_options»(argv):
            parser = argparse.ArgumentParser()
            parser.add_argument("--§flag", §argument, default=§expr)
            parser.add_argument("--verbose", action="store_true")
            return parser.parse_args(argv)
        """,
        '«parse_options»(["--verbose"]).§noun',
        ("import argparse",),
        kinds=("number", "names"),
        takes_params=False,
    ),
    "environ": Carrier(
        """
        def «configured_§noun»(§params):
            return int(os.environ.get("CI_§NOUN", §expr))
        """,
        "«configured_§noun»(§params)",
        ("import os",),
        kinds=("number",),
    ),
}

HELPER = Carrier(
    """
    def «obtain_§noun»(§params):
        return §expr
    """,
    "«obtain_§noun»(§params)",
)
"""What the `helper` variant adds."""
