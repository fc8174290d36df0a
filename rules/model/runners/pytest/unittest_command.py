"""`python -m unittest`."""

import posixpath
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.values import HOLE
from rules.model.python import finder
from rules.model.python.imports import module_at
from rules.model.python.interpreter import Interpreter
from rules.model.python.process import STEPS_OF_PROCESS, ends_within, paid_for
from rules.model.python.record import Offer, Trial
from rules.model.runners.pytest.libraries import LIBRARIES
from rules.model.runners.pytest.selecting import fits
from rules.model.runners.pytest.session import FEW_FILES, module_name
from rules.model.runners.pytest.suite import Suite
from rules.model.world.context import Context
from rules.model.world.flags import split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, unknown_program
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Node

_VALUED = ("-s", "--start-directory", "-p", "--pattern", "-t", "--top-level-directory", "-k")


def run_unittest(node: Node, context: Context, words: Sequence[Text]) -> Outcome:
    targets = _targets(context, words)
    wanted = context.play.wanted
    offer = Offer(node, lambda among: [path for path in dict(targets) if among is None or path in among])
    context.play.seen.append(offer)
    entered = [(path, name) for path, name in targets if wanted is None or path in wanted]
    inner = context.entering(f"unittest {len(context.stack)}")
    if not entered or inner is None or (wanted is None and len(entered) > FEW_FILES):
        return unknown_program(node, context)
    it = Interpreter(inner, LIBRARIES, STEPS_OF_PROCESS)
    it.start_with([], context.cwd)
    statuses: list[Status] = []
    first = len(it.play.seen)
    with paid_for(it):
        ends = ends_within(it, it.steps, lambda: statuses.append(_run(it, entered)))
        if not ends or not statuses:
            return not_followed(node, context, "the suite is too long to follow")
        it.meet(ends)
        node.children += it.timeline.take_since(it.heap, None)
    seen, path = tuple(it.play.seen[first:]), entered[0][0]
    if len(targets) == 1:
        it.play.seen.append(Trial(name=path, place=Place.at(path, 1), endings=(), kind="script", node=node, seen=seen))
    rest = unknown_program(node, context)
    return replace(rest, status=statuses[0] if entered == targets else statuses[0].and_then(rest.status))


def _run(it: Interpreter, targets: Sequence[tuple[str, str]]) -> Status:
    suite = Suite(it, of_pytest=False)

    def collect(path: str) -> None:
        root, name = module_name(it.project, path)
        it.search_first(root)
        suite.collect(module_at(it, path, name, whole=True).data)

    for path in dict(targets):
        suite.attempt(path, Place.at(path, 1), "file", partial(collect, path), quiet=True)
    starts = tuple(f"{path}::{name}::".replace("::::", "::") for path, name in targets)
    suite.keep(lambda item: f"{item.name}::".startswith(starts))
    return suite.run()


def _targets(context: Context, words: Sequence[Text]) -> list[tuple[str, str]]:
    """Each file, with the class or test that is asked for in it."""
    given = [word for word in words if word.data != "discover"]
    flags = split_flags(given, valued=_VALUED)
    names = [word.data for word in flags.rest if not word.data.startswith("-")]
    if len(given) == len(words) and names:
        return [found for name in names if (found := _named(context, name))]
    start, pattern = flags.get("-s", "--start-directory"), flags.get("-p", "--pattern")
    folder = context.folder(start.data if start else names[0] if names else ".")
    if folder is None:
        return []
    context.note(f"{folder}/")
    patterns = [pattern.data if pattern else names[1] if names[1:] else "test*.py"]
    return [(path, "") for path in context.project.below(folder) if _is_discovered(context, path, folder, patterns)]


def _is_discovered(context: Context, path: str, start: str, patterns: list[str]) -> bool:
    folder, name = posixpath.split(path)
    return (
        name.endswith(".py")
        and fits(name, patterns)
        and (folder == start or f"{folder}/__init__.py" in context.project)
    )


def _named(context: Context, name: str) -> tuple[str, str] | None:
    if name.endswith(".py"):
        return (path, "") if (path := context.locate(name)) else None
    parts = [] if HOLE in name else name.split(".")
    for length in range(len(parts), 0, -1):
        importer = f"{context.cwd or ''}/-".lstrip("/")
        if path := finder.find_module(context.project, ".".join(parts[:length]), importer):
            return path, "::".join(parts[length:])
    return None
