"""`bazel test`, as far as `--run_under` goes: the command that it puts before each test.

Source: the command-line reference on `--run_under` and `--test_env`, and "Write bazelrc configuration files".
"""

import ast
import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.model.runners.launching import through
from rules.model.world.context import Context
from rules.model.world.flags import Flags, assignments, flags_anywhere, split_flags
from rules.model.world.kinds import is_named_as_test
from rules.model.world.outcome import Outcome
from rules.model.world.programs import Series, unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Node
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import argument, last_name

SETTINGS = ".bazelrc"
_VALUED = ("--run-under", "--config", "--test-env")
_SETTING = regex(r"(common|build|test)(?::([\w-]+))?\s+(.*)")
_WORD = regex(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""")
_LABEL = regex(r"""run_under[= ]["']?(//[\w/.:+-]+)""")
_BUILD_FILES = ("BUILD.bazel", "BUILD")
_FAILED = 3
_MAX_PACKAGES = 10


def run_bazel(node: Node, context: Context) -> Outcome:
    words = split_flags(node.argv[1:]).rest
    if not words or words[0].data != "test":
        return unknown_program(node, context)
    given, patterns = flags_anywhere(words[1:], valued=_VALUED)
    flags = _with_settings(given, context)
    prefix, inner = flags.get("--run-under"), context.entering("bazel")
    if prefix is None or inner is None or not prefix.known or not prefix.data.split():
        return unknown_program(node, context)
    program, *options = prefix.data.split()
    if program.startswith(("//", "@")):
        script = _script_of(context.project, program)
        if script is None:
            return unknown_program(node, context)
        program = f"./{script}"
    variables = flags.all("--test-env")
    env = {word.data: context.env[word.data] for word in variables if word.data in context.env}
    inner = replace(inner, cwd="", env=env | assignments(variables))
    # All tests are started alike, so one stands for them.
    argv = [*map(prefix.reading, (program, *options)), Text(f"bazel-bin/{_a_test(context.project, patterns)}")]
    runs = Series()
    runs.add(through(node, context.play.spawn(argv, node.place, inner)))
    runs.add(unknown_program(node, context))  # the build, and its own report
    return runs.outcome(node, _FAILED)


def wrappers_named(project: Project, text: str) -> list[str]:
    """The scripts that the text gives to `--run_under` by their labels."""
    labels = _LABEL.findall(text) if "run_under" in text else []
    return [script for label in labels if (script := _script_of(project, label))]


def _with_settings(given: Flags, context: Context) -> Flags:
    """The file's own lines come first. A `--config` stands for its lines where it is written."""
    context.note(SETTINGS)
    groups: dict[str, list[tuple[str, Text]]] = {}
    for number, line in enumerate(context.project.lines(SETTINGS, needed=False), 1):
        if setting := _SETTING.match(line.partition(" #")[0]):
            words = [Text(re.sub("[\"']", "", w), (Place.at(SETTINGS, number),)) for w in _WORD.findall(setting[3])]
            groups.setdefault(setting[2] or "", []).extend(flags_anywhere(words, valued=_VALUED)[0].given)

    def expanded(flags: list[tuple[str, Text]]) -> Iterator[tuple[str, Text]]:
        for name, value in flags:
            yield from expanded(groups.pop(value.data, [])) if name == "--config" else [(name, value)]

    return Flags(list(expanded([*groups.pop("", []), *given.given])))


def _targets(project: Project, package: str) -> Iterator[tuple[str, ast.Call]]:
    """Starlark's syntax is a part of Python's."""
    paths = (posixpath.join(package, name) for name in _BUILD_FILES)
    source = next((project.parsed(path, Source, needed=False) for path in paths if path in project), None)
    for call in source.nodes(ast.Call) if source else ():
        if isinstance(name := getattr(argument(call, None, "name"), "value", None), str):
            yield name, call


def _script_of(project: Project, label: str) -> str | None:
    package, _, name = label.removeprefix("//").partition(":")
    name = name or posixpath.basename(package)
    for target, call in _targets(project, package):
        if target == name:
            sources = getattr(argument(call, None, "srcs"), "elts", [])
            name = str(getattr(sources[0], "value", "")) if len(sources) == 1 else ""
    path = posixpath.join(package, name.removeprefix(":"))
    return path if path in project else None


def _a_test(project: Project, patterns: list[Text]) -> str:
    for pattern in (each.data for each in patterns if each.data.startswith(("//", "..."))):
        package, _, wanted = pattern.removeprefix("//").partition(":")
        packages = [package]
        if package.endswith("..."):
            below = project.below(package.removesuffix("...").rstrip("/"))
            packages = [posixpath.dirname(path) for path in below if posixpath.basename(path) in _BUILD_FILES]
        for each in packages[:_MAX_PACKAGES]:
            for name, call in _targets(project, each):
                if last_name(call).endswith("_test") and wanted in ("", "all", "*", name) and is_named_as_test(name):
                    return posixpath.join(each, name)
    return "any_test"
