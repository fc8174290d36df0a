"""Where a file seems to set a time, going by names and spelling. What the time is, the model says."""

import ast
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.remarks import COMMENT
from rules.facts.time_names import is_time_name, unit_in_name, unit_seconds
from rules.model.ci.gitlab.pipeline import duration_seconds
from rules.model.world.durations import slurm_seconds
from rules.syntax.python.source import FUNCTIONS, Source
from rules.syntax.python.spelling import last_name

_GIVEN_TO_TIMEOUT = regex(r"""\btimeout(?:[=(]|[= ]"?\$\{?)([A-Za-z_]\w+)(?=[\s,)}"])(?! [*+/-] )""")
_CLOCKS = ("time", "monotonic", "perf_counter")
_SETTING = regex(
    r"""(?P<name>[A-Za-z_][\w.-]{0,60})["']?(?: *[:?]?= *|: +| +)["']?(?:\$\{\w+:?[-=])?"""
    r"""(?P<amount>\d{1,9}(?:\.\d+)?)(?: ?(?P<unit>[smh]|min(?:ute)?s?|hours?)\b(?P<more> ?\d+ ?[sm][a-z]*)?)?"""
    r"""(?![\w:.*/-]| *[*+] *\d)"""
)
_SLURM_TIME = regex(r"(?:#SBATCH|sbatch|srun|salloc)\b[^#]*(?:--time[= ]|-t ?)(\d[\d:-]*)")
_TIMEOUT_COMMAND = regex(r"\btimeout(?: +(?:-[ks] *\w+|--?[\w=-]+))* +(\d{1,9})([smhd]?) ")
_FLAG = regex(r"\b(?:pytest|ctest)\b.* --timeout[= ](\d{1,9})\s")
_CHRONO = regex(r"(\w+) *[=({] *(?:std::)?chrono::(milliseconds|seconds|minutes|hours)[({](\d{1,9})[)}]")
_ASSIGNED = regex(r"\s*(?:(?:export|local|readonly|declare -\w+) +)?([\w-]+)(?:=|: )")
_MAX_LINE = 400
_MAX_HOPS = 4


class Written(Struct, frozen=True):
    """A setting on one line of a script or a configuration file."""

    place: Place
    name: str
    amount: float | None
    """None where it is not spelled out."""
    unit: float | None


def written_times(path: str, lines: Sequence[str]) -> Iterator[Written]:
    used = frozenset(_GIVEN_TO_TIMEOUT.findall("\n".join(lines)))
    for number, line in enumerate(lines, 1):
        is_code = len(line) <= _MAX_LINE and not COMMENT.match(line.lstrip())
        if is_code and (found := _written(f"{COMMENT.sub('', line)} ", used)):
            yield Written(Place.at(path, number), *found)


def _written(code: str, used: frozenset[str]) -> tuple[str, float | None, float | None] | None:
    if (slurm := _SLURM_TIME.search(code)) and (seconds := slurm_seconds(slurm[1])):
        return "--time", seconds, 1.0
    if command := _TIMEOUT_COMMAND.search(code):
        return "timeout", float(command[1]), unit_seconds(command[2] or "s")
    if (chrono := _CHRONO.search(code)) and is_time_name(chrono[1]):
        return chrono[1], float(chrono[3]), unit_seconds(chrono[2])
    if flag := _FLAG.search(code):
        return "--timeout", float(flag[1]), 1.0
    settings = [match for match in _SETTING.finditer(code) if match["name"] in used or is_time_name(match["name"])]
    if len(settings) == 1 and "$((" not in code:
        name, amount, unit, more = settings[0].group("name", "amount", "unit", "more")
        if more:
            return name, duration_seconds(amount + unit + more), 1.0
        is_argument = name in ("sleep", "TIMEOUT") and "=" not in code and ":" not in code
        return name, float(amount), unit_seconds(unit) if unit else 1.0 if is_argument else unit_in_name(name)
    assigned = _ASSIGNED.match(code)
    if assigned and (is_time_name(assigned[1]) or assigned[1] in used):
        return assigned[1], None, unit_in_name(assigned[1])
    return None


def python_times(source: Source) -> Iterator[tuple[str, ast.expr, float | None]]:
    """Each expression that is given as a time, with its name and its unit."""
    used = frozenset(_GIVEN_TO_TIMEOUT.findall(source.text))
    for node in source.nodes(ast.Assign, ast.AnnAssign, ast.keyword, ast.Call, ast.Dict, *FUNCTIONS):
        if isinstance(node, ast.Call) and node.args and last_name(node) in ("timeout", "sleep", "alarm", "settimeout"):
            yield last_name(node), node.args[0], 1.0
        for name, given in _named_in(node):
            if given and (name in used or is_time_name(name)):
                is_deadline = isinstance(given, ast.BinOp) and last_name(given.left) in _CLOCKS
                if is_deadline and isinstance(given, ast.BinOp) and isinstance(given.op, ast.Add):
                    yield name, given.right, 1.0
                else:
                    yield name, given, unit_in_name(name)


def timedeltas_in(source: Source) -> Iterator[tuple[Place, str, str, float | None]]:
    """The times that are a `timedelta` of one argument: the time's name, the argument's, and its keyword's unit."""
    for name, call, _ in python_times(source):
        if isinstance(call, ast.Call) and last_name(call) == "timedelta" and len(call.args + call.keywords) == 1:
            keyword, given = ("", call.args[0]) if call.args else (call.keywords[0].arg, call.keywords[0].value)
            variable = last_name(given) if isinstance(given, ast.Name | ast.Attribute) else ""
            if call.args or unit_in_name(f"in_{keyword}"):
                yield source.place(call), name, variable, unit_in_name(f"in_{keyword}")


def _named_in(node: ast.AST) -> Sequence[tuple[str, ast.expr | None]]:
    match node:
        case ast.Assign([target], ast.Dict(_, values)):
            return [(last_name(target), value) for value in values]
        case ast.FunctionDef(_, given) | ast.AsyncFunctionDef(_, given):
            pairs = zip([*given.posonlyargs, *given.args][::-1], given.defaults[::-1], strict=False)
            return [(one.arg, value) for one, value in (*pairs, *zip(given.kwonlyargs, given.kw_defaults, strict=True))]
        case ast.Call(_, [ast.Constant(str(flag)), *_], keywords) if last_name(node) == "add_argument":
            return [(flag, keyword.value) for keyword in keywords if keyword.arg == "default"]
        case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
            return [(last_name(target), value)]
        case ast.keyword(str(name), value) if name not in ("seconds", "minutes", "hours"):
            return [(name, value)]
        case ast.Dict(keys, values):
            return [(str(k.value), v) for k, v in zip(keys, values, strict=True) if isinstance(k, ast.Constant)]
    return []


def leads_to_product(source: Source, nodes: Sequence[ast.AST]) -> bool:
    """Whether a variable multiplies or divides in these nodes, or in what the names in them stand for."""
    meanings: dict[str, list[ast.AST]] = {}
    for node in source.nodes(ast.Assign, ast.AnnAssign, *FUNCTIONS) if nodes else ():
        if isinstance(node, FUNCTIONS):
            meanings.setdefault(node.name, []).extend(source.within(node, ast.Return))
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            meanings.setdefault(last_name(target), []).append(node.value)
    for _ in range(_MAX_HOPS):
        products = (each for node in nodes for each in source.within(node, ast.BinOp))
        scaled = (each for each in products if isinstance(each.op, ast.Mult | ast.Div | ast.FloorDiv))
        if any(isinstance(side, ast.Name | ast.Attribute) for each in scaled for side in (each.left, each.right)):
            return True
        names = {last_name(each) for node in nodes for each in source.within(node, ast.Name, ast.Attribute)}
        nodes = [meaning for name in names for meaning in meanings.pop(name, [])]
    return False


def polling_loops(source: Source) -> Iterator[ast.For | ast.While]:
    """Those that sleep in one place, and can end early."""
    for loop in source.nodes(ast.For, ast.While):
        sleeps = [call for call in source.within(loop, ast.Call) if last_name(call) == "sleep"]
        is_own = len(sleeps) == 1 and source.enclosing(sleeps[0], ast.For, ast.While) is loop
        if is_own and isinstance(loop, ast.For | ast.While) and source.within(loop, ast.Break, ast.Return):
            yield loop


def expiries(source: Source) -> Iterator[tuple[list[Place], list[Place]]]:
    """Code that waits, with the code that reports that the wait ran out."""
    for block in source.nodes(ast.Try):
        if handlers := [each for each in block.handlers if each.type and "Timeout" in ast.unparse(each.type)]:
            yield list(map(source.extent, block.body)), list(map(source.extent, handlers))
    for check in source.nodes(ast.Assert, ast.If) if "is_alive" in source.text else ():
        siblings = getattr(source.parent(check), "body", [])
        calls = source.within(getattr(check, "test", check), ast.Call)
        if any(last_name(call) == "is_alive" for call in calls) and check in siblings[1:]:
            yield [source.extent(siblings[siblings.index(check) - 1])], [source.extent(check)]


def section_of(lines: Sequence[str], line: int) -> str:
    """The keys that a line of YAML is nested in, and the name of its list item."""
    keys, indent = [], len(lines[line - 1]) - len(lines[line - 1].lstrip())
    for text in reversed(lines[: line - 1]):
        if (key := re.match(r"( *)(- +[^#]+|[\w.-]+:)", text)) and len(key[1]) < indent:
            keys.append(key[2].strip("-: "))
            indent = len(key[1])
        if indent == 0:
            break
    return ".".join(reversed(keys))
