"""What a program may ask about the machine that it runs on, and an interpreter that answers for a given one.

What the host leaves open is unknown, and the same each time that it is asked. Every answer is marked as one.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from rules.core.marks import Mark, Marks
from rules.core.place import Place
from rules.core.regex import regex
from rules.model.python import effects, finder
from rules.model.python.calls import distantly
from rules.model.python.comparing import choose
from rules.model.python.containers import Items, Table
from rules.model.python.interpreter import Interpreter
from rules.model.python.objects import Arguments, Bound, Class, Function, Instance, Module, Native, builtin_class
from rules.model.python.paths import maybe
from rules.model.python.plain import NotKnownError, key_of, known_text, lifted
from rules.model.python.values import ABSENT, FALSE, NONE, SCALARS, TRUE, Either, Unknown, Val
from rules.model.python.walker import Library
from rules.model.world.context import Context


class Topic(Enum):
    COUNT = auto()
    VENDOR = auto()
    CAPABILITY = auto()
    PLATFORM = auto()
    PYTHON = auto()
    VERSION = auto()
    PACKAGE = auto()
    VARIABLE = auto()
    FEATURE = auto()
    """Anything else that one machine has and another lacks."""
    RANK = auto()


OF_THE_GPUS = frozenset({Topic.COUNT, Topic.VENDOR, Topic.CAPABILITY})


class Host(Struct, frozen=True):
    known: tuple[tuple[Topic, Any], ...] = ()
    """The number of GPUs; `cuda`, `hip` or nothing; a capability; `sys.platform`; Python's version; every package's."""
    missing: frozenset[str] = frozenset()
    """The packages that it lacks. It may lack others."""


class Asked(Mark, eq=False):
    """It depends on one answer of the machine."""

    topic: Topic
    name: str
    place: Place


class Compared(Mark, eq=False):
    """It depends on how an answer is ordered against this number or text."""

    asked: Asked
    bound: int | str
    path: str
    node: ast.Compare


class Uncalled(Mark, eq=False):
    """It depends on a function that is taken for its result."""

    name: str
    needs_arguments: bool
    path: str
    node: ast.AST


class Misnamed(Mark, eq=False):
    """It depends on the import of what cannot be a module."""

    name: str
    place: Place


ELSEWHERE = Mark()
"""It is known here and may differ in a real run: a build may rewrite the library, and other tests write state."""

Row = tuple[Topic, Callable[[Any], Any] | None]
_PROPERTIES = "torch.cuda.get_device_properties()"
_CHANGES = "torch.distributed.is_initialized()"
# From the references of PyTorch, CuPy, JAX, Numba, mpi4py and Python.
_QUESTIONS: dict[str, Row] = {
    **{f"{name}()": (Topic.COUNT, int) for name in effects.COUNTS_DEVICES if ".xpu." not in name},
    **{f"{name}()": (Topic.COUNT, bool) for name in effects.FINDS_A_DEVICE},
    "torch.cuda.get_device_capability()": (Topic.CAPABILITY, tuple),
    f"{_PROPERTIES}.major": (Topic.CAPABILITY, lambda pair: pair[0]),
    f"{_PROPERTIES}.minor": (Topic.CAPABILITY, lambda pair: pair[1]),
    "torch.version.cuda": (Topic.VENDOR, lambda vendor: vendor == "cuda"),
    "torch.version.hip": (Topic.VENDOR, lambda vendor: vendor == "hip"),
    "sys.platform": (Topic.PLATFORM, str),
    "platform.system()": (Topic.PLATFORM, lambda name: "Windows" if name == "win32" else name.title()),
    "sys.version_info": (Topic.PYTHON, lambda pair: (*pair, 0)),
    **dict.fromkeys(("importlib.metadata.version()", "platform.python_version()", "sys.version"), (Topic.VERSION, str)),
    **dict.fromkeys(
        (
            *(_PROPERTIES, "torch.cuda.get_device_name()", "torch.cuda.mem_get_info()", "torch.xpu.device_count()"),
            *("torch.distributed.get_world_size()", _CHANGES, "torch.cuda.nccl.version()"),
            *("torch.cuda.can_device_access_peer()", "torch.backends.cudnn.version()", "platform.machine()"),
            *("jax.devices()", "jax.local_devices()", "jax.device_count()", "jax.local_device_count()"),
            *("jax.default_backend()", "jax.process_count()", "pynvml.nvmlDeviceGetCount()"),
            *("mpi4py.MPI.COMM_WORLD.size", "mpi4py.MPI.COMM_WORLD.Get_size()", "shutil.which()"),
        ),
        (Topic.FEATURE, None),
    ),
    **dict.fromkeys(
        ("torch.distributed.get_rank()", "jax.process_index()", "mpi4py.MPI.COMM_WORLD.Get_rank()"), (Topic.RANK, None)
    ),
}
FEATURE = regex(
    r"(?i)availab|support|capab|(device|gpu)_?count|n(um)?_?gpus|world_size|installed|compatible|get_gfx"
    r"|^_?(has|have)_[a-z]|^_?is_(hip|rocm|cuda|sm|hopper|blackwell|ampere|gfx|mi\d)"
)
"""What a question about the machine is called, for those whose code is not at hand."""
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_IMPORT_ERRORS = regex(r"ImportError|ModuleNotFoundError|Exception")


def asked_in(marks: Marks) -> list[Asked]:
    found = (mark for mark in marks if type(mark) is Asked)
    return sorted(found, key=lambda mark: (mark.place, mark.topic.value, mark.name))


def asks_for_model(asked: Asked) -> bool:
    """For the card's name or `gfx` target, say, which no `Host` states."""
    return asked.topic is Topic.FEATURE and asked.name in (_PROPERTIES, "torch.cuda.get_device_name()")


class Hosted(Interpreter):
    def __init__(self, context: Context, libraries: Mapping[str, Library], steps: int, host: Host) -> None:
        super().__init__(context, libraries, steps)
        self._host, self._known = host, dict(host.known)
        self._open: dict[object, Val] = {}

    def asking(self, topic: Topic, name: str) -> Marks:
        return frozenset([Asked(topic, name, self.place)])

    def _unknown(self, key: object, kind: type | None = None, name: str = "") -> Val:
        return self._open.setdefault(key, Val(Unknown(name, kind)))

    def _either_way(self, key: object) -> Val:
        return self._open.setdefault(key, maybe(frozenset()))

    def _answer(self, name: str, given: Sequence[Val] = ()) -> Val | None:
        is_version = name.endswith(".__version__")
        topic, read = (Topic.VERSION, str) if is_version else _QUESTIONS.get(name, (None, None))
        if topic is None:
            return None
        marks = self.asking(topic, name)
        is_other_card = topic is Topic.CAPABILITY and any(type(one.data) is int and one.data for one in given)
        if is_other_card or (given and not read) or name == _CHANGES:
            return Val(Unknown("" if read else name), (), marks)
        if topic is Topic.VENDOR and read:
            is_built = Val(read(self._known[topic])) if topic in self._known else self._either_way(name)
            version = (
                Val(self._known[Topic.VERSION]) if Topic.VERSION in self._known else self._unknown((name,), object)
            )
            return choose(is_built, version.marked(self.asking(Topic.VERSION, name)), NONE).marked(marks)
        if topic in self._known and read:
            return lifted(self, read(self._known[topic]), Val(None, (), marks))
        if topic is Topic.COUNT:
            count = self._unknown(topic, int).marked(marks)
            return self.truth(count) if read is bool else count
        if topic in (Topic.CAPABILITY, Topic.PYTHON) and read:
            found: Any = read(tuple(self._unknown((topic, part), int).marked(marks) for part in range(2)))
            parts = tuple(one if type(one) is Val else Val(one) for one in found) if type(found) is tuple else ()
            return Val(parts or found.data, (), marks)
        return self._unknown(
            (name, *map(known_text, given)), effects.result_kind(name[:-2]), "" if read else name
        ).marked(marks)

    def find(self, value: Val, name: str) -> Val:
        data = value.data
        if type(data) is Either:
            return self.split(value, lambda leaf: self.find(leaf, name))
        if type(data) is tuple and name in ("major", "minor") and asked_in(value.marks):
            part: Val = data[name == "minor"]
            return part.marked(value.marks)
        found = super().find(value, name)
        if type(found.data) is Unknown:
            if not found.data.own and (answer := self._answer(found.data.name)):
                return answer
            is_flag = found.data.name and "()" not in found.data.name and FEATURE.search(name) and name.isupper()
            return found.marked(self.asking(Topic.FEATURE, name)) if is_flag else found
        home = data if type(data) is Module else data.module if type(data) is Class else None
        return self._from(home, found)

    def _from(self, module: Module | None, value: Val) -> Val:
        data = value.data
        is_data = type(data) in (*SCALARS, tuple, Items, Table) or (
            type(data) is Instance and not data.cls.is_named("enum.Enum")
        )
        is_library = is_data and module and value is not ABSENT and self.is_under_test(module)
        return value.marked(frozenset([ELSEWHERE])) if is_library else value

    def invoke(self, callee: Val, arguments: Arguments) -> Val:
        data = callee.data
        if type(data) is Either:
            return self.split(callee, lambda leaf: self.invoke(leaf, arguments))
        if type(data) is Native:
            return self._native(callee, arguments)
        if type(data) is Unknown and data.name and (answer := self._answer(f"{data.name}()", arguments.values)):
            return answer
        function = function_in(callee)
        home = function.module if function else data.module if type(data) is Class else None
        if home and self._is_entered_briefly(home):
            name = f"{home.name}.{function.symbol if function else data.name}"
            result = distantly(self, name, arguments, lambda: Interpreter.invoke(self, callee, arguments))
        else:
            result = super().invoke(callee, arguments)
        if type(result.data) is not Unknown or (function and function.module.is_library):
            return self._from(home, result)
        name = function.name if function else (data.attribute or data.name) if type(data) is Unknown else ""
        if FEATURE.search(name.rpartition(".")[2]) and not asked_in(result.marks):
            try:
                result = self._open.setdefault((function or data, key_of(self, Val(tuple(arguments.values)))), result)
            except NotKnownError:
                self.spend()
            return result.marked(self.asking(Topic.FEATURE, name))
        if type(data) is Unknown and finder.is_library(data.name) and not asked_in(callee.marks):
            # A tensor is no answer, although the device that it is made on is one.
            return Val(result.data, (), frozenset(mark for mark in result.marks if type(mark) is not Asked))
        return result

    def _is_entered_briefly(self, module: Module) -> bool:
        """A question to the code under test is short. What takes longer is its work, which decides no skip."""
        is_callers = self.distant_files is None and not self.frame.module.is_library
        return is_callers and not module.is_distant and self.is_under_test(module) and "test" not in module.name

    def _native(self, callee: Val, arguments: Arguments) -> Val:
        name, text = callee.data.name, known_text(arguments.get(0))
        if name == "importlib.util.find_spec" and text:
            return choose(has := self._has(text), self._unknown((name, text), object), NONE).marked(has.marks)
        if name == "os._unset" and text and not self.is_under_test(self.shown_frame.module):
            marks = self.asking(Topic.RANK if "RANK" in text or "PROCID" in text else Topic.VARIABLE, text)
            return choose(
                self._either_way((name, text)), self._unknown((name, text, str), str), arguments.get(1)
            ).marked(marks)
        if name == "argparse._defaulted" and text and not arguments.get(1).data:
            is_given = self._either_way((name, text))
            given = self._unknown((name, text, object), object) if arguments.get(1).data is not False else TRUE
            return choose(is_given, given, arguments.get(1)).marked(self.asking(Topic.VARIABLE, f"--{text}"))
        result = super().invoke(callee, arguments)
        asks_a_library = name == "builtins.hasattr" and type(arguments.get(0).data) is Unknown
        if asks_a_library and (holder := arguments.get(0).data.name) and "()" not in holder:
            member = f"{holder}.{known_text(arguments.get(1))}"
            is_there = TRUE if member in _QUESTIONS else self._either_way((name, member))
            return is_there.marked(self.asking(Topic.FEATURE, member))
        if name == "shutil.which":
            return result.marked(self.asking(Topic.FEATURE, text or name))
        return result.marked(frozenset([ELSEWHERE])) if name in ("os._glob", "builtins._spawn") else result

    def _has(self, module: str) -> Val:
        package, path = module.partition(".")[0], self.shown_frame.module.path
        if finder.is_own(self.project, module, path):
            return self._either_way(("import", module)).marked(self.asking(Topic.FEATURE, module))
        if "-" in module or (package != module and _is_called(self.project.text(path, needed=False) or "", module)):
            return FALSE.marked(frozenset([Misnamed(module, self.place)]))
        has = FALSE if package in self._host.missing else self._either_way(("import", module))
        return has.marked(self.asking(Topic.PACKAGE, package))

    def importing(self, module: str) -> None:
        """An import that nothing guards is taken to work, since its failure would show."""
        is_guarded = self.guards and _IMPORT_ERRORS.search(self.guards[-1].expects)
        if is_guarded and not (self.frame.module.is_library or finder.is_standard(module) or module in self.libraries):
            has, control = self._has(module), self.control
            error = self.new_error(builtin_class(ModuleNotFoundError), Val(Unknown(kind=str), (), has.marks))
            self.decide(has, lambda: None, lambda: self.raise_(error))
            self.control = control

    def truth(self, value: Val) -> Val:
        if type(value.data) in (Function, Bound, Unknown) and (marks := self._uncalled(value, self.shown_frame.node)):
            return Val(True, (), value.marks | marks)
        return super().truth(value)

    def _uncalled(self, value: Val, node: ast.AST) -> Marks:
        data, function, path = value.data, function_in(value), self.shown_frame.module.path
        if function and function.wrapped:
            return frozenset([ELSEWHERE])  # its decorator may have made a property of it
        if function:
            name = known_text(function.content.get("__name__", Val(function.name))) or ""
            needs = len(function.node.args.args) - len(function.defaults) > (type(data) is Bound)
            return frozenset([Uncalled(name, needs, path, node)])
        if type(data) is Unknown and (f"{data.name}()" in _QUESTIONS or effects.is_function(data.name)):
            return frozenset([Uncalled(data.name.rpartition(".")[2], False, path, node)])
        return frozenset()

    def compare(self, node: ast.Compare, op: ast.cmpop, left: Val, right: Val) -> Val:
        result = super().compare(node, op, left, right)
        for one, other in () if self.frame.module.is_library else ((left, right), (right, left)):
            is_plain = type(other.data) in (int, float, str, bool, tuple)
            if is_plain and isinstance(op, ast.Eq | ast.NotEq) and (marks := self._uncalled(one, node)):
                return Val(isinstance(op, ast.NotEq), (), marks)
            if type(other.data) in (int, str) and isinstance(op, _ORDERINGS):
                asked = (each for each in asked_in(one.marks) if each.topic in (Topic.VERSION, Topic.CAPABILITY))
                if (first := next(asked, None)) and not _compares_numbers(one, first, other):
                    result = result.marked(frozenset([Compared(first, other.data, self.frame.module.path, node)]))
        return result


def _is_called(text: str, module: str) -> bool:
    """Whether the file calls what `importorskip` gives for it, which a module cannot be."""
    bound = re.search(rf"""(?m)^(\w+) = [\w.]*importorskip\(\s*["']{re.escape(module)}["']""", text)
    return bool(bound and re.search(rf"(?<![\w.]){bound[1]}\(", text))


def _compares_numbers(version: Val, asked: Asked, bound: Val) -> bool:
    """Since 1.10 `torch.__version__` is a `TorchVersion`, which does. Source: `torch/torch_version.py`."""
    is_whole = asked.name == "torch.__version__" and type(bound.data) is str and type(version.data) is Unknown
    return is_whole and not (bound.data[:2] in ("0.", "1.") and not bound.data[3:4].isdigit())


def function_in(value: Val) -> Function | None:
    data = value.data.function.data if type(value.data) is Bound else value.data
    return data if type(data) is Function else None
