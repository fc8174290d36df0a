"""The lines that set a time, in any language, each with the comments that belong to it."""

import ast
import math
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value
from rules.legacy.budgets.figures.claims import (
    DURATION,
    Remark,
    in_digits,
    is_time_name,
    seconds_of,
    unit_in_name,
    unit_seconds,
)
from rules.legacy.budgets.figures.remarks import COMMENT, may_state_time, python_remarks, text_remarks
from rules.legacy.python.module import Module, argument, last_name, load
from rules.legacy.python.scopes import parameters
from rules.legacy.python.values import Frame, evaluate, number
from rules.model.shell.files import is_shell_script
from rules.model.world.durations import slurm_seconds
from rules.repo.project import Project
from rules.syntax.python.source import FUNCTIONS

DEFAULTS = Frame(env={})
_TIME_WORDS = ("timeout", "deadline", "seconds", "minutes", "hours", "sleep", "budget", "alarm", "time_limit")
_CLOCKS = ("time", "monotonic", "perf_counter")
_MAY_HOLD_FIGURE = regex(r"\d ?[x×*+] ?\d|\d [a-z -]{3,20}s\b")
_FIGURE_IN_COMMENT = regex(rf"(#|//).{{0,200}}({_MAY_HOLD_FIGURE.pattern})")
_SETTING = regex(
    r"""(?P<name>[A-Za-z_][\w.-]{0,60})["']?(?: *[:?]?= *|: +| +)["']?(?:\$\{\w+:?[-=])?"""
    r"""(?P<value>\$\(\([\d *+]{1,30}\)\)|\d{1,9}(?:\.\d+)?(?: ?(?:[smh]|min(?:ute)?s?|hours?)\b)?)"""
    r"""(?![\w:.*/-]| *[*+] *\d)"""
)
_SLURM_TIME = regex(r"(?:#SBATCH|sbatch|srun|salloc)\b[^#]*(?:--time[= ]|-t ?)(\d[\d:-]*)")
_TIMEOUT_COMMAND = regex(r"\btimeout(?: +(?:-[ks] *\w+|--?[\w=-]+))* +(\d{1,9})([smhd]?) ")
_GIVEN_TO_TIMEOUT = regex(r"""\btimeout(?:[=(]|[= ]"?\$\{?)([A-Za-z_]\w+)(?=[\s,)}"])(?! [*+/-] )""")
_FLAG = regex(r"\b(?:pytest|ctest)\b.* --timeout[= ](\d{1,9})\s")
_CHRONO = regex(r"(\w+) *[=({] *(?:std::)?chrono::(milliseconds|seconds|minutes|hours)[({](\d{1,9})[)}]")


class TimedLine(Struct, frozen=True):
    place: Place
    name: str
    symbol: str
    amount: Value[float] | None
    """None where it is unknown."""
    unit: float | None
    """In seconds; None where neither the name nor the use tells."""
    remarks: tuple[Remark, ...]
    what: str = ""
    """How a sentence starts that ends in the amount, where the name alone would not do."""

    @property
    def seconds(self) -> float | None:
        return self.amount.data * (self.unit or 1) if self.amount else None

    @property
    def section(self) -> str:
        """Its symbol, without the number that tells it from namesakes."""
        return self.symbol.partition("#")[0]


def timed_lines(project: Project, path: str) -> list[TimedLine]:
    """Only those with a comment that holds a figure."""
    if not may_state_time(project, path) and not _FIGURE_IN_COMMENT.search(project.text(path) or ""):
        return []
    return project.derived(_timed_lines, path, True)


def settings_in(project: Project, path: str) -> list[TimedLine]:
    """All of them, with a comment or without."""
    return project.derived(_timed_lines, path, False)


def _timed_lines(project: Project, path: str, only_remarked: bool) -> list[TimedLine]:
    if not path.endswith(".py"):
        return list(_in_text(project, path, only_remarked))
    module = load(project, path) if project.derived(_names_a_time, path) else None
    return list(_in_python(module, only_remarked)) if module else []


def python_times(module: Module, within: ast.AST) -> Iterator[tuple[str, ast.expr, float | None]]:
    """Each expression that is given as a time, with its name and its unit."""
    if not module.project.derived(_names_a_time, module.path):
        return
    used = module.project.derived(_used_as_timeouts, module.path)
    for node in module.source.within(within, ast.Assign, ast.AnnAssign, ast.keyword, ast.Call, ast.Dict, *FUNCTIONS):
        pairs: list[tuple[str, ast.expr | None]] = []
        match node:
            case ast.Assign([target], ast.Dict(_, values)):
                pairs = [(last_name(target), value) for value in values]
            case ast.FunctionDef(_, arguments) | ast.AsyncFunctionDef(_, arguments):
                pairs = [(parameter.arg, default) for parameter, default in parameters(arguments)]
            case ast.Call(_, [ast.Constant(str(flag)), *_]) if last_name(node) == "add_argument":
                pairs = [(flag, argument(node, None, "default"))]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                pairs = [(last_name(target), value)]
            case ast.keyword(str(name), value):
                pairs = [(name, value)] if name not in ("seconds", "minutes", "hours") else []
            case ast.Call(_, [value, *_]) if last_name(node) in ("timeout", "sleep", "alarm", "settimeout"):
                yield last_name(node), value, 1.0
            case ast.Dict(keys, values):
                pairs = [(str(k.value), v) for k, v in zip(keys, values, strict=True) if isinstance(k, ast.Constant)]
        times = ((name, given) for name, given in pairs if given and (name in used or is_time_name(name)))
        yield from ((name, given, unit_in_name(name)) for name, given in times)


def _names_a_time(project: Project, path: str) -> bool:
    text = (project.text(path) or "").lower()
    return any(word in text for word in _TIME_WORDS) or bool(
        re.search(r"_(?:m?s|secs?|mins|cap|time|wait) ?[=:]", text)
    )


def _used_as_timeouts(project: Project, path: str) -> frozenset[str]:
    return frozenset(_GIVEN_TO_TIMEOUT.findall(project.text(path) or ""))


def amount_of(module: Module, node: ast.expr, unit: float | None) -> tuple[Value[float] | None, float | None]:
    if isinstance(node, ast.Call) and last_name(node) == "timedelta" and len(node.keywords) == 1 and not node.args:
        return number(module, node.keywords[0].value, DEFAULTS), unit_in_name(f"in_{node.keywords[0].arg}")
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and last_name(node.left) in _CLOCKS:
        return number(module, node.right, DEFAULTS), 1.0
    value = evaluate(module, node, DEFAULTS)
    if value and isinstance(value.data, str) and value.data.isdecimal():
        return Value(float(value.data), value.origins), unit
    return number(module, node, DEFAULTS), unit


def _in_python(module: Module, only_remarked: bool) -> Iterator[TimedLine]:
    source = module.source
    comments = (in_digits(each.text) for each in source.comments.values())
    if only_remarked and not any(DURATION.search(text) or _MAY_HOLD_FIGURE.search(text) for text in comments):
        return
    seen = set()
    for name, node, unit in python_times(module, source.tree):
        place, statement = source.place(node), source.statement_of(node)
        first = (
            statement.lineno
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is node
            else place.line
        )
        remarks = python_remarks(module, first, place.end_line) if place.end_line - first < 4 else ()
        if (remarks or not only_remarked) and place.line not in seen:
            seen.add(place.line)
            amount, unit = amount_of(module, node, unit)
            yield TimedLine(place, name, source.symbol(node), amount, unit, remarks)


def _in_text(project: Project, path: str, only_remarked: bool) -> Iterator[TimedLine]:
    lines = project.lines(path)
    seen: dict[str, int] = {}
    for line, text in enumerate(lines, 1):
        if len(text) > 400 or COMMENT.match(text.lstrip()):
            continue
        remarks = tuple(each for each in text_remarks(lines, path, line) if re.search(r"\d", each.text))
        if only_remarked and not remarks:
            continue
        if setting := _setting(project, Place.at(path, line), COMMENT.sub("", text) + " ", computes=bool(remarks)):
            name, amount, unit = setting
            symbol = _section(lines, line) if path.endswith((".yml", ".yaml")) else ""
            number = seen.get(symbol + name, 0) + 1
            seen[symbol + name] = number - (not remarks)
            symbol += f"#{number}" if number > 1 else ""
            yield TimedLine(Place.at(path, line), name, symbol, amount, unit, remarks)


def _setting(
    project: Project, place: Place, code: str, *, computes: bool
) -> tuple[str, Value[float] | None, float | None] | None:
    if (slurm := _SLURM_TIME.search(code)) and (seconds := slurm_seconds(slurm[1])):
        return "--time", Value(seconds, (place,)), 1.0
    if command := _TIMEOUT_COMMAND.search(code):
        return "timeout", Value(float(command[1]), (place,)), unit_seconds(command[2] or "s")
    if (chrono := _CHRONO.search(code)) and is_time_name(chrono[1]):
        return chrono[1], Value(float(chrono[3]), (place,)), unit_seconds(chrono[2])
    if flag := _FLAG.search(code):
        return "--timeout", Value(float(flag[1]), (place,)), 1.0
    used = project.derived(_used_as_timeouts, place.path)
    settings = [match for match in _SETTING.finditer(code) if match["name"] in used or is_time_name(match["name"])]
    if len(settings) == 1:
        name, written = settings[0]["name"], settings[0]["value"]
        if (compound := DURATION.match(code[settings[0].start("value") :])) and compound[3]:
            return name, Value(seconds_of(compound), (place,)), 1.0
        terms = (re.findall(r"[\d.]+", term) for term in written.split("+"))
        amount = sum(math.prod(map(float, factors)) for factors in terms)
        suffix = re.search(r"[a-z]+$", written)
        unit = (
            unit_seconds(suffix[0])
            if suffix
            else 1.0
            if name in ("sleep", "TIMEOUT") and "=" not in code and ":" not in code
            else unit_in_name(name)
        )
        return name, Value(amount, (place,)), unit
    assigned = re.match(r"\s*(?:(?:export|local|readonly|declare -\w+) +)?([\w-]+)(?:=|: )", code)
    if computes and assigned and is_time_name(assigned[1]):
        return assigned[1], _computed(project, place), unit_in_name(assigned[1])
    return None


def _computed(project: Project, place: Place) -> Value[float] | None:
    if not is_shell_script(project, place.path):
        return None
    from rules.legacy.launch.survey import survey

    facts = survey(project, place.path)
    values = [each.value for each in facts.assignments if each.place.line == place.line] if facts else []
    known = len({value.data for value in values}) == 1 and values[0].data.isdecimal()
    return Value(float(values[0].data), values[0].origins) if known else None


def _section(lines: list[str], line: int) -> str:
    """The keys that a line of YAML is nested in, and the name of its list item."""
    keys, indent = [], len(lines[line - 1]) - len(lines[line - 1].lstrip())
    for text in reversed(lines[: line - 1]):
        if (key := re.match(r"( *)(- +[^#]+|[\w.-]+:)", text)) and len(key[1]) < indent:
            keys.append(key[2].strip("-: "))
            indent = len(key[1])
    return ".".join(reversed(keys))
