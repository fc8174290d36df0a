"""What one job hands to the next through `needs.<job>.outputs`."""

import re
from collections.abc import Sequence
from functools import partial

from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.model.ci.data import Datum, Json, as_text, datum_of, record
from rules.model.ci.github.expressions import Contexts, condition_of
from rules.model.ci.github.progress import StepOutputs
from rules.model.ci.mentions import files_named
from rules.repo.project import Project
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_STEP_OUTPUT = regex(r"\$\{\{\s*steps\.([\w-]+)\.outputs\.([\w-]+)\s*\}\}")
_LITERAL = regex(r"""echo +(?:'([\w-]+)=([^'\n]*)'|"([\w-]+)=((?:[^"\\$`\n]|\\")*)") *>> *"?\$\{?GITHUB_OUTPUT""")
_PRINTS_FILE = regex(
    r"""\$\( *(?:cat +|< *|[jy]q +(?:-[\w-]++ +)*['"]?(?P<keys>\.[\w.]*)['"]? +(?:< *)?)"?(?P<file>[\w./-]+)"?"""
    r"""(?: *\| *jq +(?:-[\w-]++ *)*['"]?(?P<piped>\.[\w.]*)?['"]?)? *\)"""
)


def needs_context(project: Project, jobs: Yaml, contexts: Contexts) -> Datum:
    def outputs(job: Yaml) -> Datum:
        each = {name: partial(_output, project, job, value, contexts) for name, value in job["outputs"].fields.items()}
        return record({"outputs": record(each, complete=False)}, complete=False)

    return record({key: partial(outputs, job) for key, job in jobs.fields.items()}, complete=False)


def _output(project: Project, job: Yaml, value: Yaml, contexts: Contexts) -> Datum:
    reference = _STEP_OUTPUT.fullmatch((value.text or "").strip())
    if not reference:
        return contexts.read(value)
    step = next((step for step in job["steps"] if step["id"].text == reference[1]), None)
    if step is None or not step["run"].text:
        return None
    name, script = reference[2], as_text(contexts.read(step["run"]))
    assignments = [line for line in script.split("\n") if f"{name}=" in line]
    literal = _LITERAL.match(assignments[0]) if len(assignments) == 1 and not step["if"] else None
    if literal and HOLE not in literal[0]:
        return Value(literal[2] or (literal[4] or "").replace('\\"', '"'), (step["run"].place,))
    if len(printed := list(_PRINTS_FILE.finditer(script))) == 1 and script.count("$(") == 1 and len(assignments) <= 2:
        return _file_content(project, printed[0]["file"], printed[0]["keys"] or printed[0]["piped"] or "")
    return _python_rows(project, script, name)


def _file_content(project: Project, word: str, keys: str) -> Datum:
    path = project.locate(word)
    if not path or not path.endswith((".json", ".yml", ".yaml")) or not (table := project.parsed(path, parse_yaml)):
        return None
    for key in filter(None, keys.split(".")):
        table = table[key]
    return Value(Json(datum_of(table))) if table.items or table.fields else None


def _python_rows(project: Project, script: str, output: str) -> Datum:
    """The script picks among its table's rows and may add others, so an unknown row follows them."""
    from rules.model.ci.tables import rows_behind

    scripts = [path for path in files_named(project, script) if path.endswith(".py")]
    if len(scripts) != 1 or not re.search(rf"\b{re.escape(output)}\b", project.text(scripts[0], needed=False) or ""):
        return None
    rows = project.derived(rows_behind, scripts[0])
    return Value(Json(Value([*rows, record({}, complete=False)]))) if rows else None


def runs_after(needed: Yaml, key: str, steps: Sequence[StepOutputs], job: Yaml) -> bool | None:
    """Whether a job's `if` holds, once the job that it needs has passed and its steps have set these outputs."""
    ended = {step.step: record({"outputs": record(step.outputs, complete=False)}, complete=False) for step in steps}
    inside = Contexts({"steps": record(ended, complete=False)})
    outputs = record({name: inside.read(value) for name, value in needed["outputs"].fields.items()})
    needs = record({key: record({"outputs": outputs, "result": Value("success")})}, complete=False)
    return Contexts({"needs": needs}).holds(condition_of(job["if"]))
