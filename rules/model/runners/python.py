"""The `python` command: a script, a module, or code that is given in an argument or on standard input."""

import posixpath
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from rules.core import roles
from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.python import finder
from rules.model.python.imports import new_module
from rules.model.python.interpreter import Interpreter
from rules.model.python.launching import TOP_LEVEL, helpers_of, launching_names
from rules.model.python.library.crossing import item_of
from rules.model.python.process import STEPS_OF_PROCESS, run_main
from rules.model.python.record import Trial
from rules.model.python.values import Val
from rules.model.runners.clocking import IMPORTS_FRAMEWORK, command_handed_to, is_driver, steps_for
from rules.model.runners.launching import run_below
from rules.model.runners.pytest.libraries import LIBRARIES
from rules.model.runners.pytest.unittest_command import run_unittest
from rules.model.runners.reruns import once
from rules.model.world.context import Context
from rules.model.world.kinds import is_named_as_test
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, unknown_program
from rules.model.world.texts import PASSED, Text, joined
from rules.model.world.tree import Kind, Node
from rules.repo.project import Project
from rules.syntax.python.source import Source

_FUEL_OF_PROGRAM_UNDER_TEST = 300
_LONGEST_PROBE = 2_000
_MAX_NESTED_SCRIPTS = 3
_CONCERNS_TESTS = regex(r"(?i)test|suite|mpirun|torchrun|srun|timeout|GITHUB_(ENV|OUTPUT)")
_STEPS_OF_PROBE = 12_000
_STEPS_OF_TOOL = 60_000
_STEPS_OF_DRIVER = 400_000
_UNKNOWN_NAME = "_unknown_text_"


def run_python(node: Node, context: Context) -> Outcome:
    outcome, play = _run(node, context), context.play
    if play.launches_only and not (outcome.status.may_pass or play.strikes):
        # CI is green as a rule, so a script that fails with nothing wrong is likelier to be misread than broken.
        return replace(outcome, status=outcome.status.or_else(PASSED))
    return outcome


def words_for_program(node: Node) -> list[Text]:
    """Those after the interpreter's own options."""
    words = list(node.argv[1:])
    while words and words[0].data.startswith("-") and words[0].data not in ("-m", "-c", "-", "-V", "--version"):
        del words[: 2 if words[0].data in ("-W", "-X") else 1]
    return words


def _run(node: Node, context: Context) -> Outcome:
    words = words_for_program(node)
    first = words[0].data if words else "-"
    if first in ("-V", "--version"):
        return unknown_program(node, context)
    if first == "-m" and words[1:]:
        if words[1].data == "unittest":
            return run_unittest(node, replace(context, unheard=False), words[2:])
        return _run_module(node, context, words[1].data, words[2:])
    if first == "-c" and words[1:]:
        return run_code(node, context, words[1], [words[0], *words[2:]])
    if first in ("-", "/dev/stdin"):
        if not context.stdin:
            return not_followed(node, context, "the script is unknown")
        return run_code(node, replace(context, stdin=()), joined(context.stdin, "\n"), words or [Text("")])
    path = context.locate(first) or context.locate(f"{first}/__main__.py")
    if path is None:
        return not_followed(
            node, context, "the script is unknown" if HOLE in first else "the script is not in the repository"
        )
    return _run_file(node, context, path, words, posixpath.dirname(path), "")


def _run_module(node: Node, context: Context, name: str, words: Sequence[Text]) -> Outcome:
    if HOLE in name:
        return not_followed(node, context, "the module is unknown")
    path = module_file(context, f"{name}.__main__") or module_file(context, name)
    if path is None:
        return unknown_program(node, context)
    package = name if path.endswith("/__main__.py") else name.rpartition(".")[0]
    return _run_file(node, context, path, [Text(f"{ROOT}/{path}"), *words], context.cwd, package)


def module_file(context: Context, name: str) -> str | None:
    setting = context.env.get("PYTHONPATH")
    roots = [context.cwd, *map(context.path, setting.data.split(":") if setting else ())]
    files = (posixpath.join(root, f"{name.replace('.', '/')}.py") for root in roots if root is not None)
    found = next((path for path in files if path in context.project), None)
    return found or finder.find_module(context.project, name, f"{context.cwd or ''}/-".lstrip("/"))


def _run_file(
    node: Node, context: Context, path: str, argv: Sequence[Text], folder: str | None, package: str
) -> Outcome:
    context.note(path)
    if context.play.timed and context.play.seen[0] is node and context.play.wanted == frozenset([path]):
        return _enter(node, context, path, argv, folder, package, _STEPS_OF_TOOL)
    if context.play.timed:
        command = command_handed_to(context, path, argv)
        steps = steps_for(context, path, is_given_a_command=bool(command))
        heard = replace(context, unheard=False)
        enter = partial(_enter, node, heard, path, argv, folder, package)
        outcome = once(node, heard, steps, enter) if steps else unknown_program(node, context)
        node.opaque = node.opaque if is_driver(context.project, path) else None  # no cap hides in any other
        if command and not any(
            above and below.argv and below.argv[-1].data == command[-1].data for below, above in node.walk()
        ):
            unknown = (below for below, _ in node.walk() if below.name == HOLE and not below.children)
            run_below(next(unknown, node), command, context)
        return outcome
    if context.play.seen[0] is not node and path not in (context.play.wanted or ()) and _is_work(context, path):
        return unknown_program(node, context)
    if _is_beside_the_point(context, path):
        return unknown_program(node, context)
    context, play = replace(context, unheard=False), context.play
    enter = partial(_enter, node, context, path, argv, folder, package)
    if play.seen[0] is node or path in (play.wanted or ()):
        return enter(STEPS_OF_PROCESS)
    if context.is_under_test and not context.project.is_harness(path):
        return once(node, context, _STEPS_OF_PROBE, enter)
    return once(node, context, _STEPS_OF_DRIVER if launching_names(context.project, path) else _STEPS_OF_TOOL, enter)


def _enter(
    node: Node, context: Context, path: str, argv: Sequence[Text], folder: str | None, package: str, steps: int
) -> Outcome:
    running = [key for key in context.stack if key.endswith(".py")]
    inner = context.entering(path) if len(running) < _MAX_NESTED_SCRIPTS else None
    source = context.project.parsed(path, Source, needed=False) if inner else None
    if inner is None or source is None:
        return not_followed(
            node, context, "the script could not be read" if inner else "scripts call each other too deeply"
        )
    it = Interpreter(inner, LIBRARIES, steps)
    it.start_with([item_of(it, word) for word in argv], folder)
    it.home = posixpath.dirname(path)
    script = Node(kind=Kind.SCRIPT, name=path, place=Place.at(path, 1), reasons=(node.place,))
    fuel = context.play.fuel
    outcome = run_main(it, script, new_module(it, path, "__main__", package), source.tree)
    context.play.spent[path] += fuel - context.play.fuel
    next(each for each in reversed(inner.play.seen) if isinstance(each, Trial)).node = node
    node.children += [script] if script.children else []
    node.opaque = script.opaque
    return replace(outcome, node=node)


def _is_work(context: Context, path: str) -> bool:
    """It is itself the test, or it computes on a device for one: what it prints and returns is unknown anyway."""
    text = context.project.text(path, needed=False) or ""
    is_unasked = context.play.launches_only or bool(context.play.wanted)
    starts_others = context.play.launches_only and "unittest.main()" not in text
    starts_others = starts_others and TOP_LEVEL in launching_names(context.project, path)
    if is_unasked and roles.is_test_module(path) and not starts_others:
        return True
    is_heavy = len(text) > _LONGEST_PROBE and bool(
        IMPORTS_FRAMEWORK.search(text) or finder.is_in_large_package(context.project, path)
    )
    is_heavy = is_heavy or context.play.spent[path] > _FUEL_OF_PROGRAM_UNDER_TEST
    return is_heavy and context.is_under_test


def _is_beside_the_point(context: Context, path: str) -> bool:
    """Nobody reads its output, and it has nothing to do with tests, or is a test or library that launches none."""
    project, play = context.project, context.play
    if not play.launches_only or not context.unheard:
        return False
    texts = (project.text(each, needed=False) or "" for each in (path, *helpers_of(project, path)))
    if not play.strikes and not any(map(_CONCERNS_TESTS.search, (path, *texts))):
        return True
    if roles.is_ci(path):
        return False
    own = project.text(path, needed=False) or ""
    if "unittest.main()" in own and "pytest.main" not in own:
        return True  # it ends as its tests do, and they are played by themselves
    in_package = any(f"{folder}/__init__.py" in project for folder in (posixpath.dirname(path), path.partition("/")[0]))
    is_work = in_package or roles.is_benchmark(path) or is_named_as_test(path)
    return (is_work or (roles.is_test(path) and not play.strikes)) and TOP_LEVEL not in launching_names(project, path)


def run_code(node: Node, context: Context, code: Text, argv: Sequence[Text]) -> Outcome:
    """What the shell pasted in and is unknown becomes a name that nothing defines, or stays a hole in a string."""
    source = context.project.derived(_parsed, code.data)
    inner = replace(context, unheard=False).entering(f"python {len(context.stack)}")
    if source is None or inner is None:
        return not_followed(node, context, "the script could not be read")
    it = Interpreter(inner, LIBRARIES, STEPS_OF_PROCESS)
    it.start_with([item_of(it, word) for word in argv], context.cwd)
    module = new_module(it, node.place.path, "__main__", "")
    module.content.pop("__file__")
    module.content[_UNKNOWN_NAME] = item_of(it, Text(HOLE, (), code.marks))
    module.shown_at = _lines_of(context.project, node.place, code)
    module.content["__name__"] = Val("__main__")
    return run_main(it, node, module, source.tree)


def _lines_of(project: Project, command: Place, code: Text) -> Place:
    """Where the code stands in the file that holds it."""
    first, count = code.data.strip("\n").partition("\n")[0].strip(), code.data.count("\n")
    blank = len(code.data) - len(code.data.lstrip("\n"))
    rows = project.lines(command.path, needed=False)[command.line - 1 : command.end_line + 2]
    offset = next((index for index, row in enumerate(rows) if first and first in row), 0)
    line = max(command.line + offset - blank, 1)
    return Place(command.path, line, line + count)


def _parsed(project: Project, text: str) -> Source | None:
    for variant in dict.fromkeys((text, text.replace(HOLE, _UNKNOWN_NAME))):
        try:
            return Source("", variant, may_be_newer=False)
        except UnreadableError:
            continue
    return None
