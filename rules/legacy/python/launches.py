"""What a Python script or test launches: through its loops, branches, helpers and fixtures."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.values import Value
from rules.legacy.python import data
from rules.legacy.python.launch_calls import Site, launch_calls, launching_names
from rules.legacy.python.launch_inputs import Inputs, finding_programs, with_request_param
from rules.legacy.python.launch_nodes import Launch, LaunchReader
from rules.legacy.python.module import Definition, Module, last_name
from rules.legacy.python.scopes import COMPREHENSIONS, How
from rules.legacy.python.values import Frame, Known, condition, enter, evaluate, unpack
from rules.model.world.context import Context
from rules.model.world.tree import Kind, Node, Order, Word
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS, Function

Names = Mapping[str, Known | None]
_FUNCTION_FUEL = 2000
_SCRIPT_FUEL = 10_000
_FILE_FUEL = 30_000
_MAX_ROUNDS = 400
_MAX_CALL_DEPTH = 6
_MAX_LAUNCHES = 2000
_MAX_TRACINGS = 200
_POOL_METHODS = ("submit", "map", "imap", "imap_unordered", "starmap", "apply_async")


class _Scene(Struct, frozen=True):
    """Where the tracer stands."""

    module: Module
    function: Function | None
    frames: Mapping[Function | None, Frame]
    chain: tuple[Site, ...] = ()
    reasons: tuple[Place, ...] = ()

    @property
    def frame(self) -> Frame:
        return self.frames[self.function]

    def binding(self, names: Names) -> "_Scene":
        frame = replace(self.frame, names={**self.frame.names, **names})
        return replace(self, frames={**self.frames, self.function: frame})


class Tracer:
    """Each method gives nodes of the launch tree, and adds to `launches`."""

    def __init__(self, context: Context) -> None:
        self.launches: list[Launch] = []
        self._context = context
        self._fuel = _FILE_FUEL
        self._readers: dict[Node, LaunchReader] = {}

    def script(self, module: Module, arguments: Sequence[Word] | None) -> list[Node]:
        """The file run as `__main__`. `arguments` is None where they are unknown."""
        return self.tracing(module, arguments).nodes

    def tracing(self, module: Module, arguments: Sequence[Word] | None) -> "_Tracing":
        spent = self._context.project.derived(_fuel_spent)
        allowed = _SCRIPT_FUEL if spent[module.path] < _SCRIPT_FUEL else _FUNCTION_FUEL // 4
        inputs = Inputs(self._context, allowed, module.path, arguments)
        nodes = self._block(module.source.tree.body, _Scene(module, None, {None: inputs.frame}))[0]
        if (used := allowed - max(inputs.fuel, 0)) >= _FUNCTION_FUEL // 4:
            spent[module.path] += used
            self._context.spend(used // 4)
        return _Tracing(inputs, nodes, self._readers)

    def function(self, module: Module, function: Function, names: Names, params: Names | None = None) -> list[Node]:
        """A function with these arguments; its other parameters are fixtures, or unknown.

        `params` holds the `request.param` of each fixture that has one.
        """
        allowed = min(self._fuel, _FUNCTION_FUEL)
        inputs = Inputs(self._context, allowed)
        scene = _Scene(module, function, {function: replace(inputs.frame, names=names)})
        nodes = self._with_fixtures(scene, function, params or {})
        self._fuel -= allowed - max(inputs.fuel, 0)
        return nodes

    def _with_fixtures(self, scene: _Scene, function: Function, params: Names) -> list[Node]:
        nodes: list[Node] = []
        for parameter in function.args.args:
            known = scene.frame.names.get(parameter.arg) or len(scene.chain) > 2
            if not known and (fixture := scene.module.fixture(parameter.arg, function)) and fixture.function:
                chain = (*scene.chain, Site(scene.module, parameter))
                own = with_request_param(replace(scene.frame, names={}), fixture.function, params.get(parameter.arg))
                frames = {**scene.frames, fixture.function: own}
                inner = _Scene(fixture.module, fixture.function, frames, chain, scene.reasons)
                if parameter.arg in launching_names(self._context.project, scene.module.path):
                    nodes += self._with_fixtures(inner, fixture.function, params)
                given, frame = _given_by(fixture), finding_programs(inner.frame, fixture.function)
                scene = scene.binding({parameter.arg: evaluate(fixture.module, given, frame) if given else None})
        return nodes + self._block(function.body, scene)[0]

    def _block(self, block: Sequence[ast.stmt], scene: _Scene) -> tuple[list[Node], bool]:
        """Its nodes, and whether it surely ends by leaving."""
        nodes: list[Node] = []
        for statement in block:
            if isinstance(statement, ast.If):
                found, leaves = self._branch(statement, scene)
            else:
                found = self._statement(statement, scene)
                leaves = isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break)
            nodes += found
            if leaves:
                return nodes, True
        return nodes, False

    def _candidates(self, node: ast.AST, scene: _Scene) -> Iterator[ast.Call]:
        project, path = self._context.project, scene.module.path
        direct, names = launch_calls(project, path), launching_names(project, path)
        for call in scene.module.source.within(node, ast.Call):
            handed = last_name(call) in _POOL_METHODS and call.args and last_name(call.args[0]) in names
            if call in direct or handed or last_name(call) in names:
                yield call

    def _statement(self, statement: ast.stmt, scene: _Scene) -> list[Node]:
        if isinstance(statement, (*FUNCTIONS, ast.ClassDef)) or not any(self._candidates(statement, scene)):
            return []
        match statement:
            case ast.For(target, values, body):
                return self._calls(values, scene) + self._loop(statement, target, values, body, scene)
            case ast.While(test, body):
                nodes = self._calls(test, scene) + self._block(body, scene)[0]
                return self._group(statement, scene, nodes, known=False)
            case ast.With(items, body):
                return [n for item in items for n in self._calls(item, scene)] + self._block(body, scene)[0]
            case ast.Try(body, handlers, orelse, finalbody):
                blocks = (body, orelse, *(handler.body for handler in handlers), finalbody)
                return [node for block in blocks for node in self._block(block, scene)[0]]
            case ast.Match(_, cases):
                return self._alternatives(statement, scene, [self._block(case.body, scene)[0] for case in cases])
        return self._calls(statement, scene)

    def _branch(self, statement: ast.If, scene: _Scene) -> tuple[list[Node], bool]:
        leaving = isinstance(statement.body[-1], ast.Return | ast.Continue | ast.Break)
        if not leaving and not any(self._candidates(statement, scene)):
            return [], False
        nodes = self._calls(statement.test, scene)
        outcome = condition(scene.module, statement.test, scene.frame)
        if outcome is not None:
            found, leaves = self._block(statement.body if outcome else statement.orelse, scene)
            return nodes + found, leaves
        branches = [self._block(block, scene)[0] for block in (statement.body, statement.orelse)]
        return nodes + self._alternatives(statement, scene, branches), False

    def _alternatives(self, statement: ast.stmt, scene: _Scene, branches: list[list[Node]]) -> list[Node]:
        groups = [group for branch in branches for group in self._group(statement, scene, branch)]
        return self._group(statement, scene, groups, order=Order.ALTERNATIVES)

    def _group(
        self, at: ast.AST, scene: _Scene, nodes: list[Node], order: Order = Order.SEQUENCE, known: bool = True
    ) -> list[Node]:
        source = scene.module.source
        group = Node(kind=Kind.GROUP, name="block", place=source.place(at), symbol=source.symbol(at), order=order)
        group.children, group.times = nodes, Value(1) if known else None
        return [group] if nodes else []

    def _loop(
        self, loop: ast.AST, target: ast.expr, values: ast.expr, body: Sequence[ast.stmt] | ast.Call, scene: _Scene
    ) -> list[Node]:
        def run(inner: _Scene) -> list[Node]:
            return self._call(body, inner) if isinstance(body, ast.Call) else self._block(body, inner)[0]

        source, first = scene.module.source, len(self.launches)
        listed = evaluate(scene.module, values, scene.frame)
        items = data.items_of(listed)
        if listed is None or items is None or len(items) > _MAX_ROUNDS or not data.is_whole(listed.data):
            rounds = [run(scene.binding(unpack(target, Value(data.Opaque("")))))]
            items = None
        else:
            because = (source.place(loop), *scene.reasons)
            scenes = (
                replace(scene, reasons=(*item.origins[:1], *because)).binding(unpack(target, item)) for item in items
            )
            rounds = [run(inner) for inner in scenes if self._context.spend()]
        started = self.launches[first:]
        if started and all(_outlives(launch, loop, scene.module) for launch in started):
            return self._group(
                loop, scene, [n for nodes in rounds for n in self._group(loop, scene, nodes)], Order.PARALLEL
            )
        nodes = [node for found in rounds for node in found]
        return nodes if items is not None else self._group(loop, scene, nodes, known=False)

    def _calls(self, holder: ast.AST, scene: _Scene) -> list[Node]:
        nodes = []
        for call in self._candidates(holder, scene):
            scope = scene.module.scopes.scope_of(call)
            if isinstance(scope, COMPREHENSIONS):
                nodes += self._loop(scope, scope.generators[0].target, scope.generators[0].iter, call, scene)
            else:
                nodes += self._call(call, scene)
        return nodes

    def _call(self, call: ast.Call, scene: _Scene) -> list[Node]:
        module, chain = scene.module, (*scene.chain, Site(scene.module, call))
        if len(self.launches) > _MAX_LAUNCHES or len(chain) > _MAX_CALL_DEPTH or not self._context.spend(3):
            return [Node(kind=Kind.GROUP, name="call", place=module.source.place(call), opaque="too much to follow")]
        if call in launch_calls(self._context.project, module.path):
            reader = LaunchReader(call, chain, scene.frames)
            launch = reader.read(self._context)
            self._readers[launch.node] = reader
            launch.node.reasons = scene.reasons
            self.launches.append(launch)
            return [launch.node]
        pooled = last_name(call) in _POOL_METHODS and bool(call.args)
        callee = _callee(module, call.args[0] if pooled else call.func)
        if callee is None or callee.function is None or callee.function in scene.frames:
            return []
        self._context.note(callee.module.path)
        given = {} if pooled else enter(module, call, callee, finding_programs(scene.frame, scene.function)).names
        frame = replace(scene.frame, names=given)
        if (outer := callee.module.source.function_of(callee.function)) in scene.frames and outer is not None:
            frame = replace(frame, names={**scene.frames[outer].names, **frame.names})
        reasons = (*scene.reasons, module.source.place(call))
        inner = _Scene(callee.module, callee.function, {**scene.frames, callee.function: frame}, chain, reasons)
        nodes = self._block(callee.function.body, inner)[0]
        return self._group(call, scene, nodes, known=False) if pooled else nodes


class _Tracing(Struct, frozen=True):
    """One run of a script, which stands for every other that differs only in what the script does not read."""

    inputs: Inputs
    nodes: list[Node]
    readers: Mapping[Node, LaunchReader]

    def repeated(self, node: Node, context: Context) -> Node:
        """What is launched inherits the whole environment, so it is followed anew."""
        if node not in self.readers:
            return replace(node, children=[self.repeated(child, context) for child in node.children])
        again = self.readers[node].read(context).node
        again.reasons = node.reasons
        return again


def script_nodes(module: Module, arguments: Sequence[Word] | None, context: Context) -> list[Node]:
    """As `Tracer.script`, but the rows of a matrix share the work."""
    earlier = context.project.derived(_tracings, module.path, context.cwd, context.mounts)
    for tracing in earlier:
        if tracing.inputs.would_be_same(context.env, arguments):
            return [tracing.repeated(node, context) for node in tracing.nodes]
    tracing = Tracer(context).tracing(module, arguments)
    if context.spend(0) and len(earlier) < _MAX_TRACINGS:
        earlier.append(tracing)
    return tracing.nodes


def _tracings(project: Project, *script: object) -> list[_Tracing]:
    return []


def _fuel_spent(project: Project) -> Counter[str]:
    """By script, so that a costly one which many lanes or tests run does not cost as much each time."""
    return Counter()


def _outlives(launch: Launch, loop: ast.AST, module: Module) -> bool:
    """Whether the process still runs when the loop goes on to its next round."""
    if launch.launcher not in ("subprocess.Popen", "multiprocessing.Process"):
        return False
    waits = launch.uses.waits
    inside = [site.module.source.function_of(site.node) for site in launch.chain]
    return all(
        not module.source.contains(loop, wait.node)
        if wait.module is module and module.source.function_of(wait.node) is module.source.function_of(loop)
        else wait.module.source.function_of(wait.node) not in inside
        for wait in waits
    )


def _given_by(fixture: Definition) -> ast.expr | None:
    source = fixture.module.source
    endings = [e for e in source.within(fixture.node, ast.Return, ast.Yield) if source.function_of(e) is fixture.node]
    return getattr(endings[0], "value", None) if len(endings) == 1 else None


def _callee(module: Module, name: ast.expr) -> Definition | None:
    """The function that a name stands for, also where a fixture hands it out or an instance of its class."""
    holder = name.value if isinstance(name, ast.Attribute) else name
    user = module.source.function_of(name)
    is_parameter = isinstance(holder, ast.Name) and any(b.how is How.PARAMETER for b in module.scopes.reaching(holder))
    if is_parameter and user and (fixture := module.fixture(last_name(holder), user)):
        given = _given_by(fixture)
        found = fixture.module.resolve(given) if given else None
        return found and found.module.member(found.node, name.attr) if isinstance(name, ast.Attribute) else found
    return module.resolve(name)
