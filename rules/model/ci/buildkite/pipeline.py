"""Buildkite. Each step is a job of its own, and so is each retry: their limits never add up.

Sources: the Command step page, and the default files of `buildkite-agent pipeline upload`.
"""

import re
import shlex
from collections.abc import Iterator
from functools import partial
from itertools import islice, product

from msgspec.structs import replace

from rules.core.regex import regex
from rules.core.values import ROOT, Value
from rules.model.ci.blocks import ERREXIT, Blocks, snippet
from rules.model.ci.buildkite.templates import commands_in, has_expressions
from rules.model.ci.buildkite.uploading import uploaded
from rules.model.ci.handed import may_start_tests
from rules.model.ci.lane import MAX_ROWS, Lane, Trigger, unreadable_lane
from rules.model.ci.limits import MINUTE, limit_from
from rules.model.ci.variables import expanded, texts, with_variables
from rules.model.shell.run import Snippet
from rules.model.world.tree import Environment, Kind, Loss, Node, Word
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_FILE = regex(r"(\.buildkite/.*|\.?buildkite)\.(ya?ml|j2|jinja2?)|\.?buildkite(/pipeline)?\.(ya?ml|json)")
_MATRIX_VALUE = regex(r"\{\{ *(matrix(?:\.[\w-]+)?) *\}\}")
_BUILT_IN = {"CI": Value("true"), "BUILDKITE": Value("true"), "BUILDKITE_BUILD_CHECKOUT_PATH": Value(ROOT)}


def pipeline_files(project: Project) -> list[str]:
    return [path for path in project.paths if "buildkite" in path and _FILE.fullmatch(path)]


def read_pipeline(project: Project, path: str) -> list[Lane]:
    text = project.text(path) or ""
    if not re.search("command|plugins", text):
        return []
    is_template = "{%" in text or not path.endswith(("yml", "yaml", "json"))
    pipeline = (
        None if is_template and has_expressions(text) else project.parsed(path, parse_yaml, needed=not is_template)
    )
    if pipeline is None and not is_template:
        return [unreadable_lane(project, "buildkite", path)]
    if pipeline is None:
        lane = unreadable_lane(project, "buildkite", path, "it is a template, which is not rendered")
        return [lane] if may_start_tests(project, commands_in(text), path) else []
    steps = _command_steps(pipeline if pipeline.items else pipeline["steps"])
    return [_lane(project, pipeline, step, row) for step in steps for row in _rows(step["matrix"])]


def _command_steps(steps: Yaml) -> Iterator[Yaml]:
    for step in steps:
        if step["skip"].text not in (None, "false"):
            continue
        if step["steps"]:
            yield from _command_steps(step["steps"])
        elif step["command"] or step["commands"] or step["plugins"]:
            yield step
            yield from _watched_steps(step)


def _watched_steps(step: Yaml) -> Iterator[Yaml]:
    """The steps that the monorepo-diff plugin starts when their paths change."""
    for watch in _watches(step):
        yield from map(_with_env_as_mapping, _command_steps(watch["config"]))


def _watches(step: Yaml) -> list[Yaml]:
    plugins = (each for listed in step["plugins"] for name, each in listed.fields.items() if "monorepo-diff" in name)
    return [watch for plugin in plugins for watch in plugin["watch"]]


def _only_starts_steps(step: Yaml) -> bool:
    """Whether all that its plugin starts are lanes of their own."""
    watches = _watches(step)
    return bool(watches) and all(any(_command_steps(watch["config"])) for watch in watches)


def _with_env_as_mapping(step: Yaml) -> Yaml:
    """That plugin takes a list of `NAME=value`."""
    pairs = ((item, *(item.text or "").partition("=")) for item in step["env"].items)
    env = {name: replace(item, text=value) for item, name, equals, value in pairs if equals}
    return replace(step, fields=step.fields | {"env": Yaml(step["env"].place, fields=env)}) if env else step


def _rows(matrix: Yaml) -> list[dict[str, Word]]:
    def named(values: Yaml) -> dict[str, Yaml]:
        return {f"matrix.{key}": value for key, value in values.fields.items()} or {"matrix": values}

    def word(node: Yaml) -> Word:
        return Value(node.text or "", (node.place,))

    if not matrix:
        return [{}]
    axes = named(matrix["setup"] or matrix)
    combinations = islice(product(*axes.values()), MAX_ROWS)
    rows = {tuple(value.text for value in row): dict(zip(axes, map(word, row), strict=True)) for row in combinations}
    for adjustment in islice(matrix["adjustments"], MAX_ROWS):
        values = named(adjustment["with"])
        key = tuple(values[axis].text if axis in values else None for axis in axes)
        if adjustment["skip"].text in (None, "false"):
            rows.setdefault(key, {axis: word(value) for axis, value in values.items()})
        else:
            rows.pop(key, None)
    return list(rows.values())


def _lane(project: Project, pipeline: Yaml, step: Yaml, row: Environment) -> Lane:
    def filled(node: Yaml) -> str:
        return expanded(node, row, _MATRIX_VALUE).data

    label, agents = step["label"] or step["name"], step["agents"] or pipeline["agents"]
    job = step["key"].text or step["id"].text or label.text or next(iter(texts(_commands(step))), "step")
    changed = step["if_changed"]
    return Lane(
        project=project,
        system="buildkite",
        path=pipeline.place.path,
        job=job,
        title=filled(label) or job,
        place=replace(step.place, end_line=step.place.line),
        spec=step,
        lay_out=partial(_lay_out, job, pipeline, step, row),
        triggers={"build": Trigger(texts(changed["include"] or changed), texts(changed["exclude"]))},
        runner=tuple(map(filled, agents.fields.values() or agents)),
        image=filled(_container(step)["image"] or step["image"]) or None,
        matrix={key.rpartition(".")[2]: value.data for key, value in row.items()},
        needs=texts(step["depends_on"]),
        condition=step["if"].text,
        sources=(pipeline["env"],),
    )


def _commands(step: Yaml) -> Yaml:
    return step["commands"] or step["command"]


def _container(step: Yaml) -> Yaml:
    """The settings of the plugin that runs the step in a container."""
    for plugins in step["plugins"]:
        for name, settings in plugins.fields.items():
            if name.startswith("kubernetes"):
                return next(iter(settings["podSpec"]["containers"]), settings)
            if name.startswith("docker") and "login" not in name:
                return settings
    return Yaml(step.place)


def _lay_out(job: str, pipeline: Yaml, step: Yaml, row: Environment, blocks: Blocks) -> Node:
    def filled(node: Yaml) -> Yaml:
        return replace(node, text=expanded(node, row, _MATRIX_VALUE, keep=True).data)

    own = replace(step["env"], fields={name: filled(value) for name, value in step["env"].fields.items()})
    env = with_variables(_BUILT_IN, pipeline["env"], own)
    minutes, place = step["timeout_in_minutes"], replace(step.place, end_line=step.place.line)
    limit = limit_from(expanded(filled(minutes), env), minutes.place, "timeout_in_minutes", MINUTE)
    root = Node(kind=Kind.LANE, name=job, place=place, symbol=job, env=env, limit=limit, loss=_soft_fail(step))
    pieces = [snippet(expanded(line, row, _MATRIX_VALUE, keep=True), line) for line in _commands(step)]
    container = _container(step)
    if not pieces and (argv := [*container["command"], *container["args"]]):
        pieces = [Snippet(shlex.join(filled(word).text or "" for word in argv), argv[-1].place)]
    if not pieces:
        root.opaque = None if _only_starts_steps(step) else "a plugin decides what it runs"
        return root
    if any("$" in piece.text for piece in pieces) and not blocks.project.search(["-no-interpolation"], "*buildkite*"):
        pieces = uploaded(pieces, with_variables(_BUILT_IN, pipeline["env"]), {name: env[name] for name in own.fields})
    blocks.job = job
    cwd = blocks.context.folder(step["working_dir"].text or ".")
    root.children = [blocks.run(pieces, env, cwd, ERREXIT)]
    return root


def _soft_fail(step: Yaml) -> Loss | None:
    setting = step["soft_fail"]
    covers_failed_tests = setting.text == "true" or any(entry["exit_status"].text in ("*", "1") for entry in setting)
    return Loss("continue-on-error", setting.place) if covers_failed_tests else None
