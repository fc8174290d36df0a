"""Whether a Python file may lead to a launch or to a handler, by its words alone. It decides what is worth playing."""

import posixpath
import re
import textwrap

from rules.core.regex import regex
from rules.model.python.finder import find_module
from rules.model.python.launching import helpers_of
from rules.model.runners.pytest.configuration import folders_above
from rules.repo.project import Project

_RISK = regex(r"\bexcept\b|suppress|importorskip|__exit__|subprocess|os\.(system|popen)|makereport")
_BLOCK = regex(r"(?m)^(?:@.*\n(?:[ \t)].*\n)*)*\S.*\n?(?:(?:[ \t)\]}].*|(?:except|else|elif|finally)\b.*)?\n)*")
_BOUND = regex(r"(?m)^(?:async )?(?:def|class) (\w+)|name=[\"'](\w+)")
_ASSIGNED = regex(r"(\w+)(?::[^=\n]+)? =|\bimport (\w+)|\bas (\w+)|^\s*def (\w+)", re.MULTILINE)
_PLUGINS = regex(r"pytest_plugins\b[^=]*=([^\]\)]*)")
_ACTS_ON_ALL = regex(r"(?m)^pytestmark|^@.*autouse|^def (pytest_|set_?up)|^\S.*importorskip|^(try|with|if|for)\b")
_CLASS = regex(r"(?m)^class \w+(\([^)]*\))?:.*\n")
_TESTS = regex(r"(?m)^(?:async )?(?:def|class) (\w*[tT]est\w*)")
_CALLED_UNSEEN = regex(r"(?mi)^@.*autouse|^def (test|set_?up|tear_?down|__(?!call))|^\w+.* = |^try")
_EVERYTHING = "*"
_DEPTH = 3


def is_worth_playing(project: Project, path: str) -> bool:
    text = project.text(path, needed=False) or ""
    if _RISK.search(text):
        return True
    names = _risks_around(project, path)
    return _EVERYTHING in names or not names.isdisjoint(re.findall(r"\w+", text))


def _risks_around(project: Project, path: str) -> set[str]:
    conftests = (posixpath.join(folder, "conftest.py") for folder in folders_above(path))
    sources = [*helpers_of(project, path), *(conftest for conftest in conftests if conftest in project)]
    return {name for source in sources for name in project.derived(_risky_names, source, _DEPTH)}


def telling_names(project: Project, path: str, among: frozenset[str] | None) -> frozenset[str]:
    """Of a test file's top level: what may lead to a risk of its own, and one test for those that all share."""
    text = project.text(path, needed=False) or ""
    blocks, names, found = _blocks_of(text), _risks_around(project, path), set[str]()
    for block in _reaching(blocks, names, text):
        found |= {"".join(groups) for groups in _BOUND.findall(block)}
    tests = [name for name in _TESTS.findall(text) if among is None or name in among]
    return frozenset(name for name in (*found, *tests[:1]) if among is None or name in among)


def _blocks_of(text: str) -> list[str]:
    return [block for block in _BLOCK.findall(f"{text}\n") if not re.match("import |from |#", block)]


def _reaching(blocks: list[str], names: set[str], text: str) -> list[str]:
    """The blocks with a risk or one of these names. What they offer is added to the names."""
    left, found = {block: set(re.findall(r"\w+", block)) for block in blocks}, []
    while risky := [block for block, words in left.items() if words & names or _RISK.search(block)]:
        for block in risky:
            names |= _offered_by(block, names, text)
            del left[block]
        found += risky
    return found


def _risky_names(project: Project, path: str, depth: int) -> frozenset[str]:
    """What another file would write to come to a risk through this one."""
    text = project.text(path, needed=False) or ""
    plugins = (name for listed in _PLUGINS.findall(text) for name in re.findall(r"[\w.]+", listed))
    others = [*helpers_of(project, path), *filter(None, (find_module(project, name, path) for name in plugins))]
    names = {name for other in (others if depth else ()) for name in project.derived(_risky_names, other, depth - 1)}
    _reaching(_blocks_of(text), names, text)
    return frozenset(names)


def _offered_by(block: str, names: set[str], text: str) -> set[str]:
    defined = {"".join(groups) for groups in _BOUND.findall(block)}
    if ("autouse" in block and not _CLASS.search(block)) or "pytest_runtest_makereport" in defined:
        return {_EVERYTHING}
    if any(name.startswith("pytest_") for name in defined):  # hooks know tests by their marks and parameters
        return set(re.findall(r"[\"'](\w+)[\"']", text)) | ({_EVERYTHING} if "skip" in block else set())
    if header := _CLASS.search(block):
        inside = set(names)
        members = _reaching(_blocks_of(textwrap.dedent(block[header.end() :])), inside, "")
        is_implicit = bool(names & set(re.findall(r"\w+", header[0]))) or any(map(_CALLED_UNSEEN.search, members))
        return (inside - {_EVERYTHING}) | (defined if is_implicit else set())
    return defined or {"".join(groups) for groups in _ASSIGNED.findall(block)}


def affected_names(project: Project, base: Project, path: str) -> frozenset[str] | None:
    """The file's top-level names whose code the change edits, or that use such a one. None where that may be any."""
    now, then = (_BLOCK.findall(f"{tree.text(path, needed=False) or ''}\n") for tree in (project, base))
    edited = {block.strip() for block in now} ^ {block.strip() for block in then}
    pending = [block for block in edited if not block.startswith("#")]
    left = {block.strip(): set(re.findall(r"\w+", block)) for block in now if block.strip() not in edited}
    names: set[str] = set()
    for block in pending:
        defined = {"".join(groups) for groups in _BOUND.findall(block)}
        bound = defined or {"".join(groups) for groups in _ASSIGNED.findall(block)}
        if re.match("import |from ", block):
            bound = set(re.findall(r"\w+", block.partition("import")[2])) - _imported_in(now, then)
        elif not bound or _ACTS_ON_ALL.search(block):
            return None
        names |= bound
        users = [other for other, words in left.items() if words & bound]
        pending += users
        left = {other: words for other, words in left.items() if other not in users}
    return frozenset(names)


def _imported_in(now: list[str], then: list[str]) -> set[str]:
    """The names that both versions import."""
    first, second = (
        {word for block in blocks if re.match("import |from ", block) for word in re.findall(r"\w+", block)}
        for blocks in (now, then)
    )
    return first & second
