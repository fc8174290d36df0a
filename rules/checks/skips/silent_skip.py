"""A failure that becomes a skip or a success."""

import posixpath
from collections.abc import Iterator
from math import inf

from rules.checks.rule import Example, Rule, at_each
from rules.core import roles
from rules.core.finding import Defect, Severity, Undecided
from rules.core.marks import Gap
from rules.core.place import Place
from rules.core.prose import code, counted, listed
from rules.core.regex import regex
from rules.core.traces import trace_text
from rules.facts.attempts import WRAPPED, Act, Attempt, attempts_in
from rules.facts.launch_stages import lane_stages, left_unplayed
from rules.facts.native_files import bears_on_toolkit
from rules.facts.skipping import Harm, Loss, losses
from rules.facts.stages import STEPS_OF_REVIEW, Stage, stages_in
from rules.facts.strict_probes import strict_probes
from rules.facts.view import View

_MIN_ATTEMPTS, _MAX_ATTEMPTS = 4, 24
_STEPS_OF_ATTEMPTS = 12_000
_TOO_MANY = "too much may fail here to try the failure of each"
_BLAMES_THE_NETWORK = regex(r"(?i)\b(download|fetch|offline|internet|network (access|error|unavail))")
_NOUNS = {
    Act.PROBE: "the GPU probe {}",
    Act.BUILD: "the build by {}",
    Act.LAUNCH: "the launch of {}",
    Act.SERVER: "the server's start ({})",
    Act.CALL: "the call of {}",
    Act.IMPORT: "the import of the project's own {}",
}
_ADVICE = {
    Act.PROBE: "A node with a dead driver then passes with nothing run. "
    "Let a failed probe fail, and skip only on a real count?",
    Act.BUILD: "A change that breaks the build then stays green. "
    "Skip only where the toolchain is absent, and let the rest fail?",
    Act.LAUNCH: "A crash then looks like a machine that lacks something. "
    "Skip on the one condition that means that, and fail on the rest?",
    Act.SERVER: "A change that breaks start-up then stays green. Fail here, with the server's output?",
    Act.CALL: "A regression there then stays green. "
    'Skip on the one error that means "unsupported", and re-raise the rest?',
    Act.IMPORT: "A change that breaks that module then stays green. "
    "Import it plainly, and guard only what is really optional?",
}


def sites(view: View) -> Iterator[tuple[Stage, Attempt] | Gap]:
    steps_left = STEPS_OF_REVIEW if view.base else inf
    for stage in (*stages_in(view), *lane_stages(view)):
        # Whoever starts these by hand reads that they skipped, and no green is at stake.
        is_by_hand = roles.is_run_by_hand(posixpath.dirname(stage.path)) or (
            stage.lane is not None
            and stage.lane.system == "script"
            and roles.is_benchmark(stage.path)
            and not roles.is_ci(stage.path)
        )
        attempts = [] if is_by_hand else _sought(view, stage)
        if steps_left > 0 and any(not attempt.test for attempt in attempts):
            stage = stage.widened()
            attempts = _sought(view, stage)
        attempts.sort(key=lambda attempt: not view.concerns([attempt.place.path]))
        for number, attempt in enumerate(attempts):
            if number < _attempts_affordable(stage) and (steps_left > 0 or (stage.lane and number == 0)):
                steps_left -= stage.steps_of(attempt.test)
                yield stage, attempt
            else:
                yield Gap(attempt.place, _TOO_MANY)


def _sought(view: View, stage: Stage) -> list[Attempt]:
    return [each for each in attempts_in(stage) if view.subjects is None or _subject(each) in view.subjects]


def _subject(attempt: Attempt) -> str:
    return attempt.act.value if attempt.act is Act.PROBE else f"{attempt.act} {attempt.name}"


def _attempts_affordable(stage: Stage) -> int:
    """Each is a play of its own. The most telling come first."""
    return min(_MAX_ATTEMPTS, max(_MIN_ATTEMPTS, _STEPS_OF_ATTEMPTS // (1 + stage.healthy.steps)))


def judge(site: tuple[Stage, Attempt] | Gap, view: View) -> Iterator[Defect | Undecided]:
    if isinstance(site, Gap):
        yield Undecided(path=site.place.path, reason=site.reason, gaps=(site,), places=(site.place,))
        return
    stage, attempt = site
    for loss in losses(stage, attempt):
        is_in_library = loss.place.path.endswith(".py") and not (stage.lane or view.project.is_harness(loss.place.path))
        if not is_in_library and not (attempt.act is Act.CALL and _BLAMES_THE_NETWORK.search(loss.reason)):
            yield _defect(view, attempt, loss)


def check(view: View) -> Iterator[Defect | Undecided]:
    """One handler may swallow many failures. The most telling one stands for all."""
    causes: dict[tuple[str, int], Defect] = {}
    verdicts = list(at_each(sites, judge)(view))
    yield from (verdict for verdict in verdicts if isinstance(verdict, Undecided))
    found = (verdict for verdict in verdicts if isinstance(verdict, Defect))
    for defect in sorted(found, key=lambda one: (bool(one.rests_on), list(Act).index(Act(one.kind)))):
        causes.setdefault((defect.place.path, defect.place.line), defect)
    yield from causes.values()
    yield from left_unplayed(view) if view.head is None else ()
    if bears_on_toolkit(view):
        from rules.checks.skips.build_fallbacks import build_fallbacks

        yield from build_fallbacks(view)


def _defect(view: View, attempt: Attempt, loss: Loss) -> Defect:
    what = _NOUNS[attempt.act].format(code(attempt.name))
    if attempt.name == WRAPPED:
        what = f"the code that {code(loss.symbol.partition('.')[0])} wraps"
    advice, related = _ADVICE[attempt.act], [attempt.place.noted("what may fail")]
    related += [loss.skip.noted("the skip")] if loss.skip else []
    if attempt.act is Act.PROBE and (helper := _strict_probe(view, loss)):
        advice = f"{advice.partition('. ')[0]}. {code(helper.note)} at {code(helper)} fails instead: use it here?"
        related.append(helper.noted("a probe that fails"))
    is_named = attempt.act in (Act.CALL, Act.IMPORT)
    return Defect(
        place=_lines(loss),
        symbol=loss.symbol,
        subject=_subject(attempt),
        kind=attempt.act.value,
        convention=attempt.name if is_named and attempt.name != WRAPPED else "",
        message=f"If {what} {_failure(loss)}, {_outcome(loss)}. {advice}",
        gist=f"a failure of {what} ends green",
        evidence=trace_text(loss.trace),
        related=tuple(related),
        blame=(attempt.place, *(row.place for row in reversed(loss.trace))),
        harmed=loss.skip if loss.skip and not loss.skip.overlaps(_lines(loss)) else None,
        anchor=attempt.place.path,
        rests_on=loss.rests_on,
    )


def _lines(loss: Loss) -> Place:
    """A handler or a condition with the skip or the fallback just below it."""
    place = loss.place
    near = [
        row.place.end_line
        for row in loss.trace
        if row.place.path == place.path and 0 < row.place.end_line - place.line < 4
    ]
    return Place(place.path, place.line, max([place.end_line, *near[:1]])) if loss.caught else place


def _failure(loss: Loss) -> str:
    names = [name.strip(" ()").rpartition(".")[2] for name in loss.caught.split(",")]
    if not loss.caught or "(" in loss.caught.lstrip("(") or {"Exception", "BaseException"} & set(names):
        return "fails"
    return f"raises any {listed([code(name) for name in names], conjunction='or')}"


def _outcome(loss: Loss) -> str:
    names = [code(name.rpartition("::")[2]) for name in loss.names]
    if loss.harm is Harm.PASSED:
        return "the script exits 0, so the failure counts as a pass"
    if loss.harm is Harm.NOT_RUN:
        return f"the script ends green without running {listed(names, most=2) or 'its tests'}"
    is_one = len(names) == 1 and loss.cases in (1, None)
    tests = counted(loss.cases, "test") if loss.cases else "the tests"
    if len(names) == 1:
        tests = names[0] if is_one else f"{counted(loss.cases or 0, 'case')} of {names[0]}"
    verbs = {
        Harm.SKIPPED: ("skips", "skip"),
        Harm.DROPPED: ("drops out without a word", "drop out without a word"),
        Harm.HOLLOW: ("passes without its checks", "pass without their checks"),
    }
    return f"{tests} {verbs[loss.harm][not is_one]}" + (" and the run stays green" if loss.harm is Harm.SKIPPED else "")


def _strict_probe(view: View, loss: Loss) -> Place | None:
    helpers = strict_probes(view.project, in_python=loss.place.path.endswith(".py"))
    used = {row.what.partition("(")[0] for row in loss.trace} | {loss.symbol}
    others = (helper for helper in helpers if helper.note not in used)
    return next(
        (
            one
            for one in others
            if not any(0 <= r.place.line - one.line < 12 and r.place.path == one.path for r in loss.trace[:1])
        ),
        None,
    )


RULE = Rule(
    id="silent-skip",
    severity=Severity.MEDIUM,
    summary="A failed probe, build, import or call under test becomes a skip or a success",
    explanation="""
A skip should mean that the machine lacks something. When a failure can cause it too, the run in which the driver died
or the kernel broke is as green as any other.

The rule lets one thing fail: the GPU probes, a build, the search for a GPU toolkit, or a launch, import or call of the
project's own code. It reports the tests that then skip, drop out of the collection, or pass without their checks.

Let the failure fail, and skip on the one condition that means "not on this machine". The `probes` option names the
project's own probes. A guard around a call or an import that three older files have too is a note.
""",
    stays_quiet="""
Where the skip is honest: a capability test such as `torch.cuda.device_count() < 2`, the import of a third-party package
or an optional part, or a handler that skips on one named error and re-raises the rest. Also where the same failure
turns the lane red in another way, and for tests and benchmarks that are run by hand.

It tries up to 24 failures in one file or lane, and 4 in a very long one. The rest are not checked.
""",
    flagged=Example(
        files={
            "tests/test_peer.py": """
                import subprocess

                import pytest

                try:
                    GPUS = len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines())
                except Exception:
                    GPUS = 0

                pytestmark = pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
            """
        },
        at="tests/test_peer.py:7",
    ),
    quiet=Example(
        files={
            "tests/test_peer.py": """
                import subprocess

                import pytest

                GPUS = len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines())

                pytestmark = pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
            """
        }
    ),
    hidden=Example(
        files={
            "tests/test_peer.py": """
                import os
                import subprocess

                import pytest

                try:
                    GPUS = len(subprocess.check_output([os.environ["PROBE"], "-L"]).splitlines())
                except Exception:
                    GPUS = 0

                pytestmark = pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
            """
        }
    ),
    check=check,
)
