"""The Python half of `lost-exit-status`: a launch whose status nothing reads, and a harness that exits 0 on failure."""

import ast
import re
from collections.abc import Iterator

from msgspec.structs import replace

from rules.core import roles
from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code
from rules.facts.lanes import lanes_in
from rules.facts.view import View
from rules.legacy.launch.trees import root_of
from rules.legacy.programs.pytest_run import file_launches
from rules.legacy.programs.python_script import is_runner, script_of, script_words
from rules.legacy.python.flow import end_of
from rules.legacy.python.launch_calls import Site, launch_calls, may_launch, tests_using
from rules.legacy.python.launch_checks import expects_failure, inspects_afterwards, swallowing_handler
from rules.legacy.python.launch_nodes import Launch
from rules.legacy.python.launches import Tracer
from rules.legacy.python.module import Module, argument, last_name, load
from rules.legacy.python.rewrite import replace as replace_node
from rules.legacy.verdicts.green_exits import green_exits
from rules.model.world.context import Context
from rules.model.world.kinds import is_test, is_workload
from rules.model.world.tree import Kind, Node
from rules.syntax.python.source import Source

_IN_PROCESS = ("pytest.main", "unittest.main", "unittest.TextTestRunner.run")


def python_statuses(view: View) -> Iterator[Defect | Undecided]:
    project = view.project
    in_focus = list(view.harness_files(".py"))
    for path in in_focus:
        yield from green_exits(project, path)
    for path in dict.fromkeys([*in_focus, *tests_using(view)]):
        if may_launch(project, path):
            yield from _judge(file_launches(project, path).launches, in_test=True)
    for path, node, context in _scripts(view, in_focus):
        if module := load(project, path):
            tracer = Tracer(context)
            tracer.script(module, script_words(node.argv)[1] if node else None)
            for found in _judge(tracer.launches, in_test=False):
                started = (node.place, *node.reasons, *node.argv[-1].origins) if node else ()
                if isinstance(found, Defect):
                    severity = found.severity if node else Severity.MEDIUM
                    yield replace(found, blame=(*found.blame, *started), severity=severity)
                else:
                    yield found


def _scripts(view: View, in_focus: list[str]) -> Iterator[tuple[str, Node | None, Context]]:
    """The Python files that a lane runs as scripts, and the runners whose names say that something does."""
    project, seen = view.project, set()
    focus = view.focus and frozenset(p for p in view.files if not p.endswith(".py") or may_launch(project, p))
    for lane in lanes_in(replace(view, focus=focus)):
        for node, above in root_of(lane).walk():
            if (
                node.name != "python"
                or node.kind is not Kind.COMMAND
                or any(n.loss or n.output_read for n in (*above, node))
            ):
                continue
            context = Context(project, node.cwd).within(env=node.env)
            path = script_of(node.argv, context)
            if path and path not in seen and not roles.is_vendored(path) and may_launch(project, path):
                seen.add(path)
                yield path, node, context
    for path in view.files:
        if path not in seen and is_runner(path) and project.is_harness(path) and launch_calls(project, path):
            yield path, None, Context(project)


def _judge(launches: list[Launch], in_test: bool) -> Iterator[Defect | Undecided]:
    for launch in launches:
        site = _dropping_site(launch)
        path, symbol = site.module.path, site.module.source.symbol(site.node)
        if launch.raises is None or launch.uses.escapes:
            yield Undecided(path=path, symbol=symbol, subject=launch.launcher, reason="its status cannot be followed")
        elif (loss := _loss(launch, in_test)) and _tests_something(launch, in_test):
            yield _defect(launch, site, loss)


def _dropping_site(launch: Launch) -> Site:
    """The innermost call whose function does not hand a result on to its caller."""
    for site in reversed(launch.chain[1:]):
        function = site.module.source.function_of(site.node) or site.node
        if not any(ending.value for ending in site.module.source.within(function, ast.Return)):
            return site
    return launch.chain[0]


def _loss(launch: Launch, in_test: bool) -> str | None:
    """How the status is lost, as a clause."""
    uses, call = launch.uses, launch.chain[-1]
    if launch.launcher == "unittest.TestLoader.discover" or (uses.stopped and not uses.waits):
        return None
    if (launch.raises or uses.status) and not uses.output and _is_piped_on(launch):
        return "its output is piped on without `pipefail`"
    if launch.raises:
        handler = swallowing_handler(launch)
        return f"the handler at {code(handler)} only prints its failure" if handler else None
    if (
        launch.launcher == "os.system"
        and uses.status
        and all(_exits_with_it(use.module, use.node) for use in uses.status)
    ):
        return "`os.system` gives the status times 256, which wraps to 0 as an exit code"
    if uses.status:
        return "each round of the loop overwrites the status of the one before" if _is_overwritten(launch) else None
    if launch.launcher == "multiprocessing.Process":
        return "nothing reads its `exitcode`" if uses.waits and not _hears_from_workers(call) else None
    if launch.launcher == "subprocess.Popen" and (uses.stopped or not uses.waits):
        return None  # a server, most likely
    if uses.output:
        is_serious = any(node.multi_rank for node, _ in launch.node.walk()) and not any(
            map(expects_failure, uses.output)
        )
        return "only its output is checked, not its status" if is_serious else None
    return None if in_test and inspects_afterwards(launch, asserts=True) else "nothing checks its status"


def _is_piped_on(launch: Launch) -> bool:
    """In the command line of a `shell=True` launch, with no later look at the log."""
    own = [node for node, _ in launch.node.walk() if node.loss and node.loss.place.path == launch.node.place.path]
    piped = (node for node in own if node.loss and node.loss.cause == "pipe" and not node.loss.output_checked)
    return any(is_workload(below) for node in piped for below, _ in node.walk()) and not inspects_afterwards(launch)


def _exits_with_it(module: Module, node: ast.AST) -> bool:
    given = argument(node, 0) if isinstance(node, ast.Call) and last_name(node) == "exit" else None
    values = [binding.value for binding in module.scopes.reaching(given)] if isinstance(given, ast.Name) else [given]
    return bool(values) and all(value is not None and module.qualified(value) == "os.system" for value in values)


def _is_overwritten(launch: Launch) -> bool:
    site = _dropping_site(launch)
    source = site.module.source
    statement = source.statement_of(site.node)
    loop = source.parent(statement)
    match statement:
        case ast.Assign([ast.Name(name)]) if isinstance(loop, ast.For) and not source.within(loop, ast.Break):
            return not any(read.id == name and isinstance(read.ctx, ast.Load) for read in source.within(loop, ast.Name))
    return False


def _hears_from_workers(site: Site) -> bool:
    """Workers that answer through a queue or shared memory fail the parent by their silence."""
    source = site.module.source
    function = source.function_of(site.node)
    text = source.segment(function) if function else source.text
    return bool(re.search(r"Queue\(|Manager\(|Pipe\(|Value\(|share_memory|\.get\(|\.recv\(|exitcode", text))


def _tests_something(launch: Launch, in_test: bool) -> bool:
    """Clean-up and diagnostics may fail unnoticed."""
    site = launch.chain[-1]
    if any(_is_tidying(each) for each in launch.chain):
        return False
    if launch.launcher in _IN_PROCESS:
        return not any(word.data in ("--collect-only", "--co") for word in launch.node.argv)
    if launch.launcher == "multiprocessing.Process":
        target = argument(site.node, None, "target") if isinstance(site.node, ast.Call) else None
        worker = target and site.module.resolve(target)
        return bool(worker and worker.function and _asserts(worker.module, worker.function))
    nodes = [node for node, above in launch.node.walk() if not any(outer.kind is Kind.SCRIPT for outer in above)]
    if not in_test:
        return any(map(is_test, nodes))
    return any(map(is_workload, nodes)) or (_is_whole_test(launch) and any(map(_is_own_program, nodes)))


def _is_tidying(site: Site) -> bool:
    source = site.module.source
    if re.search(
        r"clean|tear_?down|kill|stop|warm|probe|collect|list_", source.symbol(site.node).rpartition(".")[2], re.I
    ):
        return not source.symbol(site.node).rpartition(".")[2].startswith("test")
    return source.enclosing(site.node, ast.ExceptHandler) is not None or any(
        isinstance(outer, ast.Try) and any(source.contains(last, site.node) for last in outer.finalbody)
        for outer in source.ancestors(site.node)
    )


def _is_whole_test(launch: Launch) -> bool:
    """The launch is the last thing that a test does."""
    site = launch.chain[0]
    function = site.module.source.function_of(site.node)
    return function is not None and not any(
        found.lineno > site.node.lineno
        and not site.module.source.contains(site.node, found)
        and last_name(found) not in ("print", "wait", "communicate")
        for found in site.module.source.within(function, ast.Call)
    )


def _is_own_program(node: Node) -> bool:
    if node.name == "python":
        return script_words(node.argv)[0].endswith(".py")
    return bool(node.argv) and "/" in node.argv[0].data and not node.argv[0].data.startswith(("/bin", "/usr", "/opt"))


def _asserts(module: Module, function: ast.AST) -> bool:
    source = module.source
    checks = [
        *source.within(function, ast.Assert),
        *(c for c in source.within(function, ast.Call) if last_name(c).startswith("assert")),
    ]
    return any(not any(isinstance(outer, ast.Try) and outer.handlers for outer in source.ancestors(c)) for c in checks)


def _defect(launch: Launch, site: Site, loss: str) -> Defect:
    source = site.module.source
    call = launch.chain[-1]
    started = next((node for node, _ in launch.node.walk() if node.argv), None)
    name = code(launch.launcher if launch.launcher in _IN_PROCESS or started is None else started.name)
    if launch.uses.output:
        harm, advice = "a rank that crashes after the expected text is printed goes unnoticed", "Check the status too."
    elif "pipefail" in loss:
        harm, advice = "the last command's status counts", "Drop the pipe, or run it under `bash -o pipefail`."
    elif launch.launcher in _IN_PROCESS:
        harm, advice = "the script exits 0 when tests fail", "Exit with the result."
    else:
        harm = "a failure there cannot fail the run"
        advice = "Assert that it is 0 after `join()`." if "exitcode" in loss else "Should a non-zero status fail it?"
    fix = _fix(launch) if site is call and not launch.raises and not launch.uses.status else ()
    if fix and launch.launcher == "subprocess.run":
        advice = "Pass `check=True`."
    route: list[Place] = [each.module.source.place(each.node) for each in launch.chain]
    checks = [
        use.module.source.place(use.node, "judges the launch") for use in (*launch.uses.output, *launch.uses.status)
    ]
    return Defect(
        place=source.place(site.node),
        symbol=source.symbol(site.node),
        subject=launch.launcher,
        kind="unchecked-launch",
        message=f"{name} runs here and {loss}, so {harm}. {advice}",
        gist=f"a failure of {name} cannot fail the run",
        severity=Severity.MEDIUM if launch.uses.output or launch.uses.status else None,
        related=(*checks[:2], *([] if site is call else [route[-1].noted("the launch")])),
        blame=(*route, *checks, *filter(None, [swallowing_handler(launch)])),
        fix=fix,
    )


def _fix(launch: Launch) -> tuple[Edit, ...]:
    module, call = launch.chain[-1].module, launch.chain[-1].node
    source = module.source
    if not isinstance(call, ast.Call):
        return ()
    if launch.launcher == "subprocess.run" and all(keyword.arg for keyword in call.keywords):
        return (_with_check(source, call),) if call.args or call.keywords else ()
    statement = source.parent(call)
    holder = statement and source.parent(statement)
    is_last = (
        isinstance(holder, ast.If | ast.Module) and holder.body[-1] is statement and not source.enclosing(call, ast.For)
    )
    if (
        launch.launcher == "pytest.main"
        and isinstance(statement, ast.Expr)
        and is_last
        and not source.function_of(call)
    ):
        exit_with = "sys.exit" if module.scopes.lookup("sys", call) else "raise SystemExit"
        return (replace_node(source, statement, f"{exit_with}({source.segment(call)})"),)
    return ()


def _with_check(source: Source, call: ast.Call) -> Edit:
    if given := argument(call, None, "check"):
        return replace_node(source, given, "True")
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    last = max(arguments, key=end_of)
    indent = source.lines[last.lineno - 1][: last.col_offset]
    has_own_line = len(arguments) > 1 and not indent.strip()
    separator = f",\n{indent}" if has_own_line else ", "
    return replace_node(source, last, f"{source.segment(last)}{separator}check=True")
