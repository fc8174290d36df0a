"""Launch trees of small shell scripts."""

from functools import cache
from textwrap import dedent

from rules.core.place import Place
from rules.core.prose import printable
from rules.legacy.launch.machine import outlining
from rules.model.shell.run import Snippet, run_inline
from rules.model.world.context import Context
from tests.repos import project_of


@cache
def _empty_project():
    with project_of({"README.md": "empty\n"}) as project:
        assert project.paths
        return project


def outcome_of(text, files=None, options=None, shell=()):
    text = dedent(text).removeprefix("\n")
    pieces = [Snippet(text, Place("run.sh", 1, text.count("\n") + 1))]
    if files is None and options is None:
        return run_inline(pieces, outlining(Context(_empty_project())), frozenset(shell))
    with project_of(files or {}, options) as project:
        return run_inline(pieces, outlining(Context(project)), frozenset(shell))


def tree_of(text, files=None, options=None, shell=()):
    return outcome_of(text, files, options, shell).node


def named(tree, name):
    return [node for node, _ in tree.walk() if node.name == name]


def arguments(text, files=None):
    """What each `job` command is given, with "…" for what is unknown and "|" between the words."""
    return ["|".join(printable(word.data) for word in node.argv[1:]) for node in named(tree_of(text, files), "job")]
