"""A shell assignment whose value nothing reads."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.scenes import scripts_in
from rules.facts.view import View
from rules.legacy.launch.shell_sources import blocks_in
from rules.legacy.upkeep.shell_liveness import Dead, Liveness, Names
from rules.model.shell.files import is_shell_script
from rules.model.shell.run import Inline
from rules.repo.project import Project
from rules.syntax.shell import tree as sh
from rules.syntax.shell.parser import parse_script, parse_snippet

# The shell itself reads these, or they are nearly always exported already.
_SPECIAL = regex(
    r"_.*|IFS|PS\d|OPT(IND|ARG|ERR)|SECONDS|RANDOM|TIMEFORMAT|GLOBIGNORE|REPLY|COMPREPLY|BASH\w*|HOME|USER|SHELL|TERM|TZ"
    r"|LANG|LC_\w+|TMPDIR|(PYTHON|LD_LIBRARY_|LIBRARY_|C|MAN|CD|CLASS|PKG_CONFIG_|CMAKE_PREFIX_)?PATH|LD_PRELOAD"
    r"|(CUDA|ROCM)_(HOME|PATH)|(?i:https?_proxy|no_proxy)"
)
_HARMLESS_VALUE = regex(r"""["']?(|0|1|-1|false|true|none|unknown|\(\s*\)|\$\{?\d\}?|.*\\(033|e|x1b)\[.*)["']?""", re.I)
_LABEL = regex(r"(^|_)(name|dir|root|include)$", re.IGNORECASE)
_SAMPLES = regex(r"(^|/)(examples?|recipes?|tutorials?|docs?)/")
_LAUNCHING_FILES = ("*.sh", "*.bash", "*.sbatch", "*.slurm", "*.yml", "*.yaml", "*.py", "*Dockerfile*", "*Jenkinsfile*")
_ASSIGNMENT = regex(r"^\s*(- )?\w+=", re.MULTILINE)
_CONVENTION = 2
_MAX_LINES = 3000
_MAX_NEIGHBOURS = 40


def check(view: View) -> Iterator[Defect | Undecided]:
    project = view.project
    for path in (path for path in scripts_in(view) if not _SAMPLES.search(path)):
        liveness = project.derived(_liveness, path)
        if liveness is None:
            yield Undecided(path=path, reason="the script is too long, or could not be read")
            continue
        for same in _by_variable(each for each in liveness.dead if _matters(each) or _lost_its_reader(view, each)):
            if same[-1].is_local or not _may_be_read_elsewhere(project, path, same[-1]):
                yield _defect(view, same, same[-1].function)
    for block, _ in blocks_in(view, _ASSIGNMENT):
        yield from (_defect(view, same, block.symbol) for same in _by_variable(_dead_in_block(project, block)))


def _liveness(project: Project, path: str) -> Liveness | None:
    script = project.parsed(path, parse_script)
    if script is None or script.body.place.end_line > _MAX_LINES:
        return None
    return Liveness(script, _read_by_sources(project, script))


def _by_variable(dead: Iterable[Dead]) -> Iterator[list[Dead]]:
    ordered = sorted(dead, key=lambda each: (each.function, each.assign.name, each.assign.place))
    return (list(group) for _, group in groupby(ordered, lambda each: (each.function, each.assign.name)))


def _matters(dead: Dead) -> bool:
    """Defensive initial values, colour tables, named arguments and output that is captured to hide it do no harm."""
    name, value = dead.assign.name, dead.assign.value
    if _SPECIAL.fullmatch(name) or (re.search(rf"\$\{{?{name}\b", value.text) and not dead.overwritten_by):
        return False
    if dead.overwritten_by.value.text == value.text if dead.overwritten_by else _LABEL.search(name):
        return False
    if not dead.overwritten_by and value.text.lstrip("\"'").startswith(("http://", "https://")):
        return False  # an address that is kept at hand
    if _HARMLESS_VALUE.fullmatch(value.text):
        return not dead.overwritten_by and name.isupper() and value.text.strip("\"'") == "1"
    return bool(dead.overwritten_by) or not any(isinstance(part, sh.Substitution) for part in sh.walk(value))


def _lost_its_reader(view: View, dead: Dead) -> bool:
    """An argument or a setting that had an effect before the change: callers still pass it, and it now does nothing."""
    name, path = dead.assign.name, dead.assign.place.path
    is_input = re.match(rf"\"?\$\{{?(\d|{name}:?[-=])", dead.assign.value.text)
    if not is_input or _SPECIAL.fullmatch(name) or view.base is None or path not in view.base:
        return False
    if not is_shell_script(view.base, path):
        return False
    before = view.base.derived(_liveness, path)
    if before is None or (dead.function, name) not in before.live:
        return False
    return all((old.function, old.assign.name) != (dead.function, name) for old in before.dead)


def _dead_in_block(project: Project, block: Inline) -> Iterator[Dead]:
    """A name that the CI file uses anywhere else may be exported by the job, or read by text that is pasted in."""
    place = block.pieces[0].place
    items = tuple(item for piece in block.pieces for item in parse_snippet(piece.text, piece.place).body.items)
    script = sh.Script(sh.Block(place, items), ())
    for dead in Liveness(script, _read_by_sources(project, script)).dead:
        name = dead.assign.name
        if not _matters(dead) or name in dict(block.env) or HOLE in dead.assign.value.text:
            continue
        if dead.overwritten_by:
            if not any(HOLE in piece.text for piece in block.pieces):
                yield dead
        elif not re.search(rf"\b{name}\b(?!=)", project.text(place.path) or "") and not _has_other_reader(
            project, place.path, name, "\n".join(piece.text for piece in block.pieces)
        ):
            yield dead


def _has_other_reader(project: Project, path: str, name: str, text: str) -> bool:
    """Whether a script that this text calls mentions the variable."""
    called = {file for word in set(re.findall(r"[\w.-]+\.(?:sh|bash|py)\b", text)) for file in project.named(word)}
    read = re.compile(rf"\b{name}\b" if name.isupper() else rf"\$\{{?{name}\b")
    others = sorted(called - {path})[:_MAX_NEIGHBOURS]
    return any(read.search(project.text(other, needed=False) or "") for other in others)


def _read_by_sources(project: Project, script: sh.Script) -> dict[sh.Simple, Names]:
    found = {}
    for node in sh.walk(script.body):
        if isinstance(node, sh.Simple) and node.program in ("source", ".") and isinstance(node.words[-1], sh.Phrase):
            paths = project.named(node.words[-1].text.strip("\"'").rpartition("/")[2])
            text = "\n".join(project.text(path, needed=False) or "source " for path in paths)
            if paths and not re.search(r"^\s*(source|\.|eval) |\$\{!\w+\}|\bset -\w*a", text, re.M):
                found[node] = frozenset(re.findall(r"\w+", text))
    return found


def _may_be_read_elsewhere(project: Project, path: str, dead: Dead) -> bool:
    """By a file that runs, sources or parses this one, and so may have exported the name; or by one that it calls."""
    name, own_name = dead.assign.name, path.rpartition("/")[2]
    script = project.parsed(path, parse_script)
    commands = (node for node in (script.body.items if script else ()) if not isinstance(node, sh.Function))
    is_library = all(isinstance(n, sh.Simple) and n.program in ("", "set", "export", "readonly") for n in commands)
    if (is_library and not dead.overwritten_by) or _has_other_reader(project, path, name, project.text(path) or ""):
        return True
    if not dead.overwritten_by and re.search(rf"(?m)^\s*# *\S.*\$\{{?{name}\b", project.text(path) or ""):
        return True  # kept for a command that is commented out
    if not dead.overwritten_by and name.isupper() and _is_a_convention(project, path, name):
        return True
    callers = [other for other in project.search([own_name], *_LAUNCHING_FILES) if other != path]
    if len(callers) > _MAX_NEIGHBOURS:
        return True
    word, sourcing = re.compile(rf"\b{name}\b"), re.compile(rf"(source|\.) +\S*{re.escape(own_name)}")
    for other in callers:
        theirs = project.text(other, needed=False) or ""
        is_sourced = sourcing.search(theirs)
        if (word.search(theirs) and (name.isupper() or is_sourced)) or (is_sourced and not dead.overwritten_by):
            return True
    return False


def _is_a_convention(project: Project, path: str, name: str) -> bool:
    """Other scripts set it and never read it: some tool takes it from their text, or it is the project's habit."""
    sets, reads = re.compile(rf"(?m)^\s*{name}="), re.compile(rf"\$\{{?{name}\b|\b(export|declare) .*\b{name}\b")
    others = [other for other in project.search([f"{name}="], "*.sh") if other != path][:_MAX_NEIGHBOURS]
    texts = (project.text(other, needed=False) or "" for other in others)
    return sum(bool(sets.search(text)) and not reads.search(text) for text in texts) >= _CONVENTION


def _defect(view: View, same: list[Dead], symbol: str) -> Defect:
    dead = same[-1]
    name, later = dead.assign.name, dead.overwritten_by
    if later:
        what = f"This value of {code(name)} is never used: {code(later.place)} replaces it before anything reads it."
        advice = "Which of the two is meant?"
    else:
        what = f"Nothing reads {code(name)} after this line" + ("." if dead.is_local else ", and it is not exported.")
        advice = "Was it meant to reach a command, or can it go?"
        if _lost_its_reader(view, dead):
            advice = "It had an effect before this change. Restore its use, or remove it?"
    others = (other.assign.place.noted("likewise") for other in same[:-1])
    return Defect(
        place=dead.assign.place,
        symbol=symbol,
        subject=name,
        message=f"{what} {advice}",
        gist=f"the value given to {code(name)} is never used",
        related=(*([later.place.noted("replaces it")] if later else []), *others),
        kind="" if later else "never read",
        habit_at=2,
    )


_SCRIPT = """
    #!/bin/bash
    set -e
    MAX_JOBS=8
    python setup.py build_ext
    pytest tests
"""

RULE = Rule(
    id="dead-assignment",
    severity=Severity.LOW,
    summary="A shell assignment is dead on every path",
    explanation="""
        The variable is assigned again before anything reads it, or nothing reads it and it is not exported. Whoever
        tunes that line later changes nothing: the cap, the job count or the device list never takes effect.
        The finding is at the dead line, even where the change that killed it lies elsewhere.

        Export the variable, use it, or remove the line.
    """,
    stays_quiet="""
        - A variable that is exported, or that a sourced, sourcing, calling or called script may read.
        - Whatever `eval`, `${!name}`, a trap or an unknown sourced file may read.
        - A defensive initial value such as `""` or `0`, a table of colours, and output that is captured only to
          hide it. An argument or a `${NAME:-default}` setting, unless this change takes away its last reader.
        - A line that is merely repeated, an unused name, folder or address, and scripts among the examples.
        - In a CI file, a variable that the file names elsewhere, since it may be part of the job's environment.
    """,
    flagged=Example(files={"ci/build.sh": _SCRIPT}, at="ci/build.sh:3"),
    quiet=Example(files={"ci/build.sh": _SCRIPT.replace("MAX_JOBS", "export MAX_JOBS")}),
    check=check,
    yields_to=("lost-exit-status",),
)
