"""Assertions that stand in comments, where nothing else judges what they were about."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.regex import Sign, regex
from rules.facts.comparisons import is_about_values
from rules.facts.mismatches import Mismatches, Run
from rules.facts.remarks import comments_at
from rules.facts.vacuities import Doubt, Flaw, Vacuity, is_test
from rules.model.python.values import Unknown
from rules.repo.project import Project
from rules.syntax.python.source import Function, Source
from rules.syntax.python.spelling import last_name

_ASSERTS = regex(r"assert[ (]|[\w.]*(assert_|assert[A-Z])\w*\(")
_MAY_HAVE_ONE = Sign(r"# *[\w.]*assert")
_CODE = regex(r"#* *(assert\b|[\w.]+(\(| = ))")
_TURNS_OFF = regex(
    r"(?i)\b(skip|disabl|comment(ed|ing)? out|turn(ed)? off|fails|failing|flak|broken"
    r"|(not|n't|cannot) (be )?(check|compar|assert|match|hold)|no longer|once|until)"
)
_REFERENCE = regex(r"(^|_)(ref|golden|expected)(_|$)")
_METADATA = ("shape", "dtype", "device", "ndim", "dim", "size", "numel", "isinstance", "type")
_CHECKERS = ("test", "check", "assert", "verify", "compare")
_REASON_WORDS = 8
_MAX_LINES = 12
_MAX_COMMENTS = 200


def _commented_lines(source: Source) -> list[int]:
    comments = source.comments.values() if _MAY_HAVE_ONE.is_in(source.text) else ()
    return [one.line for one in comments if not one.trailing and _ASSERTS.match(one.text.lstrip("# "))][:_MAX_COMMENTS]


def with_commented_checks(source: Source) -> set[Function | None]:
    return {_function_at(source, line) for line in _commented_lines(source)}


def commented_out(project: Project, source: Source, played: Mismatches) -> Iterator[Vacuity | Doubt]:
    for line in _commented_lines(source):
        function, parsed = _function_at(source, line), _statement_at(source, line)
        if not function or not parsed or not played.covers(source.symbol(function)):
            continue
        if _has_its_reason(project, source, line):
            continue
        in_test = is_test(source, function)
        computes = any(end.value for end in source.within(function, ast.Return)) or "/test_" not in f"/{source.path}"
        if computes and not in_test and not function.name.lstrip("_").startswith(_CHECKERS):
            continue  # the assertion was a precondition
        inside = set(ast.walk(function))
        runs = [run for run in played.runs if run.may_pass and any(use.node in inside for use in run.working.uses)]
        standing = (check for run in runs for check in played.standing(run) if not inside.isdisjoint(check.nodes))
        has_others = any(map(is_about_values, standing))
        results = _results_in(source, parsed[0], function, line)
        unchecked = [name.id for name in results if not _is_checked(source, played, runs, function, name)]
        later = {name.id for name in source.within(function, ast.Name) if name.lineno > line}
        is_only_check = in_test and not has_others and not results and _compares(parsed[0])
        is_lost = not all(map(_REFERENCE.search, unchecked)) and (
            len(unchecked) == len(results) or later.isdisjoint(unchecked)
        )
        place, symbol = Place(source.path, line, parsed[1]), source.symbol(function)
        if not runs and results:
            yield Doubt(place, symbol, Gap(place, "no run of the model passes this commented-out assertion"))
        elif runs and (is_only_check or is_lost):
            found = Vacuity(flaw=Flaw.COMMENTED_OUT, place=place, symbol=symbol, quotes=tuple(unchecked))
            yield replace(found, has_other_checks=has_others)


def _is_checked(source: Source, played: Mismatches, runs: list[Run], function: Function, target: ast.Name) -> bool:
    """What the play has worked out has no identity to follow, and counts as checked if anything reads it."""
    bound = [(run, use.value.data) for run in runs for use in run.working.uses if use.node is target]
    if bound and all(type(data) is Unknown for _, data in bound):
        return any(id(data) in played.judged(run) for run, data in bound)
    return any(name.id == target.id and name.lineno > target.lineno for name in source.within(function, ast.Name))


def _results_in(source: Source, statement: ast.stmt, function: Function, line: int) -> list[ast.Name]:
    """Where the function binds the results that the assertion was about."""
    test: ast.AST = statement.test if isinstance(statement, ast.Assert) else statement
    if isinstance(test, ast.Constant):  # `assert False`, under the real condition
        around = [one for one in source.within(function, ast.If) if one.lineno < line <= (one.end_lineno or 0)]
        test = around[-1].test if around else test
    elif isinstance(test, ast.Name) or _is_about_metadata(test):
        return []
    aside = {
        node.value
        for node in ast.walk(test)
        if isinstance(node, ast.keyword) or (isinstance(node, ast.Attribute) and node.attr in _METADATA)
    }
    names = [node.id for node in ast.walk(test) if isinstance(node, ast.Name) and node not in aside]
    earlier = (one for one in source.within(function, ast.Assign) if one.lineno < line and _is_computed(one.value))
    targets = {
        name.id: name
        for one in earlier
        for target in one.targets
        for name in getattr(target, "elts", [target])
        if isinstance(name, ast.Name)
    }
    return [targets[name] for name in dict.fromkeys(names) if name in targets]


def _is_about_metadata(test: ast.AST) -> bool:
    if isinstance(test, ast.Compare):
        return isinstance(test.ops[0], ast.Is | ast.IsNot) or last_name(test.left) in _METADATA
    return last_name(test) in _METADATA


def _is_computed(value: ast.expr) -> bool:
    if isinstance(value, ast.Tuple | ast.Compare):
        return all(map(_is_computed, value.elts if isinstance(value, ast.Tuple) else [value.left]))
    return isinstance(value, ast.Call) or (isinstance(value, ast.Attribute) and value.attr == "grad")


def _compares(statement: ast.stmt) -> bool:
    """As against a precondition, such as `assert has_gpu()` or `assert world_size == 2`."""
    return bool(re.search(r"(?i)(close|equal)\w*\(|\.shape ==", ast.unparse(statement)))


def _statement_at(source: Source, line: int) -> tuple[ast.stmt, int] | None:
    """The assertion that the comments from this line on hold, and its last line."""
    text = ""
    for last in range(line, line + _MAX_LINES):
        if (comment := source.comments.get(last)) is None:
            return None
        text += f"{comment.text.lstrip('# ')[:300]}\n"
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(text).body[0], last
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return None


def _function_at(source: Source, line: int) -> Function | None:
    """Comments after a function's last statement are its own while they are indented."""
    lines = source.lines
    indent = len(lines[line - 1]) - len(lines[line - 1].lstrip())
    for function in reversed(source.functions):
        if function.lineno < line and (function.col_offset < indent or line < (function.end_lineno or 0)):
            between = lines[function.end_lineno : line]
            if all(not text.strip() or (text[0] in " \t" and text.lstrip()[0] == "#") for text in between):
                return function
    return None


def _has_its_reason(project: Project, source: Source, line: int) -> bool:
    """The comments above it say that the check is off, and why."""
    above = comments_at(project, Place.at(source.path, line))[-_MAX_LINES:-1]
    said = " ".join(re.sub(r"\b[A-Z]{4,5}\(\S*\)|#", "", one.text) for one in above if not _CODE.match(one.text))
    return bool(_TURNS_OFF.search(said)) and len(said.split()) >= _REASON_WORDS


def switched_off(project: Project, source: Source, before: str) -> Iterator[Vacuity]:
    """Assertions that were live in the file's earlier text, and that no other has replaced."""
    then, now = (Counter(filter(_ASSERTS.match, map(str.strip, text.split("\n")))) for text in (before, source.text))
    for line in _commented_lines(source) if then.total() > now.total() else ():
        function, text = _function_at(source, line), source.comments[line].text.lstrip("# ").strip()
        if (
            then[text] > now[text]
            and function
            and is_test(source, function)
            and not _has_its_reason(project, source, line)
        ):
            yield Vacuity(flaw=Flaw.SWITCHED_OFF, place=Place.at(source.path, line), symbol=source.symbol(function))
