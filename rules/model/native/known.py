"""Programs whose exit status is known to say less than it seems to."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.native.c.program import CProgram
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.model.native.outcomes.outline import If, Leave, Loop, Say, Way
from rules.model.world.tree import Node
from rules.repo.project import Project
from rules.syntax.c_tokens import Definition

_COLLECTIVE_TESTS = regex(
    r"(all_reduce|all_gather|alltoallv?|broadcast|gather|hypercube|reduce|reduce_scatter|scatter|sendrecv)_perf(_mpi)?"
)
_DIAGNOSTIC = regex(r"info|query|topo|version|probe|detect|smi", re.I)
_SANITIZERS = ("compute-sanitizer", "cuda-memcheck", "valgrind")
_GOOGLE_SKIP = "[  SKIPPED ]"


def _known(topic: Topic, marker: str, place: Place, clause: str, outright: bool = True) -> FalsePass:
    return FalsePass(Notice(topic, marker, marker, place, outright), known_as=clause)


def option_in(words: Sequence[str], *names: str) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if name in names:
            return value if equals else following
    return None


def is_diagnostic(name: str) -> bool:
    """Whether it is named as a program that describes the machine."""
    return bool(_DIAGNOSTIC.search(name))


def checks_collectives(node: Node) -> bool:
    """Whether it is one of nccl-tests and rccl-tests, which fail on wrong values."""
    return bool(_COLLECTIVE_TESTS.fullmatch(node.name))


def known_false_passes(project: Project, node: Node, above: Sequence[Node]) -> Iterator[FalsePass]:
    """By the command line alone."""
    words = [word.data for word in node.argv[1:]]
    if node.name in _SANITIZERS and node.children and option_in(words, "--error-exitcode") in (None, "0"):
        own = words[: len(words) - len(node.children[0].argv)]
        if HOLE not in own and "VALGRIND_OPTS" not in node.env and not project.named(".valgrindrc"):
            clause = "reports the errors that it finds and still exits 0 unless it is given `--error-exitcode`"
            yield _known(Topic.MISMATCH, "ERROR SUMMARY", node.place, clause)
    if checks_collectives(node):
        if option_in(words, "-c", "--check") == "0":
            clause = "compares no values under `-c 0`, and exits 0 whatever the collective returns"
            yield _known(Topic.MISMATCH, "N/A", node.place, clause, outright=False)
        if option_in(words, "-D", "--device_implementation") not in (None, "0"):
            clause = "prints `TEST SKIPPED` and exits 0 where the machine lacks what its device kernels (`-D`) need"
            yield _known(Topic.SKIP, "SKIPPED", node.place, clause)
        if node.name.startswith("hypercube") and not _has_power_of_two_ranks(words, above):
            clause = "prints `skipping`, runs nothing and exits 0 unless the rank count is a power of 2"
            yield _known(Topic.SKIP, "skipping", node.place, clause)


def _has_power_of_two_ranks(words: Sequence[str], above: Sequence[Node]) -> bool:
    counts = [option_in(words, "-g", "--ngpus") or "1", option_in(words, "-t", "--nthreads") or "1"]
    counts += [str(outer.ranks.data) if outer.ranks else HOLE for outer in above if outer.multi_rank]
    return all(re.fullmatch(r"\d{1,6}", count) and int(count).bit_count() == 1 for count in counts)


def google_test_false_passes(program: CProgram, node: Node) -> Iterator[FalsePass]:
    """GoogleTest exits 0 when its filter matches no test, and when every test that it runs skips."""
    tests = program.google_tests
    if not tests or not program.whole or program.makes_tests_by_macro:
        return
    given = node.env.get("GTEST_FILTER")
    patterns = option_in([word.data for word in node.argv], "--gtest_filter") or (given.data if given else "*")
    if HOLE in patterns or len(patterns) > 2000:
        return
    chosen = [test for test in tests if _may_match(test, patterns.partition("-")[0] or "*")]
    if not chosen:
        if any("fail_if_no_test_selected" in word.lower() for word in (*node.env, *(w.data for w in node.argv))):
            return
        clause = f"has no test that matches the filter {code(patterns)}, and GoogleTest then runs none and exits 0"
        yield _known(Topic.NO_CASE, "0 tests", _place(tests[0]), clause)
        return
    in_set_up = [skip for found in program.definitions("SetUp") if (skip := _skip_in(found))]
    has_one_fixture = len(program.definitions("SetUp")) == 1 and len({_suite(test) for test in chosen}) == 1
    shared = in_set_up[0] if in_set_up and has_one_fixture and chosen[0].name.text != "TEST" else None
    skips = [_skip_in(test) or shared for test in chosen]
    if all(skips) and skips[0]:
        clause = f"can skip every test through `GTEST_SKIP` ({code(skips[0])}), and then exits 0"
        yield _known(Topic.SKIP, _GOOGLE_SKIP, skips[0], clause)
    for test in chosen:
        yield from _returns_after_skip(program, test)


def _returns_after_skip(program: CProgram, test: Definition) -> Iterator[FalsePass]:
    """A test that prints a skip and returns before any check is `OK` to GoogleTest."""
    if _skip_in(test) or not any(token.text == "return" for token in test.body):
        return
    for statement in program.read(test).body:
        match statement:
            case If(_, (*before, Leave(Way.RETURN, _, place))):
                notices = (step.notice for step in before if isinstance(step, Say))
                yield from (FalsePass(one, place) for one in notices if one.topic is Topic.SKIP and one.outright)
            case If(_, (Leave(Way.EXIT),)) | Loop():
                return


def _suite(test: Definition) -> str:
    return "".join(token.text for token in test.parameters[0])


def _may_match(test: Definition, patterns: str) -> bool:
    name = f"{_suite(test)}.{''.join(token.text for token in test.parameters[1])}"
    if test.name.text in ("TEST", "TEST_F", "GTEST_TEST"):
        return any(fnmatchcase(name, pattern) for pattern in patterns.split(":"))
    return True  # its instances have prefixes and suffixes that are not worked out


def _place(definition: Definition) -> Place:
    return Place.at(definition.name.path, definition.name.line)


def _skip_in(definition: Definition) -> Place | None:
    return next((Place.at(token.path, token.line) for token in definition.body if token.text == "GTEST_SKIP"), None)
