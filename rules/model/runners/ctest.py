"""The tests that a `ctest` command runs."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.model.machine import launch
from rules.model.native.cmake.model import Build, CTest
from rules.model.native.cmake.reader import build_around
from rules.model.native.cmake.variables import items
from rules.model.world.context import Context
from rules.model.world.durations import limit_from
from rules.model.world.flags import Flags, assignments, split_flags
from rules.model.world.patterns import found
from rules.model.world.tree import Kind, Node, Order, Word
from rules.repo.project import Project

NAME_FILTERS = ("-R", "--tests-regex")
LABEL_FILTERS = ("-L", "--label-regex")
_NAME_EXCLUDES = ("-E", "--exclude-regex")
_LABEL_EXCLUDES = ("-LE", "--label-exclude")
_VALUED: tuple[str, ...] = (*NAME_FILTERS, *LABEL_FILTERS, *_NAME_EXCLUDES, *_LABEL_EXCLUDES)
_VALUED += ("--timeout", "--test-dir", "--repeat", "--preset", "-j", "--parallel", "-C", "-I", "-T", "--output-junit")
_INSTALLED = regex(r"/(bin|share|libexec)/")
"""An installed package brings its own list of tests."""
_MAX_TESTS = 1500


def ctest_flags(argv: Sequence[Word]) -> Flags:
    flags, words = Flags(), argv[1:]
    while words:
        more = split_flags(words, valued=_VALUED)
        flags.given += more.given
        flags.incomplete |= more.incomplete or any(word.data == HOLE for word in more.rest[:1])
        words = more.rest[1:]
    return flags


def build_of(project: Project, flags: Flags, context: Context) -> Build | None:
    """The project whose build folder the command runs in, where that folder lies in the repository."""
    given = flags.get("--test-dir")
    folder = context.folder(given.data) if given else context.cwd
    if folder is None or not (folder in project.snapshot.folders or "build" in folder.lower()):
        return None
    if _INSTALLED.search(folder) and folder not in project.snapshot.folders:
        return None
    return build_around(project, f"{folder}/build".lstrip("/"))


def is_selected(test: CTest, flags: Flags) -> bool | None:
    labels = items(test.properties.get("LABELS", Value("")).data)
    answers: list[bool | None] = []
    for names, texts, wanted in (
        (NAME_FILTERS, [test.name], True),
        (_NAME_EXCLUDES, [test.name], False),
        (LABEL_FILTERS, labels, True),
        (_LABEL_EXCLUDES, labels, False),
    ):
        for pattern in flags.all(*names):
            hits = [None if HOLE in text else found(pattern.data, text) for text in texts]
            answers.append(wanted if True in hits else None if None in hits or test.uncertain else not wanted)
    return False if False in answers else None if None in answers else True


def expand(node: Node, context: Context) -> None:
    flags = ctest_flags(node.argv)
    if flags.has("-N", "--show-only", "--print-labels", "--version", "--help"):
        return
    if limit := limit_from(flags.get("--timeout"), node.place, "--timeout"):
        node.limit = replace(limit, per_test=True)
    workers = flags.get("-j", "--parallel") or context.env.get("CTEST_PARALLEL_LEVEL")
    if flags.incomplete or flags.has("--preset") or (workers and workers.data != "1"):
        node.order = Order.PARALLEL
    build = build_of(context.project, flags, context)
    inner = context.entering("ctest")
    if build is None or inner is None or not build.complete or len(build.tests) > _MAX_TESTS:
        node.opaque = "not all of CTest's tests are known"
    if build is None or inner is None:
        return
    context.files.update(build.files)
    tests = {test.name: test for test in build.tests[:_MAX_TESTS] if is_selected(test, flags) is not False}
    node.children += [ctest_node(test, inner, _attempts(flags)) for test in tests.values()]


def _attempts(flags: Flags) -> Value[int]:
    repeat = flags.get("--repeat") or Value("")
    count = re.fullmatch(r"[\w-]+:(\d{1,6})", repeat.data)
    return Value(int(count[1]) if count else 1, repeat.origins)


def ctest_node(test: CTest, context: Context, times: Value[int] | None) -> Node:
    node = Node(kind=Kind.TEST, name=test.name, place=test.place, symbol=test.symbol, reasons=test.calls, times=times)
    if timeout := test.properties.get("TIMEOUT"):
        node.limit = limit_from(timeout, timeout.origins[0], "TIMEOUT")
    environment = test.properties.get("ENVIRONMENT", Value(""))
    env = assignments([Value(item, environment.origins) for item in items(environment.data)])
    inner = context.within(env=env, cwd=test.folder, symbol=test.symbol)
    node.children.append(launch([Value(word, (test.place,)) for word in test.command], test.place, inner))
    return node
