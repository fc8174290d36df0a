"""An interpreter that follows a test as far as its first check, and notes what turns it away before then."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NoReturn

from msgspec import Struct

from rules.core.marks import NO_MARKS, Mark, Marks
from rules.core.place import Place
from rules.core.regex import regex
from rules.model.python import effects, statements
from rules.model.python.containers import Slot
from rules.model.python.hosts import ELSEWHERE, Host, Hosted, Topic, asked_in, function_in
from rules.model.python.objects import Arguments, Class, Function, Instance, Native, is_skip
from rules.model.python.paths import How
from rules.model.python.process import ends_within
from rules.model.python.survey import may_jump
from rules.model.python.values import FALSE, NONE, TRUE, Either, Unknown, Val, is_vague, leaves, resolved, union
from rules.model.python.walker import Frame, Library, place_of
from rules.model.runners.pytest.natives import Site
from rules.model.world.context import Context

Horizon = Callable[[Function], int]
"""After how many of its statements a test can no longer be turned away."""
_STARTS_WORKERS = ("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes")
_MAY_JUDGE = regex(r"(?i)check|verify|compare|expect|valid|test|run")
"""For a call whose code is not at hand, and that is given nothing to judge."""
_CHECKING = ("pytest", "unittest")
_MAX_TURNS = 256
_STEPS_AFTER_A_CHECK = 4_000
"""Once one path has come to a check, another that is still busy after so many is taken to be at work too."""
_STEPS_OF_DECORATOR = 3_000


class Axis(Mark, eq=False):
    """It depends on the parameters of one `parametrize`."""

    index: int
    names: list[str]
    places: tuple[Place, ...]


class Turn(Mark, eq=False):
    """One way through an `if`, into a handler, or out by a `return` with no condition."""

    node: ast.If | ast.ExceptHandler | ast.Return
    holds: bool
    marks: Marks
    """Those of its condition."""
    frame: Frame
    control: Marks = NO_MARKS
    other: "Turn | None" = None
    is_first: bool = False
    """The test has called nothing of the project's before it, and checked nothing."""
    in_worker: bool = False
    is_open: bool = False
    """Its condition is unknown."""


class Stop(Struct, eq=False):
    """A skip that some path comes to."""

    reason: Val
    marks: Marks
    site: Site | None
    """For a mark."""
    turns: list[Turn]
    """The conditions around it, outermost first."""
    frames: list[tuple[Frame, Place]]
    """The calls that lead to it, outermost first."""


class Replaced(Struct, eq=False):
    """A test that its decorator has turned into another decorator."""

    decorator: Function
    path: str
    node: ast.expr


class Turning(Hosted):
    def __init__(self, context: Context, libraries: Mapping[str, Library], steps: int, host: Host) -> None:
        super().__init__(context, libraries, steps, host)
        self.horizon: Horizon = lambda function: 0
        self.test: tuple[str, object] = ("", None)
        """The name of the one that is run, and what the runner calls for it."""
        self.stops: list[Stop] = []
        self.replaced: list[Replaced] = []
        self.applied: dict[Site, set[Place]] = {}
        """The decorators that put each mark on something."""
        self.idle = Slot(self.heap, FALSE)
        """True on paths that have checked something. On the others it has their turns as marks."""
        self.fruitful: set[Mark] = set()
        """The turns of the paths that came to a check."""
        self._turns: list[Turn] = []
        self._added: dict[object, list[Turn]] = {}
        """The conditions under which a hook adds each mark."""
        self._is_testing = self._has_begun = self._in_worker = False
        self._cut_at = 0
        self._unused: ast.AST | None = None

    def idle_turns(self) -> list[Turn] | None:
        """None if the path has checked something."""
        marks = [resolved(self.idle.content).marks for leaf in leaves(self.idle.content) if leaf.data is False]
        return [mark for mark in marks[0] if type(mark) is Turn] if marks else None

    def _works(self, *, for_sure: bool) -> None:
        if self._is_testing:
            self._has_begun = True
            if self.distant_files is None:
                self._cut_at = max(self._cut_at, self.steps - _STEPS_AFTER_A_CHECK)
            self.fruitful.update(self.idle_turns() or ())
            self.heap.put(self.idle, TRUE)
            if for_sure:
                self.leave(How.EXIT)

    def _take(self, turn: Turn, body: Sequence[ast.stmt]) -> None:
        state = resolved(self.idle.content)
        if self._is_testing and state.data is not True and len(state.marks) < _MAX_TURNS:
            self.heap.put(self.idle, Val(state.data, (), state.marks | {turn}))
        self._turns.append(turn)
        try:
            self._run(body)
        finally:
            self._turns.remove(turn)

    def run(self, body: Sequence[ast.stmt]) -> None:
        frame = self.frame
        function, node = frame.function, frame.node
        if frame.module.is_library:
            (self._run if frame.module.name in _CHECKING else partial(statements.run, self))(body)
        elif self._is_testing and self.steps < self._cut_at and self.distant_files is None:
            self._works(for_sure=True)
        elif isinstance(node, ast.ExceptHandler) and body is node.body and self.handling:
            self._take(Turn(node, True, self.handling.marks, frame, in_worker=self._in_worker), body)
        elif function and body is function.node.body and function.name == self.test[0]:
            self._run(body[: (count := self.horizon(function))])
            if count < len(body):
                self._works(for_sure=True)
        else:
            self._run(body)

    def _run(self, body: Sequence[ast.stmt]) -> None:
        frame, depth = self.frame, len(self._turns)
        try:
            for node in body:
                frame.node = node
                if type(node) is ast.Assert:
                    self._assert(node)
                elif frame.module.is_library:
                    statements.run(self, (node,))
                elif type(node) is ast.If:
                    self._if(node)
                else:
                    self._plain(node)
        finally:
            del self._turns[depth:]

    def _plain(self, node: ast.stmt) -> None:
        function = self.frame.function
        if isinstance(node, ast.Expr | ast.Return):
            self._unused = node.value.value if isinstance(node.value, ast.Await) else node.value
        if isinstance(node, ast.Return) and function and node in getattr(function.node, "body", ())[:-1]:
            self._take(Turn(node, True, NO_MARKS, self.frame), ())
        statements.run(self, (node,))

    def _assert(self, node: ast.Assert) -> None:
        """A helper's own precondition, and the library's, may be followed by a skip."""
        frame, value = self.shown_frame, self.evaluate(node.test)
        is_own = self.frame.module.is_library or (frame.function is not None and frame.function.name == self.test[0])
        if is_own or not asked_in(value.marks):
            self._works(for_sure=not self.is_under_test(frame.module) and (is_own or is_vague(value.data)))
        control = self.control
        self.decide(statements.check(self, value), lambda: None, lambda: self.throw(AssertionError, ""))
        self.control = control

    def _if(self, node: ast.If) -> None:
        is_first, control, earlier = not self._has_begun, self.control, len(self.ends)
        value = self.evaluate(node.test)
        holds = resolved(self.truth(value))
        self.frame.node = node
        yes, no = (
            Turn(node, side, union(value.marks, holds.marks), self.frame, control, None, is_first, self._in_worker)
            for side in (True, False)
        )
        yes.other, no.other = no, yes
        yes.is_open = no.is_open = type(holds.data) is Either
        self.decide(holds, lambda: self._take(yes, node.body), lambda: self._take(no, node.orelse))
        errors = (end.value.data for end in self.ends[earlier:] if end.how is How.RAISE)
        if any(_is_failure(error, node) for error in errors) and not asked_in(yes.marks):
            self._works(for_sure=False)
        if isinstance(node.body[-1], ast.Return):
            self._turns.append(no)
        if not may_jump(node):
            self.control = control

    def raise_(self, error: Val) -> NoReturn:
        data = error.data
        if is_skip(data) and "_noted" not in data.content and not self.rehearsal:
            data.content["_noted"] = TRUE
            given = data.content.get("args", NONE).data
            reason = given[0] if type(given) is tuple and given else Val("")
            if reason.data == "xfail" or (self.frame.module.is_library and self.frame.symbol in ("xfail", "exit")):
                self.leave(How.EXIT)
            frames = [(frame, place_of(frame.module, frame.node)) for frame in self.shown_frames()][::-1]
            turns = [turn for turn in self._turns if any(turn.frame is frame for frame, _ in frames)]
            site = data.content.get("_site", NONE).data
            turns = self._added.get(site, turns)
            marks = _of_parameter(self.control, "").union(*(turn.marks for turn in turns))
            if site and site.given:
                marks = marks | site.given.marks | self.truth(site.given).marks
            self.stops.append(Stop(reason, marks, site, turns, frames))
        super().raise_(error)

    def invoke(self, callee: Val, arguments: Arguments) -> Val:
        data, function, caller = callee.data, function_in(callee), self.frame
        if not self._is_testing and (function or data) is self.test[1] and data is not None:
            self._is_testing, self._has_begun, self._cut_at = True, False, 0
            self.control = _of_parameter(self.control, "")
            named = {name: _as_parameter(value, name) for name, value in arguments.named.items()}
            try:
                return super().invoke(callee, Arguments(arguments.positional, named, arguments.others))
            finally:
                self._is_testing = False
        if type(data) is Unknown and data.name in _STARTS_WORKERS:
            rank = Val(Unknown(kind=int), (), self.asking(Topic.RANK, "rank"))
            return self._as_worker(lambda: self.call(arguments.get(0, "fn"), rank, *self._args_of(arguments)))
        if (
            function
            and function.symbol == "Item.add_marker"
            and self._turns
            and type(mark := arguments.get(0).data) is Instance
        ):
            self._added[mark.content.get("at", NONE).data] = list(self._turns)
        if function and function.module.is_library and function.symbol == "Process.start":
            return self._as_worker(lambda: Hosted.invoke(self, callee, arguments))
        if type(data) is Unknown and effects.is_check(data.name or data.attribute):
            self._works(for_sure=not self.is_under_test(caller.module))
        is_unused, launches = caller.node is self._unused and not caller.module.is_library, self.launches
        result = super().invoke(callee, arguments)
        if type(data) is Native:
            return result.marked(frozenset([ELSEWHERE])) if data.name == "_pytest.session._remembered" else result
        if is_unused and self.launches > launches and function and function.module.is_library:
            self._works(for_sure=False)
        if type(data) is not Either and not caller.module.is_library:
            self._after_call(callee, arguments, result, is_unused)
        if len(arguments.positional) == 1 and type(target := arguments.positional[0].data) in (Function, Class):
            self._after_decorator(callee, target, result)
        return result

    def _args_of(self, arguments: Arguments) -> list[Val]:
        return list(self.items(arguments.get(1, "args", Val(()))))

    def _as_worker(self, action: Callable[[], Val]) -> Val:
        outer, self._in_worker = self._in_worker, True
        try:
            return action()
        finally:
            self._in_worker = outer

    def _after_call(self, callee: Val, arguments: Arguments, result: Val, is_unused: bool) -> None:
        """Code that is not at hand, and whose result is not used, may be a check."""
        data, function = callee.data, function_in(callee)
        is_own = self.is_under_test(function.module) if function else type(data) is Unknown and data.own
        is_opaque = type(data) is Unknown and effects.may_act(data.name) and not data.name.startswith("torch.")
        self._has_begun = self._has_begun or ((is_own or is_opaque) and not asked_in(result.marks))
        if is_unused and (is_own or is_opaque) and type(result.data) is Unknown:
            name = function.name if function else data.attribute or data.name or ast.unparse(self.frame.node.func)
            is_given_a_result = any(is_vague(one.data) and not asked_in(one.marks) for one in arguments.values)
            if effects.is_check(name) or _MAY_JUDGE.search(name) or is_given_a_result:
                self._works(for_sure=False)

    def _after_decorator(self, callee: Val, target: Function | Class, result: Val) -> None:
        if type(callee.data) is Instance and type(site := callee.data.content.get("at", NONE).data) is Site:
            self.applied.setdefault(site, set()).update(place_of(one.module, one.node) for one in self.shown_frames())
        maker, node = function_in(callee), self.frame.node
        is_bare = isinstance(node, ast.Name | ast.Attribute) and not self.frame.module.is_library
        if is_bare and maker and self._is_decorator(result, target):
            self.replaced.append(Replaced(maker, self.frame.module.path, node))

    def _is_decorator(self, value: Val, test: Function | Class) -> bool:
        """Whether it answers a function with a function, and runs no test."""
        if type(value.data) is Either:
            return all(self._is_decorator(leaf, test) for leaf in leaves(value))
        if type(made := value.data) is not Function:
            return type(made) is Instance and made.cls.is_named("pytest.Mark")
        if made is test or "__wrapped__" in made.content or len(made.node.args.args) != 1 or made.node.args.vararg:
            return False
        start, stops, stand_in = self.end(How.ON), len(self.stops), Val(Unknown(kind=object))
        ends = ends_within(self, _STEPS_OF_DECORATOR, lambda: self.call(value, stand_in)) or []
        self.resume(start)
        del self.stops[stops:]
        return bool(ends) and all(type(end.value.data) is Function or end.value.data is stand_in.data for end in ends)


def _of_parameter(marks: Marks, name: str) -> Marks:
    return frozenset(mark for mark in marks if type(mark) is not Axis or name in mark.names)


def _as_parameter(value: Val, name: str) -> Val:
    """On its way through the runner it has picked up the marks of the other parameters."""
    is_parameter = any(type(mark) is Axis and name in mark.names for mark in value.marks)
    return Val(value.data, value.origins, _of_parameter(value.marks, name)) if is_parameter else value


def _is_failure(error: object, branch: ast.If) -> bool:
    """Whether the branch itself raises it, and it is no skip."""
    if type(error) is not Instance or is_skip(error) or error.raised_at is None:
        return False
    return any(error.raised_at[0].line == statement.lineno for statement in (*branch.body, *branch.orelse))
