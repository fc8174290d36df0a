"""One launching call of a Python file as a node of the launch tree."""

import ast
import re
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value, merged
from rules.legacy.launch.machine import launch, run_text
from rules.legacy.python import data
from rules.legacy.python.launch_calls import STYLES, Site, Style, launcher_name
from rules.legacy.python.launch_inputs import finding_programs
from rules.legacy.python.launch_uses import Uses, uses_of
from rules.legacy.python.module import argument, last_name
from rules.legacy.python.values import Frame, Known, evaluate
from rules.model.world.context import Context
from rules.model.world.tree import Kind, Limit, Node, Word
from rules.syntax.python.source import Function

_UNKNOWN: Known = Value(data.Opaque(""))
_ALWAYS_SHELL = ("os.system", "subprocess.getoutput", "subprocess.getstatusoutput")
_RANKS = regex(r"rank|world_size|n_?procs|num_procs|n(um)?_?gpus", re.I)
_CLOCKS = regex(r"time\.(time|monotonic|perf_counter)\(|deadline|timeout", re.I)


class Launch(Struct, eq=False, dict=True):
    launcher: str
    """A key of `STYLES`."""
    chain: tuple[Site, ...]
    """From the outermost call to the launching one."""
    node: Node
    raises: bool | None
    """Whether the call itself raises when the program fails."""
    frames: Mapping[Function | None, Frame]
    """The arguments of each function on the way."""

    @cached_property
    def uses(self) -> Uses:
        return self.chain[-1].module.project.derived(_uses, self.chain, STYLES[self.launcher])


def _uses(project: object, chain: tuple[Site, ...], style: Style) -> Uses:
    return uses_of(chain, style)


class LaunchReader:
    """`frames` holds the arguments of each function that is running."""

    def __init__(self, call: ast.Call, chain: tuple[Site, ...], frames: Mapping[Function | None, Frame]) -> None:
        self._call = call
        self._chain = chain
        self._module = chain[-1].module
        self._frames = frames
        self._frame = frames[self._module.source.function_of(call)]
        self._place = self._module.source.place(call)
        self._symbol = self._module.source.symbol(call)
        self._settings: dict[str, Known | None] = {}

    def read(self, context: Context) -> Launch:
        """May be asked again with another context. The call's arguments are evaluated once."""
        name = launcher_name(self._module, self._call) or ""
        style = STYLES[name]
        check = self._setting("exit" if name == "unittest.main" else "check")
        raises = bool(check.data) if check and data.is_known(check.data) else None if check else name == "unittest.main"
        if style in (Style.RAISES, Style.RAISES_OR_OUTPUT):
            raises = True
        found = Launch(name, self._chain, self._node(name, context.within(symbol=self._symbol)), raises, self._frames)
        if style is Style.HANDLE:
            found.node = self._limited(found.node, self._wait_limit(found.uses))
            found.node.detached = not (found.uses.waits or found.uses.status or found.uses.output or found.uses.escapes)
        elif name.startswith("subprocess."):
            found.node = self._limited(found.node, _limit(self._setting("timeout"), self._timeout_place()))
        return found

    def _timeout_place(self) -> Place:
        given = argument(self._call, None, "timeout")
        return self._module.source.place(given) if given else self._place

    def _setting(self, name: str, position: int | None = None) -> Known | None:
        """A keyword's value, also from `**kwargs`. None where it is not given."""
        if name not in self._settings:
            self._settings[name] = self._evaluated(name, position)
        return self._settings[name]

    def _evaluated(self, name: str, position: int | None) -> Known | None:
        if given := argument(self._call, position, name):
            function = self._module.source.function_of(self._call)
            frame = finding_programs(self._frame, function) if name == "args" else self._frame
            return evaluate(self._module, given, frame) or _UNKNOWN
        for keyword in self._call.keywords:
            if keyword.arg is None:
                spread = evaluate(self._module, keyword.value, self._frame) or _UNKNOWN
                if isinstance(spread.data, dict) and name in spread.data:
                    return Value(spread.data[name], merged(spread.origins, self._keyword_places(name)))
                if not isinstance(spread.data, dict) or not data.is_whole(spread.data):
                    return _UNKNOWN
        return None

    def _keyword_places(self, name: str) -> list[Place]:
        calls = [(site.module, site.node) for site in self._chain if isinstance(site.node, ast.Call)]
        return [module.source.place(given) for module, call in calls if (given := argument(call, None, name))]

    def _node(self, name: str, context: Context) -> Node:
        if name.startswith(("multiprocessing", "torch")):
            return self._workers(name, context)
        if name == "pytest.main":
            given = self._setting("args", 0)
            return launch([Value("pytest"), *map(_word, data.spread(given or _UNKNOWN))], self._place, context)
        if name == "unittest.TestLoader.discover":
            pattern = self._setting("pattern", 1)
            words = [Value(word) for word in ("python", "-m", "unittest", "discover")]
            words += [_word(self._setting("start_dir", 0)), *([Value("-p"), _word(pattern)] if pattern else [])]
            return launch(words, self._place, context)
        if name.startswith("unittest"):
            return Node(kind=Kind.GROUP, name="unittest", place=self._place, symbol=context.symbol)
        context = self._child_context(context)
        command = self._setting("args", 0) or _UNKNOWN
        if name in _ALWAYS_SHELL or ((shell := self._setting("shell")) and shell.data is True):
            node = Node(kind=Kind.GROUP, name="shell", place=self._place, symbol=context.symbol)
            run_text(node, _words(command)[0], context)
            return node
        return launch(_words(command), self._place, context)

    def _child_context(self, outer: Context) -> Context:
        context = outer.within(env=self._exported)
        if (folder := self._setting("cwd")) and folder.data is not None:
            context = context.within(cwd=context.folder(_word(folder).data))
        env = self._setting("env")
        if env and isinstance(env.data, dict):
            given = {name: Value(data.as_text(value), env.origins) for name, value in env.data.items()}
            context = context.within(env={name: word for name, word in given.items() if isinstance(name, str)})
        return context

    @cached_property
    def _exported(self) -> dict[str, Word]:
        """What the file has put into `os.environ` before the call."""
        source, exported = self._module.source, {}
        for statement in source.nodes(ast.Assign) if "environ[" in source.text else ():
            match statement.targets[0]:
                case ast.Subscript(holder, ast.Constant(str(name))) if last_name(holder) == "environ":
                    if source.function_of(statement) in (None, source.function_of(self._call)):
                        certain = self._module.scopes.always_precedes(statement, self._call)
                        exported[name] = _word(
                            evaluate(self._module, statement.value, self._frame) if certain else None
                        )
        return exported

    def _workers(self, name: str, context: Context) -> Node:
        source = self._module.source
        node = Node(kind=Kind.COMMAND, name=name, place=self._place, symbol=context.symbol, env=context.env)
        if name == "multiprocessing.Process":
            loop = source.enclosing(self._call, ast.For) or source.enclosing(self._call, ast.ListComp)
            node.multi_rank = loop is not None and bool(_RANKS.search(source.segment(loop)))
            return node
        count = self._setting("nprocs", 2) or Value(1)
        node.ranks = count if isinstance(count.data, int) else None
        node.multi_rank, node.hosts = node.ranks is None or node.ranks.data > 1, Value(1)
        if (join := self._setting("join", 3)) and join.data is not True:
            node.limit = Limit(None, self._place, "join") if _CLOCKS.search(self._surroundings()) else None
        return node

    def _surroundings(self) -> str:
        function = self._module.source.function_of(self._call)
        return self._module.source.segment(function) if function else self._module.source.text

    def _wait_limit(self, uses: Uses) -> Limit | None:
        """The first wait's timeout, unless a loop waits for the process before that."""
        source = self._module.source
        for loop in source.within(source.function_of(self._call) or source.tree, ast.While):
            text = source.segment(loop)
            if loop.lineno > self._call.lineno and re.search(r"\.(poll|is_alive)\(|\.exitcode", text):
                return Limit(None, source.place(loop), "deadline") if _CLOCKS.search(text) else None
        limits = [limit for site in uses.waits if (limit := self._limit_of(site))]
        if limits and self._follows_stop(limits[0].place):
            return None
        if not limits and (uses.escapes or uses.stopped) and _CLOCKS.search(self._surroundings()):
            return Limit(None, self._place, "timeout")
        return limits[0] if limits else None

    def _limit_of(self, site: Site) -> Limit | None:
        if not isinstance(site.node, ast.Call):
            return None
        given = argument(site.node, 1 if last_name(site.node) == "communicate" else 0, "timeout")
        frame = self._frames.get(site.module.source.function_of(site.node), replace(self._frame, names={}))
        seconds = (evaluate(site.module, given, frame) or _UNKNOWN) if given else None
        return _limit(seconds, site.module.source.place(site.node))

    def _follows_stop(self, wait: Place) -> bool:
        """A wait just after `terminate()` is a grace period, not a limit on the run."""
        before = self._module.project.lines(wait.path)[max(0, wait.line - 4) : wait.line]
        return bool(re.search(r"\.(terminate|kill|killpg|send_signal)\(", "\n".join(before)))

    def _limited(self, node: Node, limit: Limit | None) -> Node:
        if limit is None:
            return node
        return Node(
            kind=Kind.GROUP, name=node.name, place=self._place, symbol=node.symbol, limit=limit, children=[node]
        )


def _limit(seconds: Known | None, place: Place) -> Limit | None:
    if seconds is None or seconds.data is None:
        return None
    is_number = isinstance(seconds.data, int | float)
    return Limit(Value(float(seconds.data), seconds.origins) if is_number else None, place, "timeout")


def _word(value: Known | None) -> Word:
    return Value(data.as_text(value.data), value.origins) if value else Value(HOLE)


def _words(command: Known) -> list[Word]:
    return [_word(item) for item in data.items_of(command) or [command]]
