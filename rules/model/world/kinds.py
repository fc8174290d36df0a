"""What a command is for, judged by its command line."""

import itertools
import re
from itertools import pairwise

from rules.core import roles
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.model.world.flags import flag_set, split_flags
from rules.model.world.tree import Kind, Node, Word

_ALIASES = {"py.test": "pytest", "gmake": "make", "pip3": "pip", "coverage3": "coverage"}
_PYTHON = regex(r"(python|pypy)[\d.]*(\.exe)?")
_RUNNERS = ("pytest", "ctest", "nosetests", "bats", "lit", "llvm-lit", "gtest-parallel")
_LISTING_FLAGS = ("--collect-only", "--co", "--version", "--help", "-h", "--show-only", "--gtest_list_tests", "--list")
_TEST_VERBS = (
    "cargo",
    "go",
    "bazel",
    "bazelisk",
    "meson",
    "npm",
    "yarn",
    "mvn",
    "gradle",
    "gradlew",
    "dotnet",
    "swift",
)
_TEST_TARGET = regex(r"(.*[-_])?(unit)?(tests?|check)([-_].*)?")
_TEST_PROGRAM = regex(r"(run[-_]?)?(unit|g)?tests?([-_.].*)?|.*[-_.](unit|g)?tests?(\.\w+)?|.*(Unit)?Tests?")
_CHORE = regex(
    r"(^|[-_.])(setup|install|build|clean(up)?|download|prepare|generate|gen|list|split|select|collect|report|upload|"
    r"summary|summarize|parse|merge|fetch|env|utils?|lint|format|style|update|print|get|find)([-_.]|$)"
)
_PATH = regex(r"[^-=\s][^=\s]*(/[^.=\s]*|\.py|\.sh)(::.*)?|tests?")
_COMPILERS = ("nvcc", "hipcc", "gcc", "g++", "cc", "c++", "clang", "clang++", "amdclang++", "mpicc", "mpicxx")
_NO_COMPILE_TARGET = regex(r".*(clean|test|check|lint|format|style|doc|html|help|run|bench).*")
_PIP_VALUED = flag_set("""
    -i --index-url --extra-index-url -f --find-links -c --constraint -t --target --prefix --python --timeout --retries
    --cache-dir --trusted-host -C --config-settings -n --name --channel -p
""")


def is_test(node: Node) -> bool:
    """Whether the node itself runs tests: a test runner, or a program or script that is named as a test."""
    if node.kind is Kind.TEST:
        return True
    if node.kind is not Kind.COMMAND or not node.argv:
        return False
    words = [word.data for word in node.argv[1:]]
    if only_lists(node):
        return False
    if node.name in _RUNNERS:
        return True
    if node.name in _TEST_VERBS:
        return bool({"test", "nextest"} & set(words[:2])) and "--no-run" not in words
    if node.name in ("make", "ninja"):
        return any(_TEST_TARGET.fullmatch(word) and not _CHORE.search(word) for word in _targets(node))
    if node.name == "python":
        return _python_runs_tests(node)
    if node.name in ("bash", "sh"):
        return not node.children and bool(words) and is_named_as_test(words[0])
    return "/" in node.argv[0].data and not node.children and is_named_as_test(node.argv[0].data)


def only_lists(node: Node) -> bool:
    """It is asked for its help, its version, the names of its tests, or whether a script parses."""
    if node.name in ("bash", "sh") and [word.data for word in node.argv[1:2]] == ["-n"]:
        return True
    return any(word.data in _LISTING_FLAGS or (node.name, word.data) == ("ctest", "-N") for word in node.argv[1:])


def _python_runs_tests(node: Node) -> bool:
    flags = split_flags(node.argv[1:], valued=("-m", "-c", "-W", "-X"))
    if module := flags.get("-m"):
        return module.data in ("unittest", "nose", "nose2") or is_named_as_test(module.data.replace(".", "/"))
    return not flags.has("-c") and bool(flags.rest) and is_named_as_test(flags.rest[0].data)


def is_named_as_test(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name != "test" and bool(_TEST_PROGRAM.fullmatch(name)) and not _CHORE.search(name)


def is_chore(path: str) -> bool:
    return bool(_CHORE.search(path.rpartition("/")[2]))


def is_workload(node: Node) -> bool:
    """A test, or what serves as one in a test script: a launch of ranks, or a program that lives among tests."""
    if is_test(node) or node.multi_rank or node.ranks:
        return True
    program = node.argv[node.name == "python" and len(node.argv) > 1].data if node.argv else ""
    is_leaf = node.name == "python" or not node.children
    return is_leaf and "/" in program and roles.is_test(program) and not is_chore(program)


def runs_tests(node: Node) -> bool:
    return any(is_test(below) for below, _ in node.walk())


def is_compile(node: Node) -> bool:
    """Whether the command builds native code. A checkout or a `pip install` does not count."""
    if node.kind is not Kind.COMMAND:
        return False
    words = [word.data for word in node.argv[1:]]
    if {"--version", "-V", "--help"} & set(words):
        return False
    if node.name in ("make", "ninja"):
        targets = _targets(node)
        return not targets or not all(_NO_COMPILE_TARGET.fullmatch(target) for target in targets)
    if node.name == "python":
        return bool(words) and words[0].endswith("setup.py") and any(w.startswith(("build", "bdist")) for w in words)
    if node.name == "cmake":
        return "--build" in words
    if node.name in ("cargo", "bazel", "bazelisk", "meson"):
        return bool({"build", "compile"} & set(words[:2]))
    return node.name in _COMPILERS and bool(words)


def _targets(node: Node) -> list[str]:
    words = [word.data for word in node.argv]
    return [
        word
        for before, word in itertools.pairwise(words)
        if before not in ("-C", "-f") and re.fullmatch(r"[A-Za-z][\w./-]*", word)
    ]


def installs(node: Node) -> list[Word] | None:
    """What a package manager is asked to install, or None for any other command.

    A requirements file appears as `-r` followed by its path.
    """
    words = list(node.argv[1:])
    if node.name == "uv" and words and words[0].data == "pip":
        words = words[1:]
    if node.name not in ("pip", "uv", "conda", "mamba", "micromamba", "poetry", "pipx", "apt", "apt-get"):
        return None
    rest = split_flags(words).rest
    if not rest or rest[0].data not in ("install", "add", "sync", "create"):
        return None
    wanted: list[Word] = []
    for before, word in itertools.pairwise(rest):
        if word.data in ("-r", "--requirement"):
            wanted.append(Value("-r", word.origins))
        elif not word.data.startswith("-") and before.data not in _PIP_VALUED:
            wanted.append(word)
    return wanted


def short_form(node: Node) -> str:
    """How a message names a command: the program, and the first file, folder or module that it is given."""
    pairs = list(pairwise(word.data for word in node.argv))
    modules = [f"-m {word}" for flag, word in pairs if flag == "-m" and node.name != "pytest"]
    paths = [word.partition("::")[0] for flag, word in pairs if flag != "-c" and _PATH.fullmatch(word)]
    short = [path.rpartition("/")[2] or path if len(path) > 40 or HOLE in path else path for path in paths]
    return " ".join([node.name, *(modules or short)[:1]])


def program_name(word: str) -> str:
    name = word.rpartition("/")[2]
    return "python" if _PYTHON.fullmatch(name) else _ALIASES.get(name, name)
