"""What a running script knows beyond its text: its arguments, and the repository's folders and lists."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, Value, merged
from rules.legacy.launch.machine import shareable
from rules.legacy.python import data
from rules.legacy.python.module import Module, argument, last_name
from rules.legacy.python.scopes import How
from rules.legacy.python.values import Frame, Known, evaluate
from rules.model.world.context import Context
from rules.model.world.patterns import files_matching
from rules.model.world.tree import Environment, Word

if TYPE_CHECKING:
    from rules.syntax.yaml_nodes import Yaml

_MAX_NESTING = 4
_MAX_DATA_NODES = 20_000
_SEARCHES = regex(r"^which$|(find|locate|require|resolve|get)_\w*(bin|exe|program|tool)|(bin|binary|exe)(_path)?$")
_COMMANDS = regex(r"cmd|command|launch|argv", re.I)
_LOADERS = ("json.load", "json.loads", "yaml.safe_load", "yaml.load")
_NOTABLE_CALLS = ("glob", "rglob", "iglob", "listdir", "load", "loads", "safe_load")


class _Watched(Mapping[str, Word]):
    """An environment that remembers which variables were asked for."""

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._asked: set[str] = set()

    def __getitem__(self, name: str) -> Word:
        self._asked.add(name)
        return self._env[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._env)

    def __len__(self) -> int:
        return len(self._env)

    def answers_like(self, other: Environment) -> bool:
        pairs = ((self._env.get(name), other.get(name)) for name in self._asked)
        return all((ours and shareable(ours)) == (theirs and shareable(theirs)) for ours, theirs in pairs)


class Inputs:
    """Its `assume` goes into a `Frame`."""

    def __init__(
        self, context: Context, fuel: int, script: str | None = None, arguments: Sequence[Word] | None = None
    ) -> None:
        self.fuel = fuel
        """How many more names and calls may be evaluated. Each evaluation has a bound, but there may be many."""
        self._context = context
        self._script = script
        self._arguments = arguments
        self._nesting = 0
        self._answers: dict[ast.expr, Known | None] = {}
        self._env = _Watched(context.env)
        self._flags_read: set[str] = set()
        self._reads_argv = False
        self.frame = Frame(env=self._env, assume=self.assume)

    def would_be_same(self, env: Environment, arguments: Sequence[Word] | None) -> bool:
        """Whether all that the script has read so far is the same in another run."""
        return self._env.answers_like(env) and self._read_from(arguments) == self._read_from(self._arguments)

    def _read_from(self, words: Sequence[Word] | None) -> object:
        if words is None or self._reads_argv:
            return words and [shareable(word) for word in words]
        if self._flags_read and any(word.data == HOLE for word in words):
            return HOLE
        positions = (at for at, word in enumerate(words) if word.data.partition("=")[0] in self._flags_read)
        return [[shareable(word) for word in words[at : at + 1 + ("=" not in words[at].data)]] for at in positions]

    def assume(self, module: Module, node: ast.expr) -> Known | None:
        self.fuel -= 1
        if self.fuel < 0 and not (isinstance(node, ast.Name) and node.id == "__name__"):
            raise data.UnknownError
        if node not in self._answers and self._nesting < _MAX_NESTING:
            self._answers[node] = None
            self._nesting += 1
            try:
                self._answers[node] = self._answer(module, node)
            finally:
                self._nesting -= 1
        return self._answers.get(node)

    def _answer(self, module: Module, node: ast.expr) -> Known | None:
        match node:
            case ast.Name("__name__"):
                return Value("__main__" if module.path == self._script else module.path)
            case ast.Name(name) if "timeout" in name.lower():
                return self._longest(module, node)
            case ast.Attribute(ast.Name("sys"), "argv") if self._arguments is not None:
                self._reads_argv = True
                return Value(data.sequence([Value(self._script), *self._arguments]))
            case ast.Attribute(ast.Name("args" | "opts" | "options" | "ns"), name) if module.path == self._script:
                return self._option(module, name)
            case ast.Call(_, [ast.Constant(str(name))], []) if module.qualified(node) in (
                "os.getenv",
                "os.environ.get",
            ):
                # A setting with no fallback is expected to come from somewhere.
                is_optional = isinstance(module.source.parent(node), ast.BoolOp | ast.If | ast.Compare | ast.UnaryOp)
                return None if is_optional or name in self._env else Value(HOLE)
            case ast.Call() if last_name(node) in _NOTABLE_CALLS:
                is_data = module.qualified(node) in _LOADERS
                return self._data_file(module, node) if is_data else self._listing(module, node)
        return None

    def _longest(self, module: Module, node: ast.Name) -> Known | None:
        """Of the timeouts that unknown conditions choose between, the worst case."""
        bindings = module.scopes.reaching(node)
        if len(bindings) < 2 or evaluate(module, node, self.frame):
            return None
        values = [b.value and b.how is How.ASSIGNED and evaluate(module, b.value, self.frame) for b in bindings]
        known = [value for value in values if value and str(value.data).isdecimal() and len(str(value.data)) < 12]
        return max(known, key=lambda value: int(value.data)) if len(known) == len(values) else None

    def _option(self, module: Module, name: str) -> Known | None:
        """The value that argparse gives to a plain option."""
        self._flags_read.add(f"--{name}")
        if self._arguments is None or any(word.data == HOLE for word in self._arguments):
            return None
        for call in module.source.nodes(ast.Call):
            flags = [str(word.value) for word in call.args if isinstance(word, ast.Constant)]
            if last_name(call) == "add_argument" and f"--{name}" in (
                f.replace("-", "_").replace("__", "--") for f in flags
            ):
                self._flags_read.update(flags)
                return self._option_value(module, call, flags, self._arguments)
        return None

    def _option_value(self, module: Module, call: ast.Call, flags: list[str], words: Sequence[Word]) -> Known | None:
        settings = {keyword.arg: keyword.value for keyword in call.keywords}
        positions = [at for at, word in enumerate(words) if word.data.partition("=")[0] in flags]
        if isinstance(action := settings.get("action"), ast.Constant) and action.value == "store_true":
            return Value(bool(positions))
        if settings.keys() & {"action", "nargs", "dest"}:
            return None
        if not positions:
            return evaluate(module, settings["default"], self.frame) if "default" in settings else Value(None)
        _, equals, attached = (flag := words[positions[-1]]).data.partition("=")
        given = Value(attached, flag.origins) if equals else [*words, Value(HOLE)][positions[-1] + 1]
        if "type" not in settings or last_name(settings["type"]) in ("str", "Path"):
            return given
        return Value(int(given.data), given.origins) if given.data.isdecimal() and len(given.data) < 12 else None

    def _text(self, module: Module, node: ast.expr | None) -> str:
        value = node and evaluate(module, node, self.frame)
        return value.data if value and isinstance(value.data, str) else HOLE

    def _listing(self, module: Module, call: ast.Call) -> Known | None:
        name, given = module.qualified(call), self._text(module, argument(call, 0))
        if name == "os.listdir":
            glob = f"{given}/*"
        elif name in ("glob.glob", "glob.iglob"):
            glob = given
        elif isinstance(call.func, ast.Attribute) and call.func.attr.endswith("glob"):
            glob = posixpath.join(self._text(module, call.func.value), given)
        else:
            return None
        pattern = self._context.path(glob.replace("**/", ""))
        recursive = "**/" in glob or last_name(call) == "rglob"
        hits = files_matching(self._context.project, pattern, "", recursive=recursive) if pattern else None
        if not hits or pattern is None:
            return None
        self._context.note(f"{posixpath.dirname(pattern)}/")
        here = (module.source.place(call),)
        spelled = (posixpath.basename(hit) if name == "os.listdir" else f"{ROOT}/{hit}" for hit in hits)
        return Value(data.sequence(Value(path, here) for path in spelled), here)

    def _data_file(self, module: Module, call: ast.Call) -> Known | None:
        from rules.syntax.yaml_nodes import parse_yaml

        source = argument(call, 0)
        if isinstance(source, ast.Name):
            source = next((binding.value for binding in module.scopes.reaching(source)), None)
        match source:
            case ast.Call(ast.Attribute(name, "read_text" | "open")) | ast.Call(ast.Name("open"), [name, *_]):
                path = self._context.locate(self._text(module, name))
                document = self._context.project.parsed(path, parse_yaml, needed=False) if path else None
                return _as_data(document) if document and document.size < _MAX_DATA_NODES else None
        return None


def with_request_param(frame: Frame, fixture: ast.AST, value: Known | None) -> Frame:
    def assume(module: Module, node: ast.expr) -> Known | None:
        match node:
            case ast.Attribute(ast.Name("request"), "param") if module.source.function_of(node) is fixture:
                return value
        return frame.assume(module, node) if frame.assume else None

    return replace(frame, assume=assume) if value else frame


def finding_programs(frame: Frame, function: ast.AST | None) -> Frame:
    """The frame, in which a search for a program, such as `shutil.which(name)`, gives a path that ends in its name."""

    def assume(module: Module, node: ast.expr) -> Known | None:
        is_search = isinstance(node, ast.Call) and len(node.args) == 1 and _SEARCHES.search(last_name(node))
        if is_search and isinstance(node, ast.Call) and not evaluate(module, node, frame):
            inside = module.source.function_of(node) is function
            name = evaluate(module, node.args[0], frame if inside else replace(frame, names={}))
            if name and isinstance(name.data, str):
                return Value(f"{HOLE}/{name.data}", name.origins)
        if isinstance(node, ast.Name) and (command := _first_command(module, node, frame, function)):
            return command
        return frame.assume(module, node) if frame.assume else None

    return replace(frame, assume=assume)


def _first_command(module: Module, name: ast.Name, frame: Frame, function: ast.AST | None) -> Known | None:
    """Of the command lines that unknown conditions choose between, the first stands for all."""
    bindings = module.scopes.reaching(name) if _COMMANDS.search(name.id) else []
    choices = [binding.value for binding in bindings if binding.how is How.ASSIGNED and not binding.position]
    if len(choices) < 2 or choices[0] is None or evaluate(module, name, frame):
        return None
    inside = module.source.function_of(choices[0]) is function
    first = evaluate(module, choices[0], frame if inside else replace(frame, names={}))
    if first is None or not isinstance(first.data, list):
        return None
    rest = [Value(data.Gap())] if len(choices) < len(bindings) else []
    return Value(data.sequence([*data.spread(first), *rest]), first.origins)


def _as_data(node: "Yaml") -> Known:
    made: Any = node.text
    if node.fields:
        fields = {key: _as_data(value) for key, value in node.fields.items()}
        origins = merged((node.place,), *(value.origins for value in fields.values()))
        return Value({key: value.data for key, value in fields.items()}, origins)
    if node.items:
        made = data.sequence(map(_as_data, node.items))
    elif made and not node.style:
        made = int(made) if made.isdecimal() and len(made) < 12 else {"true": True, "false": False}.get(made, made)
    return Value(made, (node.place,))
