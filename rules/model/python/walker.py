"""What every part of the interpreter may ask of the whole. `interpreter.Interpreter` fills it in."""

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Protocol

from msgspec import Struct, field

from rules.core.marks import Gap, Marks
from rules.core.place import Place
from rules.core.values import merged
from rules.model.native.outcomes.notices import Notice
from rules.model.python.containers import Items, Namespace, Table
from rules.model.python.objects import Arguments, Class, Function, Instance, Module, Native, Scope, builtin_class
from rules.model.python.operations import Form, Operation, Use, frozen
from rules.model.python.paths import Action, How, Paths
from rules.model.python.record import Guard
from rules.model.python.timeline import Timeline
from rules.model.python.values import ABSENT, NONE, Either, Unknown, Val, made_from, marks_of, resolved, union
from rules.model.world.context import Context
from rules.model.world.faults import Fault
from rules.model.world.texts import Lines

MAX_TEXT = 1_000_000
MAX_ITEMS = 20_000
MAX_BITS = 4096
STEPS_PER_FUEL = 64


class Frame(Struct, eq=False):
    scope: Scope
    module: Module
    caller: "Frame | None"
    symbol: str = ""
    node: Any = None
    """The statement or call that it is at."""
    function: Function | None = None
    receiver: Val = NONE
    on_yield: Callable[[Val], Val | None] | None = None
    depth: int = 0
    owner: list[Class] = field(default_factory=list)
    """For a class's body: the class, once it exists."""
    home: "Frame | None" = None
    """For a comprehension: the frame that it is written in."""


class Library(Struct, frozen=True):
    """The model of a library's module."""

    natives: Mapping[str, Callable[["Walker", Arguments], Val] | Native] = field(default_factory=dict)
    source: str | None = None
    """A file that restates the rest in Python. It is interpreted, never imported."""
    prepare: Callable[["Walker", Module], None] | None = None


class Onlooker(Protocol):
    """A model of the libraries behind a play's unknown values. Where it gives a value, that replaces the usual one."""

    is_hasty: bool
    """A few rounds of each of the repository's loops show it enough."""

    def calls(self, callee: Val, arguments: Arguments) -> Val | None:
        """Before any call."""

    def sees(self, operation: Operation) -> Val: ...

    def attribute(self, value: Val, name: str) -> Val | None: ...

    def reads(self, value: Val) -> None:
        """Python needs what the value holds, to branch on it or to print it."""

    def stores(self, holder: Table, key: Val, value: Val) -> None: ...

    def imports(self, name: str, path: str | None, taken: tuple[str, ...]) -> None: ...

    def setting(self, name: str, default: Val | None) -> Val | None:
        """An environment variable or an option that nothing sets."""

    def follows(self, value: Val) -> bool:
        """Whether it knows enough of an unknown value to follow it into distant code, or through `+=`."""


class Walker(Paths, ABC):
    # CPython reads the attributes and methods of an object with more than 30 in its dict far more slowly.
    __slots__ = (
        *("context", "project", "play", "libraries", "modules", "home", "frame", "timeline", "process", "files"),
        *("lines_made", "files_asked", "route", "guards", "said", "notices", "handling", "launches", "unknown_calls"),
        *("work", "idle_calls", "has_devices", "is_hasty", "entered", "defined", "patterns", "noted", "escapes"),
        *("distant_files", "onlooker"),
    )

    def __init__(self, context: Context, libraries: Mapping[str, Library], steps: int) -> None:
        super().__init__(steps, context.play.fault)
        self.context = context
        self.project = context.project
        self.play = context.play
        self.libraries = libraries
        self.modules: dict[str, Val] = {}
        """By path, or for a library by name."""
        self.home = ""
        """The folder or package of the program that was started. Its code is always entered."""
        main = Module(self.heap, "__main__")
        self.frame = Frame(main, main, None)
        self.timeline = Timeline(self.heap, None)
        self.process = Namespace(self.heap, {})
        """The working folder, and whatever else the modelled libraries keep."""
        self.files = Namespace(self.heap, {})
        """The texts that it has written, by `Context.file_key`."""
        self.lines_made: dict[object, Lines] = {}
        """By the pieces of a file."""
        self.files_asked: dict[str, tuple[int, Val]] = {}
        """Whether each unknown file exists, which holds until the next launch."""
        self.route: tuple[Place, ...] = ()
        """The calls that lead here, and the entries that the loops around are at."""
        self.guards: tuple[Guard, ...] = ()
        """The handlers and context managers around this point that might swallow an error, outermost first."""
        self.said = Namespace(self.heap, {})
        """Whether each of `notices` has been printed, and is the last word on the run."""
        self.notices: dict[str, Notice] = {}
        self.handling: Val | None = None
        self.launches = 0
        self.unknown_calls = 0
        self.work: list[object] = []
        """The checks, by their places, and the launches that any path has reached."""
        self.idle_calls: Counter[ast.AST] = Counter()
        self.has_devices = False
        """A healthy suite runs where it is meant to."""
        self.is_hasty = False
        """The code has proved too long, so each loop of the repository's is taken as unknown after a few rounds."""
        self.entered: set[object] = context.play.followed if context.play.lists_operations else set()
        self.defined: dict[ast.AST, Function] = {}
        """Where operations are listed: the repository's functions, also those that no name leads to any more."""
        self.patterns: set[tuple[str, int]] = set()
        """The regular expressions that it has paid for."""
        self.noted: set[object] = set()
        self.escapes: list[Marks] = []
        """For each time that a consequence of the fault went into code that is unknown: the gap and the trace."""
        self.distant_files: int | None = None
        """Inside a call of distant code: how many more files it may read."""
        watch = context.play.onlooker if len(context.stack) <= 1 else None
        self.onlooker: Onlooker | None = watch(self) if watch else None

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Val: ...

    @abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def invoke(self, callee: Val, arguments: Arguments) -> Val: ...

    @abstractmethod
    def find(self, value: Val, name: str) -> Val:
        """The attribute. It is `ABSENT` on paths that lack it."""

    @abstractmethod
    def truth(self, value: Val) -> Val:
        """True, False, or a tree of them."""

    @abstractmethod
    def compare(self, node: ast.Compare, op: ast.cmpop, left: Val, right: Val) -> Val: ...

    @abstractmethod
    def importing(self, module: str) -> None:
        """Before the repository's code imports it. It may raise there."""

    @abstractmethod
    def each(self, iterable: Val, body: Callable[[Val], Val | None]) -> None: ...

    @abstractmethod
    def items(self, iterable: Val) -> Sequence[Val]:
        """An item may be `Many`, or absent on some paths."""

    @abstractmethod
    def text(self, value: Val) -> Val:
        """`str(value)`."""

    @abstractmethod
    def module(self, name: str) -> Val:
        """Imports it."""

    @abstractmethod
    def beyond_module(self, module: Module, name: str) -> Val:
        """What a module has besides its variables, such as a submodule."""

    @abstractmethod
    def construct(self, cls: Class, arguments: Arguments, meta: Class | None = None) -> Val:
        """Calls a built-in class. `meta` is for `type`."""

    @abstractmethod
    def builtin(self, name: str) -> Val | None: ...

    @abstractmethod
    def answer(self, operation: Operation) -> Val:
        """Its result under the play's fault."""

    def call(self, callee: Val, *positional: Val, **named: Val) -> Val:
        return self.invoke(callee, Arguments(list(positional), named))

    def attribute(self, value: Val, name: str) -> Val:
        from_here = self.find(value, name)
        if from_here is not ABSENT and type(from_here.data) is not Either:
            return from_here
        return self.or_else(from_here, lambda: self.throw(AttributeError, name, value))

    @abstractmethod
    def or_else(self, value: Val, otherwise: Action) -> Val:
        """The value, or on paths where it is absent, the result of the action."""

    def method(self, value: Val, name: str, *positional: Val) -> Val:
        return self.call(self.attribute(value, name), *positional)

    def library(self, module: str, name: str) -> Val:
        return self.attribute(self.module(module), name)

    def branch(self, condition: Val, yes: Action, no: Action) -> Val:
        """A conditional value. It depends on the condition, and what follows does not."""
        control, truth = self.control, self.truth(condition)
        value = self.decide(truth, yes, no).marked(self.control)
        self.control = control
        return value

    def new_list(self, items: Sequence[Val], like: Val = NONE) -> Val:
        self.spend(len(items) >> 3)
        return Val(Items(self.heap, list(items)), like.origins, like.marks)

    def as_operand(self, value: Val) -> Val:
        """To an operator, the keys of a dict are a set."""
        if type(value.data) is not Items or not value.data.view:
            return value
        if value.data.view == "keys":
            return self.construct(builtin_class(set), Arguments([value]))
        return self.unknown(f"operators on a dict's `{value.data.view}()` are not modelled", value)

    def new_dict(self, named: Mapping[str, Val]) -> Val:
        return Val(Table(self.heap, {name: (Val(name), value) for name, value in named.items()}))

    def new_error(self, cls: Class, *arguments: Val) -> Val:
        attributes = {"args": Val(arguments)}
        if cls.derives_from(SystemExit):
            attributes["code"] = arguments[0] if arguments else NONE
        return Val(Instance(self.heap, cls, attributes), (), marks_of(arguments))

    def throw(self, real: type, message: str, *causes: Val) -> NoReturn:
        """The words of CPython's own errors are not modelled, so the message is known only in part."""
        self.raise_(self.new_error(builtin_class(real), Val(Unknown(kind=str), (), marks_of(causes))))

    def raise_(self, error: Val) -> NoReturn:
        if type(error.data) is Instance and error.data.raised_at is None:
            error.data.raised_at = self.place, self.symbol
            error = self.does(Form.RAISE, "", Arguments([error]), error)
        self.leave(How.RAISE, error.marked(union(self.control, self.doubt)))

    def is_under_test(self, module: Module) -> bool:
        """Whether it is the project's code, as opposed to its harness."""
        return not (module.is_library or module.name == "__main__" or self.project.is_harness(module.path))

    def charge_play(self, steps: int) -> None:
        self.context.spend(steps // STEPS_PER_FUEL)

    def gap(self, reason: str) -> Marks:
        return frozenset([Gap(self.place, reason)])

    def unknown(self, reason: str, *sources: Val, kind: type | None = None) -> Val:
        """A value that is unknown for this reason, unless its sources already say why."""
        marks = marks_of(sources)
        if not any(type(mark) is Gap for mark in marks):
            marks = union(self.gap(reason), marks)
        return Val(made_from(sources, kind), (), marks)

    def is_consequence(self, marks: Marks) -> bool:
        return self.play.fault is not None and self.play.fault in marks

    def strike(self, fault: Fault) -> Marks:
        marks = frozenset([fault, self.play.happens(fault.what, self.place)])
        self.struck = self.struck or marks
        self.play.strikes += 1
        return marks

    def note(self, seen: object) -> None:
        if seen not in self.noted:
            self.noted.add(seen)
            self.play.seen.append(seen)

    def does(self, form: Form, name: str, given: Arguments, result: Val = NONE, callee: Unknown | None = None) -> Val:
        """Lists an operation, where the play asks for that, and gives its result."""
        if self.play.lists_operations and (frames := list(self.shown_frames())[::-1]):
            calls = tuple([(place_of(frame.module, frame.node), frame.symbol) for frame in frames])
            nodes = tuple([frame.node for frame in frames])
            operation = Operation(form, name, frozen(given), calls, self.branches, nodes, callee, result)
            operation.guards, operation.control = self.guards, self.control
            if type(result.data) is Unknown and result.data.made is None:
                result.data.made = operation
            if self.onlooker:
                return self.onlooker.sees(operation)
            self.play.seen += [] if self.rehearsal else [operation]
            return self.answer(operation) if self.play.fault else result
        return result

    def uses(self, node: ast.AST | None, value: Val) -> Val:
        """Likewise for what the repository's code does with a value. With no node, that is the line that leads here."""
        if self.play.lists_operations and not (self.rehearsal or self.onlooker):
            frame = self.frame if node else self.shown_frame
            if not frame.module.is_library and not frame.module.shown_at:
                self.play.seen.append(Use(node or frame.node, frame.module.path, resolved(value)))
        return value

    def operates(self, name: str, operands: Sequence[Val], result: Val = NONE) -> Val:
        """Likewise for an operator. One on known values is of no interest."""
        is_launch = name == "getitem" and type(operands[0].data) is Function  # as in `kernel[grid]`
        if self.play.lists_operations and (is_launch or any(type(one.data) is Unknown for one in operands)):
            return self.does(Form.OPERATOR, name, Arguments(list(operands)), result)
        return result

    @property
    def calls(self) -> tuple[tuple[Place, str], ...]:
        """The lines that lead here, each with the function that holds it, outermost first."""
        return tuple((place_of(frame.module, frame.node), frame.symbol) for frame in self.shown_frames())[::-1]

    def shown_frames(self) -> Iterator[Frame]:
        """Those of the repository's code, innermost first."""
        frame: Frame | None = self.frame
        while frame:
            if not frame.module.is_library and frame.node:
                yield frame
            frame = frame.caller

    @property
    def shown_frame(self) -> Frame:
        frame: Frame | None = self.frame
        while frame and (frame.module.is_library or not frame.node):
            frame = frame.caller
        return frame or self.frame

    @property
    def place(self) -> Place:
        frame = self.shown_frame
        return place_of(frame.module, frame.node)

    @property
    def reasons(self) -> tuple[Place, ...]:
        return merged(list(self.route))

    @property
    def symbol(self) -> str:
        return self.shown_frame.symbol

    def through_here(self, value: Val) -> Val:
        return Val(value.data, merged(value.origins, [self.place]), value.marks)


def place_of(module: Module, node: Any) -> Place:
    """The node's lines; for a compound statement, the first."""
    if type(node) is ast.Call and module.shown_at is None:
        return Place(module.path, node.lineno, node.end_lineno or node.lineno)
    line = getattr(node, "lineno", 1)
    is_compound = isinstance(getattr(node, "body", None), list)
    last = line if is_compound else getattr(node, "end_lineno", None) or line
    if (outer := module.shown_at) is None:
        return Place(module.path, line, last)
    return Place(outer.path, min(outer.line + line - 1, outer.end_line), min(outer.line + last - 1, outer.end_line))


def source_of(node: ast.AST) -> str:
    """Short code for a trace."""
    text = ast.unparse(node)
    return text if len(text) <= 60 else f"{text[:59]}…"
