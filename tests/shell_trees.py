"""Launch trees of small shell scripts."""

from functools import cache
from textwrap import dedent

from rules.core.place import Place
from rules.core.prose import printable
from rules.model.machine import new_context
from rules.model.shell.run import Snippet, run_inline
from rules.model.world.texts import Text
from tests.repos import project_of


@cache
def _empty_project():
    with project_of({"README.md": "empty\n"}) as project:
        assert project.paths
        return project


def context_of(project, env=None):
    """Every program may end either way, and no test is entered."""
    return new_context(project, wanted=frozenset(), env=env).within(unheard=True)


def launch(project, line, env=None):
    context = context_of(project, env)
    return context.play.spawn([Text(word) for word in line.split()], Place.at("ci.sh", 1), context).node


def outcome_of(text, files=None, options=None, shell=()):
    text = dedent(text).removeprefix("\n")
    pieces = [Snippet(text, Place("run.sh", 1, text.count("\n") + 1))]
    if files is None and options is None:
        return run_inline(pieces, context_of(_empty_project()), frozenset(shell))
    with project_of(files or {}, options) as project:
        return run_inline(pieces, context_of(project), frozenset(shell))


def tree_of(text, files=None, options=None, shell=()):
    return outcome_of(text, files, options, shell).node


def named(tree, name):
    return [node for node, _ in tree.walk() if node.name == name]


def arguments(text, files=None):
    """What each `job` command is given, with "…" for what is unknown and "|" between the words."""
    return ["|".join(printable(word.data) for word in node.argv[1:]) for node in named(tree_of(text, files), "job")]
