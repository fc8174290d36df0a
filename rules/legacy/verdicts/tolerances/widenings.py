"""Pairs the figures of a file's base with those of its head, and keeps the pairs that loosen a check."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.facts.view import Change
from rules.legacy.python.flow import spelling
from rules.legacy.python.module import Module, argument, load
from rules.legacy.python.scopes import statements_in
from rules.legacy.verdicts.tolerances.figures import Figure, alternatives, figures_in, known_number, value_of
from rules.legacy.verdicts.tolerances.slack import Slack, is_tolerance_name, slack_of
from rules.repo.diff import Replacement

_PLATFORM = regex(
    r"(?<![a-z])(hip|rocm|gfx|cuda|xpu|npu|hpu|arch|capability|sm_?\d+|hopper|blackwell|ampere|platform)(?![a-z])", re.I
)
_DTYPE = regex(r"dtype|float|fp\d|bf16|half|int[48]|quant", re.I)
_OPERATOR = regex(r"(Lt|LtE|Gt|GtE)\d|Add|Sub|Mult|Div|dict|max|min|float|get|getenv")
_BOUND_WORD = regex(r"tol(?!ist)|close\(|approx\(|\b(rel|abs|delta|places|decimal) ?=", re.I)
_NUMBER = r"(\d{0,12}\.?\d{1,12}(?:[eE][-+]?\d\d?)?)"
_SETTING = regex(rf"(?<![\w-])(-{{0,2}}[A-Za-z][\w-]{{0,60}})[\"']?(?: *:?= *|:-| *: *| +)[\"']?{_NUMBER}f?(?![\w.])")
_HARM = r"(regression|slowdown|perplexity|(abs|rel)_?(err(or)?|diff))"
_MERIT = r"(accuracy|speedup|bandwidth|busbw|throughput)"
_CEILING = regex(rf"(^|_)(max|allowed)_(\w+_)?{_HARM}|{_HARM}_(threshold|margin|limit)", re.I)
_FLOOR = regex(rf"(^|_)min(imum)?_(\w+_)?{_MERIT}|{_MERIT}_(floor|threshold)", re.I)
_DWARFS = 100
_NEAR = regex(rf"\b((?:EXPECT|ASSERT)_NEAR)\(.*, *{_NUMBER}f? *\)")


class Widening(Struct, frozen=True):
    symbol: str
    place: Place
    label: str
    slack: Slack
    old: float
    new: float
    condition: str = ""
    """The new branch in which it holds."""
    unit: str = ""
    """An unknown value, of which `old` and `new` are multiples."""
    is_traded: bool = False
    """It is the `atol` or the `rtol` of a check, and the other was tightened."""


def in_python(change: Change, path: str) -> Iterator[Widening]:
    edits = change.diff.replacements(path)
    if not _may_move_a_bound(change, path, edits):
        return
    if not (head := load(change.head, path)) or not (base := load(change.base, change.diff.base_path(path))):
        return
    before = _figures_near(base, [edit.old for edit in edits])
    after = _figures_near(head, [edit.new for edit in edits])
    widened: list[tuple[Figure, Widening]] = []
    tightened = set()
    for old, new in _pairs(before, after, edits):
        if old.text == new.text or _both_formulas(base, old, head, new):
            continue  # a change in a constant or in a term is reported there
        was, values, unit = _values(base, old, head, new)
        values = [(now, when) for now, when in values if not when or _holds_old_cases(when, base, head, edits)]
        slack = values and (Slack(1, new.slot[0]) if new.default is not None else slack_of(head, new.node))
        if not slack:
            continue
        now, branch = max(values) if slack.sign > 0 else min(values)
        if (now - was) * slack.sign < 0:
            tightened.add((_check_of(new), slack.name.replace("atol", "rtol"), slack.is_relative))
        elif _was_in_force(base, old, slack) and not _only_scales_atol(head, new, now, old.default is None):
            widened.append((new, Widening(new.symbol, new.place, _label(new, slack), slack, was, now, branch, unit)))
    for figure, widening in widened:
        slack = widening.slack
        is_traded = (_check_of(figure), slack.name.replace("atol", "rtol"), not slack.is_relative) in tightened
        yield replace(widening, is_traded=is_traded)


def _check_of(figure: Figure) -> Hashable:
    """The same for the `atol` and the `rtol` of one call, row or branch."""
    return figure.symbol, figure.conditions, figure.context


def _was_in_force(base: Module, old: Figure, slack: Slack) -> bool:
    """A row's bound rejected nothing while the check that takes it was commented out."""
    is_parameter = any(given.arg == slack.name for given in base.source.nodes(ast.arg))
    return not is_parameter or any(name.id == slack.name for name in base.source.nodes(ast.Name))


def _only_scales_atol(module: Module, figure: Figure, value: float, was_written: bool) -> bool:
    """An `rtol` that joins an `atol` at least as large, or stands beside a far larger one: its factor says little."""
    call = module.source.enclosing(figure.node, ast.Call)
    atol = known_number(module, argument(call, None, "atol")) if call and figure.slot == ("rtol",) else None
    return atol is not None and value * (_DWARFS if was_written else 1) <= atol


def _may_move_a_bound(change: Change, path: str, edits: list[Replacement]) -> bool:
    """Most changes rewrite no number and mention no tolerance, which spares parsing the base."""
    before, after = change.base.lines(change.diff.base_path(path)), change.head.lines(path)
    for edit in edits:
        old = "\n".join(before[edit.old.start - 1 : edit.old.stop - 1])
        new = "\n".join(after[edit.new.start - 1 : edit.new.stop - 1])
        if _BOUND_WORD.search(f"{old}\n{new}") or (new and re.search(r"\b\d|[<>] ", old)):
            return True
    return False


def _both_formulas(base: Module, old: Figure, head: Module, new: Figure) -> bool:
    sides = ((base, old.node), (head, new.node))
    return all(isinstance(node, ast.BinOp) and module.source.within(node, ast.Name) for module, node in sides)


def _values(base: Module, old: Figure, head: Module, new: Figure) -> tuple[float, list[tuple[float, str]], str]:
    """The old value, the new ones that differ from it with their conditions, and what they are multiples of."""
    branch = next((condition for condition in new.conditions if condition not in old.conditions), "")
    was, unit = value_of(base, old), ""
    if was is None:
        was, unit = 1, old.text
        sides = (new.node.left, new.node.right) if isinstance(new.node, ast.BinOp) else ()
        others = [side for side in sides if spelling(head.source, side) != old.text]
        is_multiple = len(others) == 1 and isinstance(getattr(new.node, "op", None), ast.Mult)
        values = [(factor, branch)] if is_multiple and (factor := known_number(head, others[0])) else []
    elif (now := value_of(head, new)) is not None:
        values = [(now, branch)]
    else:
        values = [(value, condition) for value, condition in alternatives(head, new.node) if condition]
    return was, [(now, condition) for now, condition in values if abs(now - was) > 1e-9 * abs(was)], unit


def _label(figure: Figure, slack: Slack) -> str:
    """Empty for a bare bound in a comparison."""
    if "parametrize" in figure.slot:
        return slack.name
    return next((part for part in figure.slot if part.isidentifier() and not _OPERATOR.fullmatch(part)), "")


def _holds_old_cases(condition: str, base: Module, head: Module, edits: list[Replacement]) -> bool:
    """Whether a new branch takes cases that ran before. Otherwise it gives new cases a tolerance of their own."""
    dtypes = [word for word in re.findall(r"\w+", condition) if _DTYPE.search(word) and word != "dtype"]
    if any(word not in base.source.text for word in dtypes):
        return False
    if _PLATFORM.search(condition):
        return True
    source = head.source
    known = {function.name for function in base.source.functions}
    if any(function.name.startswith("test") and function.name not in known for function in source.functions):
        return False
    tables: list[ast.AST] = [mark for function in source.functions for mark in function.decorator_list]
    tables += [each for each in source.tree.body if isinstance(each, ast.Assign | ast.AnnAssign | ast.For | ast.If)]
    tables += [loop.iter for loop in source.nodes(ast.For)]
    extents = [source.extent(table) for table in tables]
    return not any(edit.new.start <= at.end_line and at.line < edit.new.stop for edit in edits for at in extents)


def _figures_near(module: Module, edits: list[range]) -> list[Figure]:
    """Those of the statements that the change wrote, and of the tolerances that the same functions assign."""
    source = module.source
    edited = {line for edit in edits for line in range(edit.start - (not edit), min(edit.stop, len(source.lines) + 1))}
    found: list[Figure] = []
    for scope in (source.tree, *source.nodes(ast.ClassDef), *source.functions):
        extent = source.extent(scope)
        if scope is not source.tree and edited.isdisjoint(range(extent.line, extent.end_line + 1)):
            continue
        for statement in statements_in(scope.body):
            if isinstance(statement, ast.ExceptHandler):
                continue
            body = getattr(statement, "body", None)
            last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or 0
            written = not edited.isdisjoint(range(source.extent(statement).line, last + 1))
            if written or (isinstance(statement, ast.Assign) and "tol" in source.lines[statement.lineno - 1].lower()):
                found += figures_in(module, statement)
    return found


def _pairs(before: list[Figure], after: list[Figure], edits: list[Replacement]) -> list[tuple[Figure, Figure]]:
    """First by all that names a figure; then by less, where one replaced the other; then each new special case."""
    old, new = list(before), list(after)
    pairs = _matched(old, new, lambda f: (f.symbol, f.conditions, f.slot, f.context, f.text), in_full=False)
    pairs += _matched(old, new, lambda f: (f.symbol, f.conditions, f.slot, f.context))
    for edit in edits if old and new else ():
        removed = [figure for figure in old if figure.place.line in edit.old]
        added = [figure for figure in new if figure.place.line in edit.new]
        pairs += _matched(removed, added, lambda f: (f.conditions, f.slot, f.context, f.text), in_full=False)
        if len(edit.old) == len(edit.new):
            pairs += _rewritten(removed, added)
    paired = {figure for _, figure in pairs}
    general = {(f.symbol, f.conditions, f.slot, f.context): f for f in before}
    for figure in new:
        wider = general.get((figure.symbol, figure.conditions[1:], figure.slot, figure.context))
        if wider and figure.conditions and figure not in paired:
            pairs.append((wider, figure))
    return pairs


def _rewritten(removed: list[Figure], added: list[Figure]) -> list[tuple[Figure, Figure]]:
    """Under a renamed test, a renamed operand or an edited condition. A row with other cells is another case."""
    removed, added = ([f for f in side if not f.slot or not f.slot[0].isdigit()] for side in (removed, added))
    pairs = _matched(removed, added, lambda f: (f.conditions, f.slot))
    pairs += _matched(removed, added, lambda f: (f.symbol, len(f.conditions), f.slot, f.context))
    return [(old, new) for old, new in pairs if old.symbol == new.symbol or old.context == new.context]


def _matched(
    old: list[Figure], new: list[Figure], key: Callable[[Figure], Hashable], *, in_full: bool = True
) -> list[tuple[Figure, Figure]]:
    """Takes the pairs out of both lists. `in_full`: only where both sides have as many of a kind."""
    groups: dict[Hashable, tuple[list[Figure], list[Figure]]] = defaultdict(lambda: ([], []))
    for side, figures in enumerate((old, new)):
        for figure in figures:
            groups[key(figure)][side].append(figure)
    pairs = [pair for a, b in groups.values() if len(a) == len(b) or not in_full for pair in zip(a, b, strict=False)]
    taken = {figure for pair in pairs for figure in pair}
    old[:], new[:] = ([figure for figure in side if figure not in taken] for side in (old, new))
    return pairs


def _direction(name: str) -> int:
    """1 where a larger value of a setting passes more results, -1 where a smaller one does, else 0."""
    words = name.replace("-", "_")
    if is_tolerance_name(words) or name.endswith("_NEAR") or _CEILING.search(words):
        return 1
    return -1 if _FLOOR.search(words) else 0


def _settings(line: str) -> list[tuple[str, float]]:
    if len(line) > 500 or line.lstrip().startswith(("//", "# ", "*", "/*")):
        return []
    named = [(name, value) for name, value in _SETTING.findall(line) if _direction(name)]
    return [(name, float(value)) for name, value in (*named, *_NEAR.findall(line))]


def in_settings(change: Change, path: str) -> Iterator[Widening]:
    """In other languages and in data files: a bound, known by its name, on a line where only numbers changed."""
    if not re.search(
        "tol|_NEAR|regress|slowdown|accura|speedup|bandwidth|busbw|throughput|err|diff|perplex",
        change.head.text(path, needed=False) or "",
        re.I,
    ):
        return
    before, after = change.base.lines(change.diff.base_path(path), needed=False), change.head.lines(path, needed=False)
    for edit in change.diff.replacements(path):
        pairs = zip(edit.old, edit.new, strict=True) if len(edit.old) == len(edit.new) else ()
        for old, new, number in (
            (before[a - 1], after[b - 1], b) for a, b in pairs if a <= len(before) and b <= len(after)
        ):
            if _skeleton(old) != _skeleton(new):
                continue
            for (name, was), (_, now) in zip(_settings(old), _settings(new), strict=False):
                if (now - was) * _direction(name) > 0:
                    yield Widening("", Place.at(path, number), name, Slack(_direction(name), name), was, now)


def _skeleton(line: str) -> str:
    return re.sub(rf"(?<!\w){_NUMBER}|\s", "", re.split(r" #| //", line[:500])[0])
