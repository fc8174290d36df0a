"""Which files a text may lead to, judged by names alone.

It errs towards too many. It only decides which lanes are worth interpreting, and is never evidence for a finding.
"""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from rules.core.regex import Sign, regex
from rules.model.python.finder import find_module, is_in_large_package
from rules.model.runners import bazel, compose
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml

SHELL_SUFFIXES = (".sh", ".bash", ".sbatch", ".slurm")
_FOLLOWED: tuple[str, ...] = (
    *SHELL_SUFFIXES,
    ".py",
    ".yml",
    ".yaml",
    ".json",
    ".txt",
    ".list",
    ".mk",
    ".env",
    ".groovy",
    "tox.ini",
)
_FOLLOWED += ("pixi.toml", bazel.SETTINGS)
_TOOL_FILES = {"make": ("Makefile", "GNUmakefile", "makefile"), "tox": ("tox.ini",), "nox": ("noxfile.py",)}
_TOOL_FILES |= {"pixi": ("pixi.toml",), "bazel": (bazel.SETTINGS,), "bazelisk": (bazel.SETTINGS,)}
_TOOL_FILES |= dict.fromkeys(("compose", "docker-compose"), compose.FILES)
_NAME = regex(r"([\w.+/-]+)([$*]?)")
_COMMENT_LINE = regex(r"^[ \t]*#.*", re.MULTILINE)
_IMPORT = regex(r"^[ \t]*(?:import +([\w.]+)|from +([\w.]+) +import +(\([^)]{0,2000}|.*))", re.MULTILINE)
_BUILDS_HERE = regex(r"docker (?:buildx )?build(?: (?!-f |--file)[^\s&;]{1,200}){0,30} \.(?![\w./])")
_MODULE_RUN = regex(r"-m +([\w.]+)")
_TEST_MODULE = regex(r"(^|/)(test_[^/]*|[^/]*_test|setup)\.py$")
_WORKFLOWS = ".github/workflows/"
_CALLED_WORKFLOW = regex(r"uses: *[\"']?[.$]/(\.github/workflows/[\w.-]+)")
_DOCSTRING = regex(r'^ *""".*?"""', re.MULTILINE | re.DOTALL)
_LAUNCHES = Sign(r"subprocess|os\.system|pytest\.main|timeout|TestLoader")
_IS_COMMAND = Sign(r"__main__|argparse|sys\.argv|\b(click|typer)\b")
_MAX_ALIKE = 200
_MAX_FOLLOWED = 2000


def text_of(project: Project, source: Yaml | str) -> str:
    return source if isinstance(source, str) else project.derived(_scalars, source)


def _scalars(project: Project, node: Yaml) -> str:
    texts, pending = [], [node]
    while pending:
        node = pending.pop()
        texts.append(node.text or "")
        pending += (*node.items, *node.fields.values())
    return "\n".join(texts)


def outline(project: Project, source: Yaml | str) -> object:
    """Equal for sources that say the same, wherever their lines are."""
    if isinstance(source, str):
        return source
    fields = tuple((key, project.derived(outline, value)) for key, value in source.fields.items())
    return source.text, tuple(project.derived(outline, item) for item in source.items), fields


def files_reached(project: Project, source: Yaml | str, written_in: str) -> frozenset[str]:
    """The files that the text names, those that they name, and so on."""
    return project.derived(_reached_from_text, text_of(project, source), posixpath.dirname(written_in))


def reached_from(project: Project, path: str) -> frozenset[str]:
    return project.derived(_closure, frozenset([path]))


def _reached_from_text(project: Project, text: str, folder: str) -> frozenset[str]:
    return project.derived(_closure, frozenset(files_named(project, text, folder)))


def _closure(project: Project, start: frozenset[str]) -> frozenset[str]:
    found, pending = set(start), list(start)
    while pending and len(found) < _MAX_FOLLOWED:
        new = project.derived(_named_in_file, pending.pop()) - found
        found |= new
        pending += new
    return frozenset(found)


def _named_in_file(project: Project, path: str) -> frozenset[str]:
    name = posixpath.basename(path)
    if _TEST_MODULE.search(path) or not (name.endswith(_FOLLOWED) or "." not in name or "Jenkinsfile" in name):
        return frozenset()
    text, folder = project.text(path, needed=False) or "", posixpath.dirname(path)
    if path.startswith(_WORKFLOWS):
        return frozenset((*files_named(project, _without_path_filters(text), folder), *_CALLED_WORKFLOW.findall(text)))
    return frozenset(_named_in_python(project, path) if path.endswith(".py") else files_named(project, text, folder))


def _named_in_python(project: Project, script: str) -> Iterator[str]:
    """A module that neither launches anything nor holds a table of limits leads only to the data that it reads.

    In the product it leads nowhere, unless it is a command: one mention of a package would reach all of it.
    """
    text, folder = project.text(script, needed=False) or "", posixpath.dirname(script)
    launches = _LAUNCHES.is_in(text)
    is_product = not project.is_harness(script) and is_in_large_package(project, script)
    if is_product and not (launches or script.endswith("/__main__.py") or _IS_COMMAND.is_in(text)):
        return
    named = list(files_named(project, _without_docstrings(text), folder))
    if not launches:
        named = [path for path in named if not path.endswith((".py", *SHELL_SUFFIXES))]
    for path in (*imported_by(project, script), *named):
        if project.is_harness(path) or path.startswith(f"{folder}/"):
            yield path


@lru_cache(maxsize=1024)
def _without_docstrings(text: str) -> str:
    return _DOCSTRING.sub("", text)


def imported_by(project: Project, path: str) -> list[str]:
    """The repository's modules that a Python file's import statements name."""
    found = (find_module(project, dotted, path) for dotted in _imports_in(project.text(path, needed=False) or ""))
    return [module for module in dict.fromkeys(found) if module]


@lru_cache(maxsize=1024)
def _imports_in(text: str) -> list[str]:
    """The dotted names that may be modules. The base and the head mostly have the same text."""
    found = []
    for plain, package, names in _IMPORT.findall(text):
        start = package if package.endswith(".") else f"{package}."
        found += [plain or package, *(start + name for name in re.findall(r"\w+", names)[:_MAX_ALIKE])]
    return list(dict.fromkeys(found))


def _without_path_filters(workflow: str) -> str:
    return re.sub(r"^ +paths(-ignore)?:.*\n([ \t]*([-#].*)?\n)*", "", workflow, flags=re.MULTILINE)


def files_named(project: Project, text: str, folder: str = "") -> Iterator[str]:
    """The files that the text names directly. No command runs a workflow, so those are left out."""
    stems = (name.replace(".", "/") for name in _MODULE_RUN.findall(text))
    run = (path for stem in stems for path in (f"{stem}.py", f"{stem}/__main__.py") if path in project)
    named = (*_files_in_words(project, text, folder), *run, *bazel.wrappers_named(project, text))
    named += ("Dockerfile",) * ("Dockerfile" in project and bool(_BUILDS_HERE.search(text)))
    return (path for path in named if not path.startswith(_WORKFLOWS))


@lru_cache(maxsize=1024)
def _names_in(text: str) -> list[tuple[str, str]]:
    """The words that could be paths or tools, each with the `$` or `*` by which it goes on."""
    found = set(_NAME.findall(" ".join(set(_COMMENT_LINE.sub("", text).split()))))
    return [(word, goes_on) for word, goes_on in found if "." in word or "/" in word or word in _TOOL_FILES]


def _files_in_words(project: Project, text: str, folder: str) -> Iterator[str]:
    for word, goes_on in _names_in(text):
        if word in _TOOL_FILES:
            yield from (path for name in _TOOL_FILES[word] for path in project.named(name)[:_MAX_ALIKE])
        elif goes_on and "/" in word.strip("./"):
            yield from _scripts_starting(project, word.lstrip("./") if word.startswith(("/", "./")) else word)
        else:
            yield from _files_ending(project, word.rstrip("./"), folder)


def _files_ending(project: Project, word: str, folder: str) -> list[str]:
    parts = [part for part in word.split("/") if part not in ("", ".", "..")]
    ending = "/".join(parts)
    guesses = (f"{ending}/action.yml", f"{ending}/action.yaml", f"{word.replace('.', '/')}.py")
    if not parts or not (alike := project.named(parts[-1])):
        return [path for path in guesses if path in project]
    if not word.startswith("/"):
        beside = posixpath.normpath(posixpath.join(folder, word))
        if exact := [path for path in dict.fromkeys((ending, beside)) if path in project]:
            return exact
    fitting = [path for path in alike if f"/{path}".endswith(f"/{ending}") or ending.endswith(f"/{path}")]
    return fitting[:_MAX_ALIKE]


def _scripts_starting(project: Project, start: str) -> list[str]:
    """What `ci/run_$SUITE.sh` or `qa/*` may mean."""
    following = islice(project.paths, bisect_left(project.paths, start), None)
    below = takewhile(lambda path: path.startswith(start), following)
    return list(islice((path for path in below if path.endswith(SHELL_SUFFIXES)), _MAX_ALIKE))
