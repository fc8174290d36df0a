"""The task that `pixi run` names, after those that it depends on. Source: pixi's "Advanced tasks"."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from rules.core.errors import UnreadableError
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT
from rules.model.runners import wrappers
from rules.model.shell.run import Snippet, run_inline
from rules.model.world.context import Context
from rules.model.world.flags import split_flags
from rules.model.world.outcome import Outcome
from rules.model.world.programs import Series
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Node

_MANIFESTS = ("pixi.toml", "pyproject.toml")
_VALUED = ("-e", "--environment", "-m", "--manifest-path", "--color", "--auth-file")
_QUOTED_OR_LINE_END = regex(r"""("(?:\\.|[^"\\])*"|'[^']*')|(?<!\\)\n(?=\s*\S)""", re.S)
_TEMPLATE = regex(r"\{\{.*?\}\}")
_MAX_TASKS = 50


class _Task(Struct, frozen=True):
    place: Place
    command: str
    needs: tuple[str, ...]
    cwd: str
    env: dict[str, str]
    takes_arguments: bool


def run_pixi(node: Node, context: Context) -> Outcome:
    words = split_flags(node.argv[1:]).rest
    flags = split_flags(words[1:], valued=_VALUED)
    if not flags.rest or words[0].data not in ("run", "r") or flags.has("-x", "--executable", "-n", "--dry-run"):
        return wrappers.runner(node, context)
    given = flags.get("-m", "--manifest-path")
    path = context.locate(given.data) if given else _manifest_above(context)
    tasks = (context.project.parsed(path, _read_tasks, needed=False) if path else None) or {}
    name, inner = flags.rest[0].data, context.entering(f"pixi {flags.rest[0].data}")
    order = list(_in_order(tasks, name, set()))[-1 if flags.has("--skip-deps") else 0 :]
    # Which of several definitions holds depends on the environment and the platform.
    if path is None or inner is None or not order or any(len(tasks.get(each, ())) != 1 for each in order):
        return wrappers.runner(node, context)
    context.note(path)
    runs = Series()
    for each in order:
        if runs.status.may_pass:
            extra = flags.rest[1:] if each == name else ()
            outcome = _run(each, tasks[each][0], extra, runs.after(inner))
            node.children.append(Node(kind=Kind.SCRIPT, name=each, place=outcome.node.place, children=[outcome.node]))
            runs.add(outcome)
    return runs.outcome(node, runs.status.code or 1)


def _manifest_above(context: Context) -> str | None:
    parts = (context.cwd or "").split("/")
    paths = (posixpath.join("", *parts[:depth], name) for depth in range(len(parts), -1, -1) for name in _MANIFESTS)
    texts = ((path, context.project.text(path, needed=False)) for path in paths)
    return next((path for path, text in texts if text and (path.endswith("pixi.toml") or "tool.pixi" in text)), None)


def _in_order(tasks: dict[str, list[_Task]], name: str, seen: set[str]) -> Iterator[str]:
    if name not in seen and len(seen) < _MAX_TASKS:
        seen.add(name)
        for need in (need for task in tasks.get(name, ()) for need in task.needs):
            yield from _in_order(tasks, need, seen)
        yield name


def _run(name: str, task: _Task, extra: tuple[Text, ...], context: Context) -> Outcome:
    home = posixpath.dirname(task.place.path)
    env = {key: Text(HOLE if "$" in value else value, (task.place,)) for key, value in task.env.items()}
    env["PIXI_PROJECT_ROOT"] = Text(f"{ROOT}/{home}".rstrip("/"))
    context = context.within(cwd=context.within(cwd=home).folder(task.cwd), env=env, symbol=name)
    words = [] if task.takes_arguments else [shlex.quote(word.data) for word in extra]
    return run_inline([Snippet(" ".join([task.command, *words]), task.place)], context)


def _read_tasks(path: str, text: str) -> dict[str, list[_Task]]:
    import tomllib  # most reviews meet no pixi

    tasks: dict[str, list[_Task]] = {}
    try:
        document = tomllib.loads(text)
        manifest = document if path.endswith("pixi.toml") else document.get("tool", {}).get("pixi", {})
        features = [manifest, *manifest.get("feature", {}).values()]
        for table in (each for feature in features for each in (feature, *feature.get("target", {}).values())):
            for name, spec in table.get("tasks", {}).items():
                tasks.setdefault(name, []).append(_task(path, text, name, spec))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise UnreadableError("not a manifest that pixi accepts") from error
    return tasks


def _task(path: str, text: str, name: str, spec: Any) -> _Task:
    spec = {"cmd": spec} if isinstance(spec, str) else {"depends-on": spec} if isinstance(spec, list) else spec
    given, needs = spec.get("cmd", ""), spec.get("depends-on", spec.get("depends_on", []))
    if isinstance(given, str):  # to pixi's shell, a line end is only a space
        command = _QUOTED_OR_LINE_END.sub(lambda found: found[1] or " \\\n", given.strip())
    else:
        command = " ".join('"' + word.replace('"', '\\"') + '"' if re.search(r"\s", word) else word for word in given)
    return _Task(
        place=_place(path, text, name, command.count("\n")),
        command=_TEMPLATE.sub(HOLE, command),
        needs=tuple(need if isinstance(need, str) else need["task"] for need in (needs, [needs])[type(needs) is str]),
        cwd=str(spec.get("cwd", ".")),
        env={key: str(value) for key, value in spec.get("env", {}).items()},
        takes_arguments="args" in spec,
    )


def _place(path: str, text: str, name: str, more_lines: int) -> Place:
    """`tomllib` keeps no positions."""
    key, start = rf"""["']?{re.escape(name)}["']?""", max(text.find("tasks"), 0)
    start = text.rfind("\n", 0, start) + 1
    found = re.compile(rf"^ *{key} *=.*|tasks\.{key}\](?:.*\n){{1,9}}? *cmd *=.*", re.M).search(text, start)
    line = text.count("\n", 0, found.end()) + 1 + found[0].endswith(('"""', "'''")) if found else 1
    return Place(path, line, min(line + more_lines, text.count("\n") + 1))
