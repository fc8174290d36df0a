"""`python -m unittest`."""

import posixpath
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from rules.core.logic import any_of
from rules.core.place import Place
from rules.core.prose import code
from rules.core.values import HOLE
from rules.model.python import finder
from rules.model.python.imports import module_at
from rules.model.python.interpreter import Interpreter
from rules.model.python.process import STEPS_OF_PROCESS, ends_within, paid_for
from rules.model.python.record import Offer, Trial
from rules.model.runners.pytest.configuration import folders_above
from rules.model.runners.pytest.libraries import LIBRARIES
from rules.model.runners.pytest.selecting import fits
from rules.model.runners.pytest.session import FEW_FILES, module_name
from rules.model.runners.pytest.suite import Suite
from rules.model.runners.pytest.targets import Target, targets_of
from rules.model.runners.pytest.verdicts import YES, Obstacle, Verdict, best, kept_by
from rules.model.world.context import Context
from rules.model.world.flags import flags_anywhere
from rules.model.world.outcome import Outcome
from rules.model.world.programs import not_followed, unknown_program
from rules.model.world.texts import Status, Text
from rules.model.world.tree import Node

_VALUED = ("-s", "--start-directory", "-p", "--pattern", "-t", "--top-level-directory", "-k", "--durations")


def run_unittest(node: Node, context: Context, words: Sequence[Text]) -> Outcome:
    selection, wanted = UnittestSelection(context, words), context.play.wanted
    context.play.seen.append(Offer(node, selection.files))
    targets = selection.files(None)
    entered = [path for path in targets if wanted is None or path in wanted]
    inner = context.entering(f"unittest {len(context.stack)}")
    if not entered or inner is None or (wanted is None and len(entered) > FEW_FILES):
        return unknown_program(node, context)
    it = Interpreter(inner, LIBRARIES, STEPS_OF_PROCESS)
    it.start_with([], context.cwd)
    statuses: list[Status] = []
    first = len(it.play.seen)
    with paid_for(it):
        ends = ends_within(it, it.steps, lambda: statuses.append(_run(it, selection, entered)))
        if not ends or not statuses:
            return not_followed(node, context, "the suite is too long to follow")
        it.meet(ends)
        node.children += it.timeline.take_since(it.heap, None)
    seen, path = tuple(it.play.seen[first:]), entered[0]
    if len(targets) == 1:
        it.play.seen.append(Trial(name=path, place=Place.at(path, 1), endings=(), kind="script", node=node, seen=seen))
    rest = unknown_program(node, context)
    return replace(rest, status=statuses[0] if entered == targets else statuses[0].and_then(rest.status))


def _run(it: Interpreter, selection: "UnittestSelection", paths: Sequence[str]) -> Status:
    suite = Suite(it, of_pytest=False)

    def collect(path: str) -> None:
        root, name = module_name(it.project, path)
        it.search_first(root)
        suite.collect(module_at(it, path, name, whole=True).data)

    for path in paths:
        suite.attempt(path, Place.at(path, 1), "file", partial(collect, path), quiet=True)
    suite.keep(lambda item: selection.of_test(item.name.partition("::")[0], item.found.names).selected)
    return suite.run()


class UnittestSelection:
    """As in `unittest/main.py` and `unittest/loader.py`."""

    def __init__(self, context: Context, words: Sequence[Text]) -> None:
        self._context = context
        given = [word for word in words if word.data != "discover"]
        flags, names = flags_anywhere(given, valued=_VALUED)
        self._keywords = [word.data for word in flags.all("-k")]
        self._pattern = ""
        if len(given) == len(words) and names:
            self.targets = [target for name in names for target in self._named(name)]
            return
        start = flags.get("-s", "--start-directory") or (names[0] if names else Text("."))
        pattern = flags.get("-p", "--pattern") or (names[1] if names[1:] else Text("test*.py"))
        self.targets, self._pattern = targets_of(context, start.word), pattern.data.replace(HOLE, "*")

    def _named(self, word: Text) -> list[Target]:
        if word.data.partition("::")[0].endswith(".py") or HOLE in word.data:
            return targets_of(self._context, word.word)
        parts, importer = word.data.split("."), f"{self._context.cwd or ''}/-".lstrip("/")
        for length in range(len(parts), 0, -1):
            if path := finder.find_module(self._context.project, ".".join(parts[:length]), importer):
                return [Target(path, "::".join(parts[length:]))]
        return [Target(f"*/{part}.py", is_sure=False) for part in parts]

    def files(self, among: frozenset[str] | None) -> list[str]:
        project, paths = self._context.project, list[str]()
        for target in (target for target in self.targets if target.is_sure):
            if self._pattern:
                self._context.note(f"{target.path}/")
            paths += project.below(target.path) or [target.path]
        wanted = (path for path in dict.fromkeys(paths) if among is None or path in among)
        return [path for path in wanted if path.endswith(".py") and self.of_file(path).selected]

    def of_file(self, path: str) -> Verdict:
        return best(self._walk(target, path) for target in self.targets if target.reaches(path))

    def _walk(self, target: Target, path: str) -> Verdict:
        if self._pattern and not fits(posixpath.basename(path), [self._pattern]):
            return Verdict(False, f"its name does not fit {code(self._pattern)}", None, Obstacle.FILE_NAME)
        if not target.is_sure:
            return Verdict(None, "a path that it names is not known", is_remote=not self._pattern)
        for folder in folders_above(path):
            if len(folder) > len(target.path) and f"{folder}/__init__.py" not in self._context.project:
                reason = f"discovery does not enter {code(folder)}, which has no `__init__.py`"
                return Verdict(False, reason, None, Obstacle.IGNORED)
        return YES

    def of_test(self, path: str, names: Sequence[str]) -> Verdict:
        """For a method of a `TestCase`."""
        own, dotted = "::".join((*names, "")), ".".join((path.removesuffix(".py").replace("/", "."), *names))
        if not any(each.reaches(path) and (not each.test or own.startswith(f"{each.test}::")) for each in self.targets):
            return Verdict(False, "it names other tests of the file", None, Obstacle.NODE_ID)
        fitting = (None if HOLE in word else fits(dotted, [f"*{word}*"]) for word in self._keywords)
        subject = code(" ".join(f"-k {word}" for word in self._keywords))
        return kept_by(subject, any_of(fitting) if self._keywords else True, None, Obstacle.KEYWORD)
