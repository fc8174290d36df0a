"""The machine of the rules that match shapes: it builds the launch tree, and lets every program end either way."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from rules.core.marks import NO_MARKS
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.machine import RUNNERS, Machine, new_context
from rules.model.runners.launching import run_below as _run_below
from rules.model.runners.wrappers import run_text as _run_text
from rules.model.world.context import Context
from rules.model.world.outcome import Outcome
from rules.model.world.programs import unknown_program
from rules.model.world.texts import Lines, Text
from rules.model.world.tree import Node, Word
from rules.repo.project import Project

_MAX_LISTER = 12_000
_FUEL_OF_LISTER = 1_500
_FIGURE = regex(r"\d[\d:.-]*[smhd]?")


@cache
def _machine() -> Machine:
    return Machine({**RUNNERS, "python": _traced, "pytest": _traced, "modal": _traced})


def _traced(node: Node, context: Context) -> Outcome:
    from rules.legacy.launch.modal import modal
    from rules.legacy.programs import pytest_run, python_script

    {"python": python_script.expand, "pytest": pytest_run.expand, "modal": modal}[node.name](node, context)
    return unknown_program(node, context)


def _spawn(argv: Sequence[Text], place: Place, context: Context) -> Outcome:
    env = {name: _plain(text) for name, text in context.env.items()}
    stdin = context.stdin and tuple(map(_plain, context.stdin))
    inner = replace(context, env=env, stdin=stdin, control=NO_MARKS, written={}, unheard=True)
    outcome = _machine().spawn([_plain(word) for word in argv], place, inner)
    node = outcome.node
    vague = replace(unknown_program(replace(node, argv=tuple(argv)), context), node=node, stderr=())
    if node.name == "python" and not context.unheard and (lines := _listed(node, inner)) is not None:
        return replace(vague, stdout=lines)
    is_known = node.name in ("git", "xargs") and not node.children and all(line.known for line in outcome.stdout)
    return replace(vague, stdout=outcome.stdout) if is_known else vague


def _listed(node: Node, context: Context) -> Lines | None:
    """What a small Python program prints about a data file."""
    words = [word.data for word in node.argv[1:] if word.data != "-u"]
    path = context.locate(words[0]) if words and not words[0].startswith("-") else None
    fed = [line.data for line in context.stdin or ()]
    source = context.project.text(path, needed=False) or "" if path else "\n".join([*words, *fed])
    if len(source) > _MAX_LISTER or "load" not in source:
        return None
    lines, files = context.project.derived(_printed, node.argv, node.place, context.cwd, context.stdin)
    context.files.update(files)
    return lines


def _printed(
    project: Project, argv: tuple[Text, ...], place: Place, cwd: str | None, stdin: Lines | None
) -> tuple[Lines | None, set[str]]:
    context = replace(new_context(project, healthy=True, wanted=frozenset(), cwd=cwd), stdin=stdin)
    context.play.fuel = _FUEL_OF_LISTER
    outcome = context.play.spawn(argv, place, context)
    is_known = outcome.status.may_pass and all(line.known for line in outcome.stdout)
    return tuple(map(_plain, outcome.stdout)) if is_known else None, context.files


def _plain(text: Text) -> Text:
    return Text(text.data, text.origins) if text.marks or text.rows else text


def outlining(context: Context) -> Context:
    context.play.spawn, context.play.spent = _spawn, context.project.derived(_steps_spent)
    return context if context.unheard else replace(context, unheard=True)


def _steps_spent(project: Project) -> Counter[str]:
    return Counter()


def launch(argv: Sequence[Word], place: Place, context: Context) -> Node:
    return _spawn([Text.of(word) for word in argv], place, outlining(context)).node


def run_below(node: Node, argv: Sequence[Word], context: Context) -> None:
    _run_below(node, [Text.of(word) for word in argv], outlining(context))


def run_text(node: Node, text: Word, context: Context) -> None:
    _run_text(node, Text.of(text), outlining(context))


def shareable(word: Word) -> Text:
    """Callers pass the same text on by different lines. Only for a figure are those lines evidence."""
    kept = 0 if HOLE in word.data else 1
    return Text(word.data, word.origins if _FIGURE.fullmatch(word.data) else word.origins[:kept])
