"""The change edits a CI list whose parser has tests, none of which loads the shipped file."""

import ast
import posixpath
import re
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core import roles
from rules.core.finding import Defect, Severity
from rules.core.place import Place
from rules.core.prose import code
from rules.core.regex import regex
from rules.facts.view import Change, View
from rules.legacy.python.module import load
from rules.legacy.python.scopes import parameters
from rules.model.python.finder import find_module, module_name
from rules.repo.project import Project
from rules.syntax.python.source import Function

_LIST_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".txt", ".csv", ".tsv", ".list")
_NOT_LISTS = regex(
    r"\.github/(workflows|actions|ISSUE_TEMPLATE)/|(^|/)(CMakeLists\.txt|pyproject\.toml|package\.json|\.[^/]*)$"
    r"|requirements|constraints|schema|(^|/)(fixtures?|\w*data(sets?)?|\w*samples?|golden\w*|expected|assets|resources)/"
)
_USERS = ("*.py", "*.sh", "*.yml", "*.yaml", "*.sbatch", "*.slurm", "*[Mm]akefile", "*Jenkinsfile*")
_SCRATCH = regex(r"te?mp|mkdtemp|write_text|patch", re.I)
_NAMES_A_FILE = regex(r"path|file|config|yaml|json")
_MAX_USERS = 20


def check(view: View) -> Iterator[Defect]:
    project = view.project
    lists = (path for path in view.files if _is_list(project, path))
    edited = (_edited_line(path, view.change) if view.change else Place.at(path, 1) for path in lists)
    places = [place for place in edited if place]
    mentioning = project.search([posixpath.basename(place.path) for place in places], *_USERS)
    for place in places:
        path, name = place.path, posixpath.basename(place.path)
        users = [user for user in mentioning if _names(project, user, path)][:_MAX_USERS]
        parsers = {
            parser for user in users if not _is_test_file(project, user) for parser in _parsers(project, user, path)
        }
        tests = {parser: _tests_of(project, parser) for parser in sorted(parsers) if not _is_library(project, parser)}
        loaded = any(_loads(project, test, parser, path) for parser, found in tests.items() for test in found)
        if not loaded and not any(
            _is_test_file(project, user) and _names_outside_scratch(project, user, name) for user in users
        ):
            yield from (_defect(place, parser, found[0]) for parser, found in tests.items() if found)


def _is_list(project: Project, path: str) -> bool:
    if not path.lower().endswith(_LIST_SUFFIXES) or _NOT_LISTS.search(path) or not project.options.covers(path):
        return False
    return project.is_harness(path) or bool(re.search(r"test|suite|matrix|\bci\b", posixpath.basename(path)))


def _edited_line(path: str, change: Change) -> Place | None:
    """The first line that says something new. Comments, layout and removals do not."""

    def content(line: str) -> str:
        return re.sub(r"(^|\s)#.*|[\s,]", "", line)

    before = "".join(map(content, change.base.lines(change.diff.base_path(path), needed=False)))
    lines = change.head.lines(path, needed=False)
    if "".join(map(content, lines)) == before:
        return None
    changed = (Place.at(path, number) for number, line in enumerate(lines, 1) if re.search(r"\w", content(line)))
    changed = (place for place in changed if change.diff.changed_lines(place))
    return next((place for place in changed if content(lines[place.line - 1]) not in before), None)


def _names(project: Project, user: str, path: str) -> bool:
    """Whether the file means this list, and not another of the same name."""
    folder, name = posixpath.split(path)
    text = project.text(user, needed=False) or ""
    if user == path or name not in text or not re.search(rf"(?<![\w.-]){re.escape(name)}\b", text):
        return False
    is_near = posixpath.dirname(user) == folder or (bool(folder) and posixpath.basename(folder) in text)
    return is_near or len(project.named(name)) == 1


def _is_test_file(project: Project, path: str) -> bool:
    is_named_so = re.search(r"(^|/)test_[^/]*\.py$|_test\.py$|conftest\.py$", path)
    return bool(is_named_so and re.search(r"def test|fixture", project.text(path, needed=False) or ""))


def _parsers(project: Project, user: str, path: str) -> Iterator[str]:
    """The Python files of CI that read the list: by its name, or as a command's argument."""
    name, text = posixpath.basename(path), project.text(user, needed=False) or ""
    if not (roles.is_ci(user) or roles.is_ci(path) or project.is_harness(user) or _is_run_by_ci(project, user)):
        return
    if user.endswith(".py"):
        module = load(project, user, needed=False)
        values = (str(found.value) for found in module.source.nodes(ast.Constant)) if module else ()
        if any(value.endswith(name) and " " not in value for value in values) and re.search(
            r"load|open\(|read_text", text
        ):
            yield user
        return
    lines = [line for line in text.replace("\\\n", " ").split("\n") if not line.lstrip().startswith("#")]
    variables = [
        found[1] for line in lines if name in line and (found := re.match(r"\s*(?:\w+ )?(\w+) ?[=:]", line[:200]))
    ]
    for line in lines:
        if name in line or any(re.search(rf"\$[{{(]?{variable}\b", line) for variable in variables):
            words = [word.rpartition("}")[2] for word in re.split(r"[\s\"'()]+", line) if word.endswith(".py")]
            words += [f"{module.replace('.', '/')}.py" for module in re.findall(r" -m ([\w.]+)", line)]
            located = (project.locate(re.sub(r"^\$\w+|^/", "", word).lstrip("/"), None) for word in words)
            yield from (script for script in located if script and not _is_test_file(project, script))


def _is_library(project: Project, path: str) -> bool:
    """What the product itself parses is a test's input, and no list of CI."""
    is_tool = project.is_harness(path) or bool(re.search(r"(^|[/_])(tools|scripts|ci)/", path))
    return not is_tool and posixpath.join(posixpath.dirname(path), "__init__.py") in project


def _is_run_by_ci(project: Project, path: str) -> bool:
    return any(map(roles.is_ci, project.search([posixpath.basename(path)], *_USERS)))


def _tests_of(project: Project, parser: str) -> list[str]:
    name, tests = module_name(parser), []
    for path in project.search([name], "*.py"):
        if path != parser and _is_test_file(project, path) and not path.endswith("conftest.py"):
            text = project.text(path, needed=False) or ""
            imports = re.findall(rf"(?m)^\s*(?:from|import) (?=.*\b{re.escape(name)}\b)([\w.]+)", text)
            uses = any(
                each == name or each.partition(".")[0] in parser.split("/") or each[0] == "." for each in imports
            )
            uses = uses or bool(re.search(rf"[\"'/]{re.escape(name)}\.py[\"']", text))
            is_unique = len(project.named(posixpath.basename(parser))) == 1
            if uses and (is_unique or find_module(project, name, path) == parser):
                tests.append(path)
    return tests


def _names_outside_scratch(project: Project, test: str, name: str) -> bool:
    return any(
        name in line and not _SCRATCH.search(line.replace(name, "")) for line in project.lines(test, needed=False)
    )


def _loads(project: Project, test: str, parser: str, path: str) -> bool:
    """Whether the test may reach the shipped file: by a listing, or by the parser's own default."""
    lines = [line for line in project.lines(test, needed=False) if not _SCRATCH.search(line)]
    text, name = "\n".join(lines), posixpath.basename(path)
    module = load(project, parser, needed=False)
    if module is None or re.search(r"glob\(|listdir\(|iterdir\(", text):
        return True
    source = module.source
    if any(re.search(rf"\b{each.name}\(\)", text) for each in source.functions if _has_optional_path(each)):
        return True
    mentions: list[ast.expr] = [found for found in source.nodes(ast.Constant) if str(found.value).endswith(name)]
    names: set[str] = set()
    for mention in mentions:
        function, statement = source.function_of(mention), source.statement_of(mention)
        holders = (
            [function.name]
            if function
            else [n.id for n in source.within(statement, ast.Name) if isinstance(n.ctx, ast.Store)]
        )
        is_default = function is not None and source.contains(function.args, mention)
        for holder in set(holders) - names:
            if re.search(rf"\b{holder}\(\)" if is_default else rf"\b{holder}\b", text):
                return True
            names.add(holder)
            mentions += [] if is_default else [read for read in source.nodes(ast.Name) if read.id == holder]
    return False


def _has_optional_path(function: Function) -> bool:
    return any(default and _NAMES_A_FILE.search(given.arg) for given, default in parameters(function.args))


def _defect(place: Place, parser: str, test: str) -> Defect:
    name = code(posixpath.basename(place.path))
    return Defect(
        place=place,
        symbol="",
        subject="",
        message=(
            f"{code(parser)} parses this file, but its tests in {code(test)} never load it. A malformed entry would "
            f"show only when the lane runs. Add a test that parses the shipped {name}?"
        ),
        gist=f"no test loads the shipped {name}",
        related=(Place.at(test, 1, "the parser's tests"), Place.at(parser, 1, "the parser")),
    )


_BASE = {
    "ci/suite.json": '[\n  {"name": "reduce"}\n]\n',
    "ci/run.sh": "python ci/list_suite.py ci/suite.json\n",
    "ci/list_suite.py": """
        import json


        def names(path):
            return [entry["name"] for entry in json.load(open(path))]
    """,
    "ci/test_list_suite.py": """
        from list_suite import names


        def test_names(tmp_path):
            (tmp_path / "one.json").write_text('[{"name": "a"}]')
            assert names(tmp_path / "one.json") == ["a"]
    """,
}
_EDIT = {"ci/suite.json": '[\n  {"name": "gather"},\n  {"name": "reduce"}\n]\n'}
_LOADING_TEST = """
    from list_suite import names


    def test_shipped_suite():
        assert "reduce" in names("ci/suite.json")
"""

RULE = Rule(
    id="untested-config",
    severity=Severity.LOW,
    summary="The change edits a CI list whose parser has tests, none of which loads the shipped file.",
    explanation=(
        "The parser's tests run on lists of their own making, so they stay green when the real list gets an entry "
        "that the parser refuses or misreads. That shows only when the lane runs, often at night on scarce hardware. "
        "Add one test that parses the shipped file."
    ),
    stays_quiet=(
        "The parser has no tests at all, or a test loads the shipped file: by name, by a listing of its folder, or "
        "through the parser's own default. The change only removes entries, or edits comments or layout. Test data "
        "and samples, and what the library itself parses, are no lists. Only parsers written in Python are found."
    ),
    flagged=Example(base=_BASE, files=_EDIT, at="ci/suite.json:2"),
    quiet=Example(base=_BASE, files={**_EDIT, "ci/test_shipped.py": _LOADING_TEST}),
    check=check,
    compares=True,
)
