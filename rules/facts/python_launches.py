"""How a launch is written in Python: where its result stops being handed on, and what stands around it.

A play decides whether a failure is lost. This says where to point, and whether the launch is meant to be judged.
"""

import ast
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from rules.core.finding import Edit
from rules.core.place import Place
from rules.core.regex import regex
from rules.model.python.launching import LAUNCHER
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import argument, dotted, last_name, replaced

Calls = Sequence[tuple[Place, str]]
"""The calls that lead to a launch, each with the function that holds it, outermost first."""

_RAISING = ("subprocess.check_call", "subprocess.check_output")
_TIDIES = regex(r"clean|tear_?down|kill|stop|warm|probe|collect|list_", re.I)
_INSPECTS = regex(r"^assert|read|load|exists|is_?file|glob|listdir|getsize|parse|check|verif|compare|validat", re.I)
_SHARES = regex(r"Queue\(|Manager\(|Pipe\(|Value\(|share_memory|\.get\(|\.recv\(")
_EXPECTS_ERROR = regex(r"error|invalid|must|cannot|exception|usage", re.I)


class Written(Struct, frozen=True, kw_only=True):
    launcher: str
    """Such as `subprocess.run`."""
    place: Place
    """The innermost call whose function does not hand the result on."""
    symbol: str
    route: tuple[Place, ...]
    """All the calls, outermost first."""
    name: str = ""
    """The variable that takes the result there."""
    uses: tuple[Place, ...] = ()
    """The later lines that use it."""
    is_chore: bool = False
    """It cleans up or warms up, or is a server that is never waited for."""
    is_judged_otherwise: bool = False
    """What it leaves behind is inspected, or it is expected to fail."""
    is_last: bool = False
    """The outermost function does nothing after it."""
    worker_checks: bool = False
    """For a `multiprocessing.Process`: its target asserts, and has no other way to tell of a failure."""
    fix: tuple[Edit, ...] = ()


class _Site(Struct, frozen=True):
    source: Source
    call: ast.Call

    @property
    def scope(self) -> ast.AST:
        return self.source.function_of(self.call) or self.source.tree

    def later(self, *kinds: type[ast.Call] | type[ast.Assert]) -> list[ast.Call | ast.Assert]:
        source, end = self.source, self.call.end_lineno or 0
        own = source.function_of(self.call)
        found: list[ast.Call | ast.Assert] = source.within(self.scope, *kinds)
        return [node for node in found if node.lineno > end and source.function_of(node) is own]


def as_written(project: Project, calls: Calls) -> Written:
    route = tuple(place for place, _ in calls)
    sites = [site for place in route if (site := _site(project, place))]
    if len(sites) < len(route) or not sites:
        return Written(launcher="subprocess", place=route[-1], symbol=calls[-1][1], route=route)
    launch = sites[-1]
    launcher = _launcher(launch)
    raises = launcher in _RAISING or _is_true(argument(launch.call, None, "check"))
    drop = next((site for site in sites[:0:-1] if not (_hands_on(site) or (raises and not _is_tried(site)))), sites[0])
    names = _tainted(drop)
    statement = drop.source.statement_of(drop.call)
    uses = [node for node in drop.source.within(drop.scope, ast.Name) if node.id in names]
    return Written(
        launcher=launcher,
        place=drop.source.place(drop.call),
        symbol=drop.source.symbol(drop.call),
        route=route,
        name=last_name(statement.targets[0]) if isinstance(statement, ast.Assign) else "",
        uses=tuple(dict.fromkeys(drop.source.place(use) for use in uses if use.lineno > (statement.end_lineno or 0))),
        is_chore=any(map(_tidies, sites)) or (launcher == "subprocess.Popen" and _is_server(drop)),
        is_judged_otherwise=any(map(_is_judged_otherwise, sites)),
        is_last=all(last_name(call) in ("print", "wait", "communicate") for call in sites[0].later(ast.Call)),
        worker_checks=launcher.endswith(".Process") and _worker_checks(launch),
        fix=_fix(launch, launcher) if drop is launch and not raises else (),
    )


def _site(project: Project, place: Place) -> _Site | None:
    source = project.parsed(place.path, Source, needed=False) if place.path.endswith(".py") else None
    calls = [call for call in source.nodes(ast.Call) if source.place(call) == place] if source else []
    if source is None or not calls:
        return None
    launching = [call for call in calls if LAUNCHER.fullmatch(dotted(source, call))]
    return _Site(source, (launching or calls)[0])


def _launcher(site: _Site) -> str:
    name = dotted(site.source, site.call)
    if name.endswith(".Process"):
        return "multiprocessing.Process"
    return name if LAUNCHER.fullmatch(name) or not name.endswith(".run") else "unittest.TextTestRunner.run"


def _is_true(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and bool(node.value)


def _is_tried(site: _Site) -> bool:
    attempts = (outer for outer in site.source.ancestors(site.call) if isinstance(outer, ast.Try))
    return any(attempt.handlers and _holds(site, attempt.body) for attempt in attempts)


def _holds(site: _Site, block: list[ast.stmt]) -> bool:
    return any(site.source.contains(statement, site.call) for statement in block)


def _tainted(site: _Site) -> set[str]:
    """The function's variables that the call's result flows into."""
    source, names = site.source, set[str]()
    kinds = ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For, ast.withitem, ast.Expr
    for node in source.within(site.scope, *kinds):
        given = (
            node.iter if isinstance(node, ast.For) else node.context_expr if isinstance(node, ast.withitem) else node
        )
        if _depends(site, given, names):
            is_method = isinstance(node, ast.Expr) and last_name(node.value) in ("append", "extend", "add", "update")
            written = source.within(node.target if isinstance(node, ast.For) else node, ast.Name)
            names |= {
                name.id
                for name in (written[:1] if is_method else written)
                if is_method or isinstance(name.ctx, ast.Store)
            }
    return names


def _depends(site: _Site, node: ast.AST, names: set[str]) -> bool:
    source = site.source
    return source.contains(node, site.call) or any(name.id in names for name in source.within(node, ast.Name))


def _hands_on(site: _Site) -> bool:
    source, names = site.source, _tainted(site)
    for ending in source.within(site.scope, ast.Return) if site.scope is not source.tree else ():
        tests = [outer.test for outer in source.ancestors(ending) if isinstance(outer, ast.If)]
        if ending.value and any(_depends(site, node, names) for node in (ending, *tests)):
            return True
    return False


def _tidies(site: _Site) -> bool:
    source = site.source
    name = source.symbol(site.call).rpartition(".")[2]
    if _TIDIES.search(name):
        return not name.startswith("test")
    attempts = (outer for outer in source.ancestors(site.call) if isinstance(outer, ast.Try))
    in_handler = source.enclosing(site.call, ast.ExceptHandler) is not None
    return in_handler or any(_holds(site, attempt.finalbody) for attempt in attempts)


def _is_server(site: _Site) -> bool:
    source = site.source
    calls = [call for call in source.within(site.scope, ast.Call) if not source.enclosing(call, ast.ExceptHandler)]
    names = set(map(last_name, calls))
    return names.isdisjoint(("wait", "communicate")) or not names.isdisjoint(
        ("terminate", "kill", "killpg", "send_signal")
    )


def _is_judged_otherwise(site: _Site) -> bool:
    names = _tainted(site)

    def judges(check: ast.Assert | ast.Call) -> bool:
        if not _depends(site, check, names):
            return isinstance(check, ast.Assert) or bool(_INSPECTS.search(last_name(check)))
        if isinstance(check, ast.Assert):
            return any(map(_EXPECTS_ERROR.search, _texts(site.source, check.test)))
        return last_name(check).startswith("write") and _is_in_fixture(site)  # it keeps the output for its tests

    return any(map(judges, site.later(ast.Assert, ast.Call)))


def _is_in_fixture(site: _Site) -> bool:
    return any(last_name(decorator) == "fixture" for decorator in getattr(site.scope, "decorator_list", ()))


def _texts(source: Source, node: ast.AST) -> Iterator[str]:
    return (found.value for found in source.within(node, ast.Constant) if isinstance(found.value, str))


def _worker_checks(site: _Site) -> bool:
    source, name = site.source, last_name(argument(site.call, 1, "target"))
    function = source.function_of(site.call)
    around = source.segment(function) if function else source.text
    if _SHARES.search(around) or ".join(" not in around:
        return False
    for worker in (each for each in source.functions if each.name == name):
        calls = (call for call in source.within(worker, ast.Call) if last_name(call).startswith("assert"))
        for check in (*source.within(worker, ast.Assert), *calls):
            if not any(isinstance(outer, ast.Try) and outer.handlers for outer in source.ancestors(check)):
                return True
    return False


def _fix(site: _Site, launcher: str) -> tuple[Edit, ...]:
    source, call = site.source, site.call
    statement = source.parent(call)
    if not isinstance(statement, ast.Expr):
        return ()
    if launcher == "subprocess.run" and call.args and all(keyword.arg for keyword in call.keywords):
        return (_with_check(source, call),)
    holder = source.parent(statement)
    is_last = isinstance(holder, ast.If | ast.Module) and holder.body[-1] is statement
    if launcher == "pytest.main" and is_last and not source.enclosing(call, ast.For) and site.scope is source.tree:
        has_sys = any(alias.name == "sys" and not alias.asname for alias in source.nodes(ast.alias))
        return (
            replaced(source, statement, f"{'sys.exit' if has_sys else 'raise SystemExit'}({source.segment(call)})"),
        )
    return ()


def _with_check(source: Source, call: ast.Call) -> Edit:
    if given := argument(call, None, "check"):
        return replaced(source, given, "True")
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    last = max(arguments, key=lambda node: (node.end_lineno or 0, node.end_col_offset or 0))
    indent = source.lines[last.lineno - 1][: last.col_offset]
    separator = f",\n{indent}" if len(arguments) > 1 and not indent.strip() else ", "
    return replaced(source, last, f"{source.segment(last)}{separator}check=True")


def speaks_up(project: Project, condition: Place) -> bool:
    """Whether the `if` whose test is written here calls something, such as a logger, and does not only assign."""
    source = project.parsed(condition.path, Source, needed=False) if condition.path.endswith(".py") else None
    branches = (branch for branch in source.nodes(ast.If) if branch.test.lineno == condition.line) if source else ()
    return any(isinstance(statement, ast.Expr) for branch in branches for statement in (*branch.body, *branch.orelse))
