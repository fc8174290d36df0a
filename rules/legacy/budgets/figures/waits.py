"""Times that no single line sets: a polling loop's wait, a file's worst case, the limit that a message reports."""

import ast
import re
from collections.abc import Iterator, Sequence

from rules.core.place import Place
from rules.core.prose import duration
from rules.core.regex import regex
from rules.core.values import Value, merged
from rules.legacy.budgets.figures.claims import DURATION, Remark, unit_seconds
from rules.legacy.budgets.figures.remarks import may_state_time, python_remarks, text_remarks
from rules.legacy.budgets.figures.timed_lines import DEFAULTS, TimedLine, amount_of, python_times
from rules.legacy.launch.selected import tests_of_file
from rules.legacy.launch.survey import survey
from rules.legacy.python.module import Module, last_name, load
from rules.legacy.python.values import evaluate, number
from rules.model.shell.files import is_shell_script
from rules.model.world.budget import worst_case
from rules.repo.project import Project

_SAYS_WAIT = regex(r"\b(wait|up to|at most|give|timeout|time out|poll|retry|max)", re.IGNORECASE)
_REPORTS_LIMIT = regex(
    rf"\b(?:timed? ?out after|(?:hung|stuck) (?:for|after)|killed after|within"
    rf"|exceeded(?: its| the)?|gave up after|(?:ready|up|finish\w*) after) ({DURATION.pattern})",
    re.I,
)
_ANNOUNCES_LIMIT = regex(rf"\bwith an? ({DURATION.pattern}) (?:limit|timeout|cap)\b", re.IGNORECASE)
_OPERAND = r"[\"']?\$?\{?(\w+)\}?[\"']?"
_LOOP_BOUNDS = (
    rf"for \w+ in \$\(seq (?:1 )?{_OPERAND}\)",
    r"for \w+ in \{1\.\.(\d+)\}",
    rf"for \(\( ?\w+ ?= ?(?:0 ?; ?\w+ ?<|1 ?; ?\w+ ?<=) ?{_OPERAND} ?;",
)
_MAX_LOOP_LINES = 40


def wait_loops(project: Project, path: str) -> list[TimedLine]:
    text = project.text(path) or ""
    if "sleep" not in text or not may_state_time(project, path):
        return []
    if not path.endswith(".py"):
        return list(_shell_loops(project.lines(path), path))
    module = load(project, path)
    return list(_python_loops(module)) if module else []


def worst_case_of(project: Project, path: str) -> list[TimedLine]:
    """The sum of a script's or a test file's caps, where it has several."""
    if "timeout" not in (project.text(path) or ""):
        return []
    facts = survey(project, path) if is_shell_script(project, path) else None
    tree = tests_of_file(project, path) if path.endswith(".py") else facts and facts.node
    budget = worst_case(tree) if tree else None
    if not budget or budget.unknown or sum(term.count for term in budget.terms) < 2:
        return []
    total = Value(budget.seconds, merged(*((*term.cap.origins, *term.reasons) for term in budget.terms)))
    return [TimedLine(budget.terms[0].node.place, "worst case", "", total, 1.0, (), "the caps add up to")]


def _wait(place: Place, symbol: str, tries: Value[float], pause: Value[float], remarks: list[Remark]) -> TimedLine:
    total = Value(tries.data * pause.data, merged(tries.origins, pause.origins))
    what = f"the loop makes {tries.data:g} tries of {duration(pause.data)}, which is"
    return TimedLine(place, "wait loop", symbol, total, 1.0, tuple(remarks), what)


def _about_the_whole(remarks: tuple[Remark, ...]) -> list[Remark]:
    return [
        each for each in remarks if _SAYS_WAIT.search(each.text) and not re.search(r"between|each|per\b", each.text)
    ]


def _start(lines: list[str], line: int) -> int:
    """A loop's first line, counting those above it that reset its counters and flags."""
    while line > 1 and re.fullmatch(r"\s*(local )?\w+ ?= ?(0|[Ff]alse|None|\"\")\s*", lines[line - 2]):
        line -= 1
    return line


def _limit_remarks(place: Place, text: str) -> list[Remark]:
    matches = (*_REPORTS_LIMIT.finditer(text), *_ANNOUNCES_LIMIT.finditer(text))
    return [Remark(place, f"timeout {match[1]}", trailing=True) for match in matches]


def _python_loops(module: Module) -> Iterator[TimedLine]:
    source = module.source
    for loop in source.nodes(ast.For):
        sleeps = [call for call in source.within(loop, ast.Call) if last_name(call) == "sleep" and call.args]
        if len(sleeps) != 1 or source.enclosing(sleeps[0], ast.For, ast.While) is not loop:
            continue
        rounds, pause = evaluate(module, loop.iter, DEFAULTS), number(module, sleeps[0].args[0], DEFAULTS)
        if rounds and isinstance(rounds.data, range) and pause and source.within(loop, ast.Break, ast.Return):
            remarks = _about_the_whole(python_remarks(module, _start(source.lines, loop.lineno), loop.lineno))
            tries = Value(float((rounds.data.stop - rounds.data.start) // rounds.data.step), rounds.origins)
            yield _wait(source.place(loop), source.symbol(loop), tries, pause, remarks)


def _shell_loops(lines: list[str], path: str) -> Iterator[TimedLine]:
    count = 0
    for line, text in enumerate(lines, 1):
        if not (start := re.match(r"(\s*)(for|while|until)\b", text)):
            continue
        ends = (
            n for n in range(line, min(line + _MAX_LOOP_LINES, len(lines))) if lines[n].startswith(f"{start[1]}done")
        )
        body = "\n".join(lines[line - 1 : next(ends, line)])
        sleeps = re.findall(rf"(?m)^[^#\n]*\bsleep {_OPERAND}(\.\d+)?", body)
        remarks = _about_the_whole(text_remarks(lines, path, _start(lines, line)))
        if len(sleeps) != 1 or not remarks or len(re.findall(r"(?m)^\s*(for|while|until)\b", body)) > 1:
            continue
        pause = _shell_number("".join(sleeps[0]), lines, Place.at(path, line))
        tries = _shell_number(_bound(body, sleeps[0][0]), lines, Place.at(path, line))
        if pause and tries:
            count += 1
            yield _wait(Place.at(path, line), f"#{count}" if count > 1 else "", tries, pause, remarks)


def _bound(loop: str, pause: str) -> str:
    """The word that says how often the loop goes round: in its header, or the limit of a counter that moves by one."""
    if header := next(filter(None, (re.match(rf"\s*{pattern}", loop) for pattern in _LOOP_BOUNDS)), None):
        return header[1]
    for step in re.finditer(r"\(\( ?\$?(\w+) ?(?:([+-]) ?1|([+-])[+-]) ?\)\)", loop):
        counter, rises = step[1], "+" in (step[2], step[3])
        test = re.search(rf"\b{counter}\}}?\"? ?(?:-[gl][et]|-eq|[<>]=?) ?{_OPERAND}", loop)
        if test and test[1] != pause:
            return test[1] if rises else counter if test[1] == "0" else ""
    return ""


def _shell_number(word: str, lines: list[str], at: Place) -> Value[float] | None:
    """A literal, or a variable that the file gives one literal."""
    if literal := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smh]?)", word):
        return Value(float(literal[1]) * unit_seconds(literal[2] or "s"), (at,))
    pattern = re.compile(rf"\s*(?:\w+ )?{re.escape(word)}=\"?(?:\$\{{\w+:-)?(\d{{1,9}})\}}?\"?(?:\s|$)")
    found = [(n, match) for n, text in enumerate(lines, 1) if word and (match := pattern.match(text))]
    return Value(float(found[0][1][1]), (Place.at(at.path, found[0][0]),)) if len(found) == 1 else None


def messages_in(project: Project, path: str) -> list[TimedLine]:
    """Limits whose expiry is reported with a figure that was typed in."""
    text = project.text(path) or ""
    if "imeout" not in text or not may_state_time(project, path) or not _limit_remarks(Place.at(path, 1), text):
        return []
    if not path.endswith(".py"):
        return list(_shell_messages(project.lines(path), path))
    module = load(project, path)
    return list(_python_messages(module)) if module else []


def _python_messages(module: Module) -> Iterator[TimedLine]:
    source = module.source
    for block, waits, reports in _expiries(module):
        times = [each for part in waits for each in python_times(module, part) if each[0] == "timeout"]
        texts = [each for part in reports for each in source.within(part, ast.Constant) if isinstance(each.value, str)]
        remarks = tuple(remark for each in texts for remark in _limit_remarks(source.place(each), str(each.value)))
        if len(times) == 1 and remarks:
            amount, unit = amount_of(module, times[0][1], 1.0)
            place = source.place(times[0][1])
            yield TimedLine(place, "timeout message", source.symbol(block), amount, unit, remarks, "the timeout is")


def _expiries(module: Module) -> Iterator[tuple[ast.AST, Sequence[ast.AST], Sequence[ast.AST]]]:
    """Code that waits, with the code that reports that the wait ran out."""
    source = module.source
    for block in source.nodes(ast.Try):
        yield block, block.body, [each for each in block.handlers if each.type and "Timeout" in ast.unparse(each.type)]
    for test, check in _tests(module):
        siblings = getattr(source.parent(check), "body", [])
        if any(last_name(call) == "is_alive" for call in source.within(test, ast.Call)) and check in siblings[1:]:
            yield check, [siblings[siblings.index(check) - 1]], [check]


def _tests(module: Module) -> Iterator[tuple[ast.expr, ast.stmt]]:
    yield from ((each.test, each) for each in module.source.nodes(ast.Assert))
    yield from ((each.test, each) for each in module.source.nodes(ast.If))


def _shell_messages(lines: list[str], path: str) -> Iterator[TimedLine]:
    limits = [
        (n, match) for n, text in enumerate(lines, 1) if (match := re.search(rf"^[^#\"']*\btimeout {_OPERAND}", text))
    ]
    for number_in_file, (line, match) in enumerate(limits):
        stop = min(line + 6, limits[number_in_file + 1][0] if number_in_file + 1 < len(limits) else len(lines) + 1)
        messages = [(n, lines[n - 1].partition("echo")[2]) for n in range(line, min(stop, len(lines) + 1))]
        if line > 1 and _ANNOUNCES_LIMIT.search(lines[line - 2]):
            messages.append((line - 1, lines[line - 2].partition("echo")[2]))
        remarks = [remark for n, said in messages for remark in _limit_remarks(Place.at(path, n), said)]
        if remarks:
            amount = _shell_number(match[1], lines, Place.at(path, line))
            symbol = f"#{number_in_file}" if number_in_file else ""
            yield TimedLine(
                Place.at(path, line), "timeout message", symbol, amount, 1.0, tuple(remarks), "the timeout is"
            )
