"""The half of `lost-exit-status` that reads the launch tree: shell scripts, recipes and CI steps."""

import re
import sys
from collections.abc import Iterator
from itertools import dropwhile

from msgspec import Struct

from rules.core import roles
from rules.core.announcements import Step
from rules.core.finding import Defect, Edit, Severity, Undecided
from rules.core.place import MAX_LINES, Place
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.facts.lanes import Lane, lanes_in
from rules.facts.view import View
from rules.legacy.launch.shell_sources import scripts_affected
from rules.legacy.launch.survey import Survey, survey, what_if
from rules.legacy.launch.trees import root_of
from rules.legacy.programs.python_script import script_of
from rules.legacy.verdicts.later_steps import is_log_read_later, step_around, text_after, written
from rules.model.native.known import checks_collectives, is_diagnostic
from rules.model.native.sources import sources_of
from rules.model.shell import text_tools
from rules.model.shell.files import SUFFIXES, is_bash
from rules.model.shell.run import InlineNode
from rules.model.world.context import Context
from rules.model.world.kinds import is_chore, is_named_as_test, is_test, is_workload, only_lists, runs_tests, short_form
from rules.model.world.tree import Kind, Loss, Node
from rules.repo.project import Project

_WORDING = {
    "pipe": (
        "its output is piped on without `pipefail`, so the last command's status counts",
        "Add `set -o pipefail`.",
    ),
    "or-true": ("what follows `||` succeeds", "Should the failure count?"),
    "later-command": (
        "nothing looks at its status and `set -e` is not in force there, so a later command's status wins",
        "Stop on failure, or collect the statuses and exit with them?",
    ),
    "and-list": (
        "`set -e` ignores a failure to the left of `&&`, and the script goes on",
        "Put it on a line of its own?",
    ),
    "condition": (
        "the branch that handles the failure does not make the script fail",
        "Exit with 1 there, or at the end?",
    ),
    "background": ("it runs in the background and nothing waits for it", "Keep `$!` and `wait` for it?"),
    "bare-wait": (
        "it runs in the background, and `wait` does not return its status",
        "Wait for each process id in turn?",
    ),
    "unread-status": ("its status is saved but never reaches `exit`", "Exit with it?"),
    "substitution": (
        "the status of its `$(...)` is discarded",
        "Assign the output on a line of its own, and check it?",
    ),
    "continue-on-error": ("{setting} lets it fail", "Should the failure count?"),
    "find-exec": ("`find` ignores the status of what `-exec ... \\;` runs", "Pipe the names to `xargs` instead?"),
    "ignored-by-make": ("the `-` before the recipe line tells make to ignore it", "Should the failure count?"),
    "ignored-by-tox": ("tox is told to ignore it", "Should the failure count?"),
}
_SETTINGS = {
    "gitlab": "`allow_failure`",
    "buildkite": "`soft_fail`",
    "azure": "`continueOnError`",
    "jenkins": "the step",
}
_SERVES_CI = regex(r"(^|[/_.-])(ci|qa|nightly|github|gitlab|buildkite|jenkins|sbatch|run[-_]\w*tests?)([/_.-]|$)")
_DELIBERATE = ("or-true", "continue-on-error", "condition", "substitution", "unread-status")
_KILL_REACH = 5
_TOLERANCE_KEYS = ("continue-on-error", "allow_failure", "soft_fail", "continueOnError")
_CUSTOM = 2
_OF_THE_SHELL = ("pipe", "later-command", "and-list", "bare-wait", "background")
"""Faults in how a whole script is written. One more test there follows its custom, and is no news."""
_ADVISORY = regex(
    r"experimental|optional|non[-_ ]?(blocking|gating|voting)|informational|advisory|allow(ed)?[-_ ](to[-_ ])?fail"
    r"|flaky|quarantin|xfail|known[-_ ]fail|unstable|best[-_ ]effort|warm[-_ ]?up|debug|diagnos|coverage|durations",
    re.IGNORECASE,
)
_CHECKS = regex(r"^\s*assert\b|\bassert_\w*(close|equal)\(", re.M)
_TEST_STEP = regex(r"(?<![a-z])(tests?|smoke|verify|validat\w+|correctness)(?![a-z])", re.I)
_REPORT_FILE = regex(r"(?:junit-?xml|json-report-file|output-junit|report-log|gtest_output)[= ]+\"?(?:xml:)?([^\s\"]+)")
_PARSES_JUNIT = regex(r"ElementTree|junitparser|lxml|minidom")
_EXITS_WITH_VERDICT = regex(r"\b(exit|SystemExit)\((?!0?\))")
_REPORT_READERS = regex(
    r"test-reporter|publish-unit-test-result|fail_on_failure|failTaskOnFailedTests|^\s*junit\b", re.M
)


class _Lost(Struct, frozen=True):
    loss: Loss
    test: Node
    holder: Node
    """The node that has the loss: the test, or a script, step or job around it."""
    above: tuple[Node, ...]
    lane: Lane | None


def shell_statuses(view: View) -> Iterator[Defect | Undecided]:
    project = view.project
    lanes = [lane for lane in lanes_in(view) if lane.system != "script"]
    roots: list[tuple[Node, Lane | None]] = [(root_of(lane), lane) for lane in lanes]
    launched = {node.place.path for root, _ in roots for node, _ in root.walk()}
    for path in scripts_affected(view):
        if path not in launched and _stands_alone(project, path) and (seen := survey(project, path)):
            roots.append((seen.node, None))
            if seen.unsure:
                yield Undecided(path=path, reason=seen.unsure)
    groups: dict[tuple[str, str, str], dict[Place, _Lost]] = {}
    for root, lane in roots:
        for lost in _losses(project, root, lane):
            key = (lost.loss.place.path, lost.holder.symbol, lost.loss.cause)
            groups.setdefault(key, {}).setdefault(lost.holder.place, lost)
        for node, _ in root.walk():
            if node.opaque and node.kind is not Kind.STEP and not node.argv[1:] and _may_hold_a_test(project, node):
                yield Undecided(path=node.place.path, symbol=node.symbol or None, reason=node.opaque)
    for (path, symbol, cause), group in groups.items():
        losses = sorted((group[place] for place in sorted(group)), key=lambda lost: _follows_custom(view, lost))
        if not _follows_custom(view, losses[0]):
            yield _defect(project, losses)
        else:
            yield Undecided(path=path, symbol=symbol, subject=cause, reason="the project's other steps do the same")


def _follows_custom(view: View, lost: _Lost) -> bool:
    """A new step that may fail, where test steps already do. A step that used to count is another matter."""
    if view.base is None or lost.loss.cause != "continue-on-error":
        return False
    step = lost.holder
    before = view.base.derived(_steps_of_ci) if view.base.search(_TOLERANCE_KEYS, "*.yml", "*.yaml") else []
    counted_before = any(key == (step.place.path, step.symbol, step.name) and not may_fail for key, may_fail in before)
    return not counted_before and len({key for key, may_fail in before if may_fail}) >= _CUSTOM


def _steps_of_ci(project: Project) -> list[tuple[tuple[str, str, str], bool]]:
    """The jobs and steps that run tests, in the files that let any step fail; and whether each may fail."""
    lanes = lanes_in(View(project, frozenset(project.search(_TOLERANCE_KEYS, "*.yml", "*.yaml"))))
    return [
        ((node.place.path, node.symbol, node.name), bool(node.loss and node.loss.cause == "continue-on-error"))
        for lane in lanes
        for node in (root_of(lane), *root_of(lane).children)
        if runs_tests(node)
    ]


def _may_hold_a_test(project: Project, node: Node) -> bool:
    """A step that installs something casts no doubt on the other steps of its job."""
    return not isinstance(node, InlineNode) or runs_tests(node) or "test" in written(project, node.place).lower()


def _stands_alone(project: Project, path: str) -> bool:
    """Whether it is a test script, and nothing sources it or starts it with options of its own."""
    if roles.is_benchmark(path) and not roles.is_ci(path):
        return False
    name = path.rpartition("/")[2]
    pattern = re.compile(rf"(\bsource|^\s*\.|sh +-\w*e\w*( \w+)?) +\S*{re.escape(name)}", re.MULTILINE)
    others = project.search([name], "*.yml", "*.yaml", "*Jenkinsfile*", *(f"*{suffix}" for suffix in SUFFIXES))
    return not any(pattern.search(project.text(other, needed=False) or "") for other in others if other != path)


def _losses(project: Project, root: Node, lane: Lane | None) -> Iterator[_Lost]:
    found, counted_runs = [], set()
    for node, above in root.walk():
        if not (node.argv or node.kind is Kind.TEST):
            continue
        chain = (*above, node)
        holder = next((each for each in chain if each.loss), None)
        if holder is None or holder.loss is None:
            counted_runs.add(_command(node))
        elif _is_judged(project, chain, holder.loss, lane):
            found.append(_Lost(holder.loss, node, holder, chain[: chain.index(holder)], lane))
    # A test that is also run where its failure counts is being retried, or warmed up.
    once = (lost for lost in found if lost.loss.cause == "bare-wait" or _command(lost.test) not in counted_runs)
    yield from (lost for lost in once if not _is_excused(project, lost))
    if lane and not found and not any(is_test(node) for node, _ in root.walk()):
        yield from _tolerated_job(root, lane)


def _command(node: Node) -> tuple[object, ...]:
    words = tuple(word.data for word in node.argv if not word.data.startswith("-"))
    settings = tuple(sorted((name, word.data) for name, word in node.env.items()))
    return node.name, words, settings


def _is_judged(project: Project, chain: tuple[Node, ...], loss: Loss, lane: Lane | None) -> bool:
    """Whether the last of these nested commands is one whose failure should fail the job."""
    node = chain[-1]
    if loss.cause not in _WORDING:
        return False
    if loss.cause in ("background", "substitution"):
        return is_test(node) and node.name in ("pytest", "ctest")  # anything else may be a server, or a query
    if is_test(node):
        # A list of programs that no CI runs is mostly for a person, who watches the output.
        is_suite = node.name in ("pytest", "ctest") or any(word.data == "unittest" for word in node.argv)
        is_list = loss.cause == "later-command" or (loss.cause == "pipe" and not is_named_as_test(node.place.path))
        return lane is not None or is_suite or not is_list or _SERVES_CI.search(node.place.path) is not None
    if lane is None:
        return False
    if _is_checking_program(project, chain, loss, lane):
        return True
    if loss.cause in _DELIBERATE or not roles.is_test(node.place.path):
        return False
    words = [word.data for word in node.argv[1:4]] if node.name == "python" else []
    runs_module = "-m" in words[:2] and sys.stdlib_module_names.isdisjoint(words)
    return is_workload(node) or (runs_module and loss.cause == "pipe")


def _is_checking_program(project: Project, chain: tuple[Node, ...], loss: Loss, lane: Lane) -> bool:
    """A test by what it does: it checks results and lives among tests, or is built here and started by a test step."""
    node, step = chain[-1], step_around(chain)
    if node.children or not node.argv or only_lists(node) or is_chore(short_form(node).rpartition(" ")[2]):
        return False
    if node.name == "python":
        path = script_of(node.argv, Context(project, node.cwd))
        return bool(path and roles.is_test(path) and _CHECKS.search(project.text(path, needed=False) or ""))
    if checks_collectives(node):
        return True
    if "/" not in node.argv[0].data or HOLE in node.name or is_diagnostic(node.name):
        return False
    is_benchmark = roles.is_benchmark(node.argv[0].data)
    has_ranks = any(outer.multi_rank for outer in chain) and not is_benchmark
    names = f"{step.name if step else ''} {lane.job if has_ranks else ''}"
    is_among_tests = roles.is_test(node.argv[0].data) and not is_benchmark
    is_meant_as_test = (_TEST_STEP.search(names) and loss.cause not in _DELIBERATE) or is_among_tests
    return is_meant_as_test and bool(project.derived(sources_of, node.name, node.place.path))


def _tolerated_job(root: Node, lane: Lane) -> Iterator[_Lost]:
    """A job that is named for tests, which we cannot see, and whose every command is allowed to fail."""
    steps = [step for step in root.children if step.kind is Kind.STEP and step.children]
    names = " ".join([lane.job, lane.title, *(step.name for step in steps)])
    if len(steps) == 1 and (loss := steps[0].loss) and re.search(r"tests?$", lane.job) and not _ADVISORY.search(names):
        yield _Lost(loss, steps[0], steps[0], (root,), lane)


def _is_excused(project: Project, lost: _Lost) -> bool:
    loss, lane = lost.loss, lost.lane
    if loss.output_checked and loss.cause != "pipe" and not _misses_a_crash(project, lost):
        return True
    if loss.cause == "pipe" and loss.output_checked and "tee" not in written(project, loss.place):
        return True  # the pipe's last command is the verdict
    if _is_killed(project, loss.place):
        return True
    if lane is None:
        return False
    steps = [node for node in (*lost.above, lost.holder) if node.kind is Kind.STEP]
    specs = [spec for spec in lane.spec["steps"] if any(spec.place == step.place for step in steps)]
    if any("failure()" in (spec["if"].text or "") for spec in (lane.spec, *specs)):
        return True
    if _REPORT_FILE.search(" ".join(word.data for word in lost.test.argv)) and _has_a_collector(project, lost, lane):
        return True
    if loss.cause not in _DELIBERATE:
        return False
    if _ADVISORY.search(" ".join([lane.job, lane.title, *(step.name for step in steps)])):
        return True
    if loss.cause == "continue-on-error" and re.search(r"\$\{\{", written(project, loss.place)):
        return True  # chosen row by row, or by whoever calls the workflow
    return _is_judged_later(project, lost, lane)


def _has_a_collector(project: Project, lost: _Lost, lane: Lane) -> bool:
    """Whether the repository's later scripts read JUnit reports, and one of them can fail the job."""
    later = dropwhile(lambda entry: entry[0] is not lost.test, root_of(lane).walk())
    scripts = [
        (project.text(path, needed=False) or "", any(each.loss for each in (*above, node)))
        for node, above in later
        if node.name == "python" and not is_test(node) and (path := script_of(node.argv, Context(project, node.cwd)))
    ]
    reads = any(_PARSES_JUNIT.search(text) for text, _ in scripts)
    return reads and any(_EXITS_WITH_VERDICT.search(text) and not is_lost for text, is_lost in scripts)


def _is_killed(project: Project, place: Place) -> bool:
    """The status is that of a `wait` for a process which the script has just stopped, as one does a server."""
    waited = re.search(r"\bwait +\"?\$\{?(\w+)", written(project, place))
    before = "\n".join(project.lines(place.path, needed=False)[max(place.line - _KILL_REACH, 0) : place.line])
    return bool(waited and re.search(rf"\bkill (?!-0).*\$\{{?{waited[1]}\b", before))


def _misses_a_crash(project: Project, lost: _Lost) -> bool:
    """The log decides in place of the status, but a test that dies without printing a verdict passes."""
    place = lost.holder.place
    seen = project.derived(_after_crash, place) if place.path.endswith(SUFFIXES) else None
    return seen is not None and bool(seen.broken) and not seen.unsure and not seen.status.may_fail


def _after_crash(project: Project, test: Place) -> Survey | None:
    return what_if(
        project, test.path, lambda run: 1 if run.place == test and run.name not in text_tools.NAMES else None
    )


def _is_judged_later(project: Project, lost: _Lost, lane: Lane) -> bool:
    """Whether a later step looks at the step's outcome, or at a report or log that the test wrote."""
    step = step_around((*lost.above, lost.holder))
    if step is None:
        return False
    name = re.search(r"\bid: *[\"']?([\w-]+)", written(project, step.place))
    if name and f"steps.{name[1]}.outcome" in (project.text(step.place.path) or ""):
        return True
    reports = _REPORT_FILE.findall(" ".join(word.data for word in lost.test.argv))
    if reports and _REPORT_READERS.search(text_after(project, lane, step)):
        return True
    return is_log_read_later(project, lane, (*lost.above, lost.holder), reports)


def _defect(project: Project, group: list[_Lost]) -> Defect:
    first = group[0]
    cause, lane = first.loss.cause, first.lane
    why, advice = _WORDING[cause]
    why = why.replace("{setting}", _SETTINGS.get(lane.system if lane else "", "`continue-on-error`"))
    places = [_place(lost) for lost in group]
    others = f" The same goes for {counted(len(group) - 1, 'other command')} here." if len(group) > 1 else ""
    shells = {shell and shell.place for shell in map(_shell_of, group)}
    whole = "job" if lane else "script"
    harm = f"A failure of {code(short_form(first.test))} cannot fail the {whole}"
    if first.loss.output_checked:
        harm = f"Only the log of {code(short_form(first.test))} is checked, so a silent crash cannot fail the {whole}"
    return Defect(
        place=places[0],
        symbol=first.holder.symbol,
        subject=cause,
        kind=cause,
        step=Step.TOLERATES_FAILURE if cause in ("continue-on-error", "or-true") else None,
        message=f"{harm}: {why}.{others} {advice}",
        gist=f"a failing {code(short_form(first.test))} leaves the {whole} green",
        severity=None if lane and not first.loss.output_checked else Severity.MEDIUM,
        related=(*(place.noted("likewise") for place in places[1:]), *_cause_places(first)),
        blame=(*places[1:], *(lost.loss.place for lost in group), *_surroundings(project, first)),
        magnitude=len(shells if cause in _OF_THE_SHELL else group) / (2 if first.loss.output_checked else 1),
        fix=_pipefail(project, first) if cause == "pipe" else (),
    )


def _place(lost: _Lost) -> Place:
    place = lost.loss.place
    if lost.loss.cause == "pipe" and place.end_line - place.line >= MAX_LINES:
        return Place.at(place.path, place.end_line)  # a long command would be cut off before its pipe
    return lost.holder.place if lost.loss.cause in ("later-command", "bare-wait", "condition") else lost.loss.place


def _cause_places(lost: _Lost) -> list[Place]:
    notes = ((lost.loss.place, "where the status is lost"), (lost.test.place, "the test"))
    return [place.noted(note) for place, note in notes if not place.overlaps(_place(lost))]


def _shell_of(lost: _Lost) -> Node | None:
    return next((n for n in reversed(lost.above) if n.kind is Kind.SCRIPT or isinstance(n, InlineNode)), None)


def _surroundings(project: Project, lost: _Lost) -> Iterator[Place]:
    """A changed `set` line, or a command added after the test, can be what loses its status."""
    if (shell := _shell_of(lost)) is not None:
        path, lines = shell.place.path, project.lines(shell.place.path, needed=False)
        last = len(lines) if shell.kind is Kind.SCRIPT else shell.place.end_line
        numbers = range(shell.place.line, min(last, len(lines)) + 1)
        yield from (Place.at(path, n) for n in numbers if re.match(r"\s*set [-+]|#!", lines[n - 1]))
        if lost.holder.place.path == path and lost.holder.place.end_line < last:
            yield Place(path, lost.holder.place.end_line + 1, last)
    yield lost.test.place


def _pipefail(project: Project, lost: _Lost) -> tuple[Edit, ...]:
    place, lane = lost.loss.place, lost.lane
    lines = project.lines(place.path)
    own, before = lines[place.line - 1 : place.end_line], lines[place.line - 2] if place.line > 1 else ""
    indent = own[0][: len(own[0]) - len(own[0].lstrip())]
    in_workflow = lane is not None and lane.system == "github" and place.path.endswith((".yml", ".yaml"))
    if in_workflow and lane and (lane.image or re.search(r"shell: *[\"']?sh\b", "\n".join(lines))):
        return ()  # a plain `sh` may not know the option
    if not (in_workflow or is_bash(lines[0])) or sum(isinstance(n, InlineNode) for n in lost.above[-3:]) > in_workflow:
        return ()
    if key := re.match(r"\s*(- )?run: +(?![\"'|>])", own[0]):
        text = [f"{key[0]}set -o pipefail; {own[0][key.end() :]}", *own[1:]]
    elif re.search(r"(\\|&&|[^:] \||\|\||: *>-?)\s*$", before) or re.match(r"\s*(- )?run:", own[0]):
        return ()
    else:
        text = [f"{indent}set -o pipefail", *own]
    return (Edit(place.path, place.line, place.end_line, "\n".join([*text, ""])),)
