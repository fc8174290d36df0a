"""What is a finding, what is a note, and what is nothing."""

import pytest

from rules.core.finding import Severity
from rules.core.options import Options
from rules.core.prose import without_question
from rules.engine.config import options_in
from rules.engine.report import Fate
from tests.repos import review, review_since, states

CI = ".github/workflows/gpu.yml"
JOB = "on: pull_request\njobs:\n  gpu:\n    runs-on: [self-hosted, a100]\n    steps:\n      - run: {}\n"
NIGHTLY = ".github/workflows/nightly.yml"
HEAD = "import os, subprocess, pytest, torch\nfrom engine import run\n"
PLAIN = HEAD + "def test_it():\n    assert run() == 1\n"
CLOSE = HEAD + "def test_it():\n    torch.testing.assert_close(run(), {}, rtol=0, atol={})\n"
DISCARDED = HEAD + "def test_it():\n    torch.allclose(run(1), run(2))\n"
GATE = 'skipif(not os.environ.get("BIG_WEIGHTS"), reason="needs weights")'
HOPPER = 'skipif(torch.cuda.get_device_capability() < (9, 0), reason="needs Hopper")'
A, B = "tests/test_a.py", "tests/test_b.py"


def marked(mark):
    return PLAIN.replace("def ", f"@pytest.mark.{mark}\ndef ")


def ci(*commands):
    return {CI: JOB.format("\n      - run: ".join(commands))}


def tiers(files, base, rule, options=None, description=""):
    report = review(files, ci("pytest tests") | {A: PLAIN} | base, rule, options or Options(), description)
    return [*("finding" for _ in report.findings), *("weaker" if note.weakens else "note" for note in report.notes)]


@pytest.mark.parametrize(
    ("expected", "old", "new", "tier"),
    [
        ("run(2)", "1e-3", "1.5e-3", "weaker"),
        ("run(2)", "1e-3", "1e-2", "weaker"),
        ("run(2)", "1e-8", "1e-5", "weaker"),
        ("run(2)", "1e-6", "1e-1", "finding"),
        ("0.5", "1e-2", "5e-2", "weaker"),
        ("0.04", "1e-2", "5e-2", "finding"),
        ("torch.full((4,), -0.04)", "1e-2", "5e-2", "finding"),
    ],
)
def test_a_wider_tolerance(expected, old, new, tier):
    assert tiers({A: CLOSE.format(expected, new)}, {A: CLOSE.format(expected, old)}, "loosened-tolerance") == [tier]


def test_a_vast_step_with_a_new_comment_is_meant():
    new, old = {A: CLOSE.format("run(2)", "1e-1").rstrip() + "  # fp8 now\n"}, {A: CLOSE.format("run(2)", "1e-6")}
    assert tiers(new, old, "loosened-tolerance") == ["weaker"]


@pytest.mark.parametrize("check", ["run() == pytest.approx(0.02, abs={})", "abs(run() - 0.02) < {}"])
def test_a_tolerance_that_lets_zero_pass(check):
    new, old = ({A: PLAIN.replace("run() == 1", check.format(bound))} for bound in (0.03, 0.01))
    (finding,) = review(new, old, "loosened-tolerance", Options()).findings
    assert "the expected 0.02, so a result of 0 now passes" in finding.message


@pytest.mark.parametrize("description", ["Relax the tolerance", "- [ ] If I changed a tolerance", "Merge upstream"])
def test_the_description_decides_nothing(description):
    new, old = ({A: CLOSE.format("run(2)", bound)} for bound in ("1e-1", "1e-6"))
    assert tiers(new, old, "loosened-tolerance", description=description) == ["finding"]


@pytest.mark.parametrize(
    ("files", "base", "tier"),
    [
        ({B: marked(GATE)}, {}, "note"),
        ({A: marked(GATE)}, {}, "weaker"),
        ({B: marked(GATE)}, {NIGHTLY: JOB.format(f"BIG_WEIGHTS=/w pytest {A}")}, "finding"),
        (ci("pytest tests"), ci("BIG_WEIGHTS=/w pytest tests") | {B: marked(GATE)}, "finding"),
        ({B: marked("slow")}, ci("pytest tests -m 'not slow'"), "finding"),
        ({B: marked("manual")}, ci("pytest tests -m 'not manual'"), "note"),
        (
            {B: marked("slow")},
            ci("pytest tests -m 'not slow'") | {f"tests/test_{number}.py": marked("slow") for number in range(5)},
            "note",
        ),
        (ci(f"pytest tests --ignore {B}"), {B: PLAIN}, "weaker"),
        (ci(f"pytest {A}\n      # - run: pytest {B}"), ci(f"pytest {A}", f"pytest {B}") | {B: PLAIN}, "weaker"),
        (
            ci(f"pytest {A}", f"pytest {B}\n        if: false"),
            ci(f"pytest {A}", f"pytest {B}") | {B: PLAIN},
            "weaker",
        ),
        (
            {NIGHTLY: "".join(f"# {line}\n" for line in JOB.format(f"pytest {B}").splitlines())},
            ci(f"pytest {A}") | {NIGHTLY: JOB.format(f"pytest {B}"), B: PLAIN},
            "weaker",
        ),
        (ci(f"pytest {A}"), {B: PLAIN}, "finding"),
    ],
)
def test_a_test_that_no_lane_runs(files, base, tier):
    assert tiers(files, base, "never-run") == [tier]


@pytest.mark.parametrize(
    ("files", "base", "tier"),
    [
        ({B: marked(HOPPER)}, {}, "note"),
        ({A: marked(HOPPER)}, {}, "weaker"),
        ({A: marked(HOPPER)}, ci(f"pytest {A}"), "finding"),
        ({B: marked(HOPPER)}, {NIGHTLY: JOB.format(f"pytest {A}").replace("a100", "h100")}, "finding"),
    ],
)
def test_a_skip_for_hardware(files, base, tier):
    assert tiers(files, base, "always-skipped") == [tier]


TOLERANT = ci("pytest tests\n        continue-on-error: true")


@pytest.mark.parametrize(
    ("options", "tier"),
    [
        (Options(), "weaker"),
        (Options(fail_on=Severity.HIGH), "finding"),
        (Options(fail_on=Severity.HIGH, severities={"lost-exit-status": Severity.LOW}), "weaker"),
        (Options().gated(Severity.MEDIUM), "finding"),
        (Options(enabled={"lost-exit-status": True}), "finding"),
    ],
)
def test_no_gate_gets_weaker(options, tier):
    assert tiers(TOLERANT, {}, "lost-exit-status", options) == [tier]


def test_a_test_that_joins_a_job_that_may_fail_is_a_slip():
    job = JOB.replace("    steps", "    continue-on-error: true\n    steps")
    assert tiers({CI: job.format("pytest tests")}, {CI: job.format("make docs")}, "lost-exit-status") == ["finding"]


@pytest.mark.parametrize(
    ("files", "base", "tier"),
    [
        ({"fft/LICENSE": "MIT", "fft/tests/test_c.py": DISCARDED}, {}, "note"),
        ({"fft/tests/test_c.py": DISCARDED}, {"fft/LICENSE": "MIT"}, "finding"),
        ({"LICENSE": "MIT", B: DISCARDED}, {}, "finding"),
        ({"fft/tests/test_c.py": DISCARDED} | {f"fft/{n}.h": "" for n in range(50)}, {"fft/COPYING": ""}, "note"),
        ({B: DISCARDED} | {f"lib/{n}.h": "" for n in range(300)}, {}, "note"),
    ],
)
def test_what_comes_with_a_copy_of_another_project(files, base, tier):
    assert tiers(files, base, "vacuous-check") == [tier]


@pytest.mark.parametrize(
    ("flags", "handler", "found"),
    [
        ("", "finally", []),
        ("", "except subprocess.TimeoutExpired", ["finding"]),
        (" --timeout-method=thread", "finally", ["finding"]),
    ],
)
def test_a_cap_that_cannot_fire_matters_if_something_is_lost(flags, handler, found):
    test = f"def test_it():\n    try:\n        subprocess.run(['./a'], timeout=300)\n    {handler}:\n        run()\n"
    assert tiers({B: HEAD + test}, ci(f"pytest tests --timeout 120{flags}"), "timeout-inversion") == found


@pytest.mark.parametrize(("last", "found"), [("assert 'ok' in run()", []), ("run()", ["finding"])])
def test_a_caught_assertion_that_only_narrows_a_type(last, found):
    test = "def test_it():\n    try:\n        assert subprocess.Popen(['a'], stdout=-1).stdout is not None\n"
    assert tiers({B: f"{HEAD}{test}    except Exception:\n        pass\n    {last}\n"}, {}, "vacuous-check") == found


def test_a_finding_that_becomes_a_note_is_not_resolved():
    base, opened, pushed = ({A: CLOSE.format("run(2)", bound)} for bound in ("1e-4", "0.9", "2e-4"))
    report = review_since(opened, pushed, base)
    assert ([fate for _, fate in report.earlier], states(report), report.tracked.new) == ([Fate.NOTED], ["present"], [])
    assert states(review_since(pushed, base, base)) == ["resolved"]
    assert [fate for _, fate in review_since(pushed, opened, base).earlier] == [Fate.PRESENT]


@pytest.mark.parametrize(
    ("message", "stated"),
    [
        ("It goes to 0.1. Is `a. b` meant?", "It goes to 0.1."),
        ("It is off. Turn it on.", "It is off. Turn it on."),
        ("Is `a. b` meant?", "Is `a. b` meant?"),
    ],
)
def test_a_note_asks_nothing(message, stated):
    assert without_question(message) == stated


def configured(text):
    options, problems = options_in(".github/skipjack.yml", text)
    assert problems == []
    return options


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("overrides: [{paths: old/, rules: {vacuous-check: off}}]", {"new": "high"}),
        ("rules: {vacuous-check: off}\noverrides: [{paths: [new/], rules: {vacuous-check: on}}]", {"new": "high"}),
        (
            "overrides:\n- {paths: '*.py', rules: {vacuous-check: nit}}\n- {paths: old/, rules: {Vacuous_Check: low}}",
            {"new": "nit", "old": "low"},
        ),
    ],
)
def test_rules_by_path(text, found):
    report = review({f"{top}/tests/test_a.py": DISCARDED for top in ("old", "new")}, options=configured(text))
    assert {finding.place.path[:3]: finding.severity for finding in report.findings} == found


def test_limits_by_path():
    options = configured(f"overrides: [{{paths: {NIGHTLY}, limits: [{{lane: '*', time: 10m}}]}}]")
    files = dict.fromkeys((CI, NIGHTLY), JOB.format("timeout 20m ./soak"))
    assert [each.place.path for each in review(files, {}, "timeout-inversion", options).findings] == [NIGHTLY]


def test_thresholds_by_path():
    options = configured("overrides: [{paths: ci/rough/, thresholds: {duration_tolerance: 0.5}}]")
    files = {f"ci/{name}/run.sh": "timeout 780 ./soak  # 10 min\n" for name in ("rough", "exact")}
    found = review(files, {}, "stale-timeout-math", options).findings
    assert [each.place.path for each in found] == ["ci/exact/run.sh"]


def test_a_mistake_in_an_override_costs_only_its_entry():
    text = "overrides:\n- paths: a/\n  thresholds: {near_timout: 0.5}\n  rules: {never-run: off, nevr: off}\n"
    options, problems = options_in(".github/skipjack.yml", text + "- rules: {never-run: low}\n")
    assert [(each.line, each.message.rpartition("; ")[2]) for each in problems] == [
        (3, "did you mean 'near_timeout'?"),
        (4, "did you mean 'never-run'?"),
        (5, "an entry of 'overrides' has no valid 'paths', and is left out"),
    ]
    assert [options.is_off("never-run", path) for path in ("a/test_x.py", "b/test_x.py")] == [True, False]


@pytest.mark.parametrize(("older", "tier"), [("flash_attn", "note"), ("xformers", "finding")])
def test_a_guard_for_a_package_that_an_older_test_goes_without(older, tier):
    guard = "import pytest\nattention = pytest.importorskip('{}')\ndef test_it():\n    assert attention.run()\n"
    base = ci("pip install pytest torch", "pytest tests") | {A: guard.format(older)}
    assert tiers({B: guard.format("flash_attn")}, base, "always-skipped") == [tier]


@pytest.mark.parametrize(("general", "own", "found"), [("10m", "30m", False), ("30m", "10m", True)])
def test_a_limit_for_some_paths_replaces_the_general_one(general, own, found):
    limits = "limits: [{{lane: '*', time: {}}}]".format
    options = configured(f"{limits(general)}\noverrides: [{{paths: {CI}, {limits(own)}}}]")
    assert bool(review(ci("timeout 20m ./soak"), {}, "timeout-inversion", options).findings) is found


@pytest.mark.parametrize(
    ("path", "command", "tier"),
    [
        ("scripts/test_slides.py", "pytest tests", "note"),
        ("scripts/test_slides.py", "python scripts/test_slides.py", "finding"),
        ("tests/tools/test_slides.py", "pytest tests/test_a.py", "finding"),
    ],
)
def test_a_script_outside_the_tests_that_no_lane_starts(path, command, tier):
    script = DISCARDED + "if __name__ == '__main__':\n    test_it()\n"
    assert tiers({path: script}, ci(command), "vacuous-check") == [tier]


@pytest.mark.parametrize(("old", "new", "tier"), [(3.1, 0.05, "weaker"), (0.99, 0.3, "finding")])
def test_a_rate_has_no_scale_by_which_its_floor_could_be_too_low(old, new, tier):
    test = HEAD + "def test_it():\n    assert run().score >= {}\n"
    assert tiers({A: test.format(new)}, {A: test.format(old)}, "loosened-tolerance") == [tier]


@pytest.mark.parametrize(("other", "tier"), [("assert out.id == 1", "weaker"), ("print(out)", "finding")])
def test_an_assertion_that_the_change_comments_out(other, tier):
    test = HEAD + "def test_it():\n    out = run()\n    {}\n    {}assert out.text == 'a'\n"
    assert tiers({A: test.format(other, "# ")}, {A: test.format(other, "")}, "vacuous-check") == [tier]
