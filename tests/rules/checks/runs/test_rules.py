"""`skipped-in-ci` and `near-timeout`: what they report, what they leave alone, and what lets a finding go."""

import pytest

from rules.core.finding import Severity
from rules.core.options import Options, Override, Thresholds
from rules.engine.catalog import FAMILIES, rule_named
from tests.repos import places
from tests.rules.checks.runs.support import WORKFLOW, job, reasons, review_runs, statuses, verbose

PATH = "tests/test_a.py"
ONE = {PATH: "def test_a():\n    assert launch()\n"}
SKIPS, PASSES = verbose(f"{PATH}::test_a SKIPPED (no GPU)"), verbose(f"{PATH}::test_a PASSED")
DIES = f"== test session starts ==\n{PATH} .\nSegmentation fault\n"
LENIENT = Override((WORKFLOW,), thresholds={"near_timeout": 0.95})
QUIET_PASSES = "...\n3 passed in 0.10s\n"


def workflow(**commands):
    jobs = "".join(
        f"  {name}:\n    runs-on: gpu\n    timeout-minutes: 60\n    steps:\n      - run: {command}\n"
        for name, command in commands.items()
    )
    return {WORKFLOW: f"on: pull_request\njobs:\n{jobs}"}


def in_actions(name="gpu", log="", **details):
    return job(name, log, workflow=WORKFLOW, url=f"https://ci.invalid/{name}", **details)


def is_proven_absent(finding, report):
    return not report.findings and not any(doubt.covers(finding.identity) for doubt in report.undecided)


def review_example(written, run):
    now, before = ([job(name, log) for name, log in logs.items()] for logs in (run.logs, run.base_logs))
    return review_runs(written.files, *now, base=written.base, earlier=tuple(before))


@pytest.mark.parametrize("rule", list(map(rule_named, FAMILIES["runs"])), ids=lambda rule: rule.id)
def test_the_examples_are_true(rule):
    for example in (rule.flagged, rule.quiet):
        report = review_example(example, example)
        assert [(each.rule, str(each.place)) for each in report.findings] == [(rule.id, example.at)] * bool(example.at)


@pytest.mark.parametrize("rule", list(map(rule_named, FAMILIES["runs"])), ids=lambda rule: rule.id)
def test_the_hidden_example_is_unknown_and_not_fixed(rule):
    flagged, hidden = (review_example(rule.flagged, example) for example in (rule.flagged, rule.hidden))
    assert not hidden.findings
    assert not is_proven_absent(flagged.findings[0], hidden)


def test_a_skip_is_reported_with_its_reason_and_its_job():
    (finding,) = review_runs(ONE, in_actions("cpu", SKIPS), in_actions("lint")).findings
    assert finding.message.startswith("`test_a` was skipped (`no GPU`) in `cpu`, which is green.")
    assert (finding.severity, finding.links) == (Severity.HIGH, (("cpu", "https://ci.invalid/cpu"),))


@pytest.mark.parametrize(
    ("jobs", "evidence"),
    [
        pytest.param([job("cpu", SKIPS), job("gpu", PASSES)], {}, id="ran in another job"),
        pytest.param([job("cpu", SKIPS), job("gpu", PASSES, green=False)], {}, id="ran in a red job"),
        pytest.param([job("gpu", PASSES), job("gpu", SKIPS)], {}, id="ran in an earlier attempt"),
        pytest.param([job("gpu", SKIPS + PASSES)], {}, id="ran in a second session"),
        pytest.param([job("cpu", SKIPS), job("gpu", QUIET_PASSES)], {}, id="may have run unnamed"),
        pytest.param([job("gpu", SKIPS + QUIET_PASSES)], {}, id="may have run unnamed in the same job"),
        pytest.param([job("gpu", DIES + SKIPS)], {}, id="may have run in a session that died"),
        pytest.param([job("gpu", SKIPS, green=False)], {}, id="skipped only in a red job"),
        pytest.param([job("gpu", verbose("tests/test_b.py::test_a PASSED"))], {}, id="not seen"),
        pytest.param([job("cpu", SKIPS)], {"pending": True}, id="a run is still going"),
        pytest.param([job("cpu", SKIPS)], {"unread": (("log of gpu", "expired"),)}, id="a log is unread"),
    ],
)
def test_it_stays_quiet(jobs, evidence):
    assert review_runs(ONE, *jobs, **evidence).findings == []


def test_unnamed_passes_do_not_count_where_the_job_selects_other_tests():
    base = workflow(cpu="pytest -v tests", lint="pytest -q ci") | {"ci/test_tools.py": "def test_tool(): pass\n"}
    assert places(review_runs(ONE, in_actions("cpu", SKIPS), in_actions("lint", QUIET_PASSES), base=base))


def test_a_lane_that_selects_the_test_but_did_not_report_lowers_the_severity():
    base = workflow(cpu="pytest -v tests", nightly="pytest tests")
    (finding,) = review_runs(ONE, in_actions("cpu", SKIPS), base=base).findings
    assert finding.severity is Severity.LOW
    assert "ci.yml: nightly` selects it" in finding.message


def test_only_a_run_in_which_the_test_ran_proves_the_finding_absent():
    (finding,) = review_runs(ONE, job(log=SKIPS)).findings
    assert not is_proven_absent(finding, review_runs(ONE))
    assert not is_proven_absent(finding, review_runs(ONE, job("lint")))
    assert not is_proven_absent(finding, review_runs(ONE, job(log=SKIPS), pending=True))
    assert is_proven_absent(finding, review_runs(ONE, job(log=PASSES), pending=True))


def test_only_added_and_edited_tests_are_touched():
    base = {PATH: "def test_a(): f(1)\ndef test_gone(): pass\ndef test_b(): f(1)\ndef test_c(): f(1)\n"}
    head = 'def test_a():\n    """Why."""\n    f( 1 )  # same\ndef test_b(): f(2)\n'
    head += "@mark\ndef test_c(): f(1)\ndef test_d(): 1\n"
    assert list(statuses(review_runs({PATH: head}, job(), base=base))) == ["test_b", "test_c", "test_d"]


def test_a_moved_file_touches_no_test():
    assert review_runs({PATH: None, "tests/gpu/test_a.py": ONE[PATH]}, job(), base=ONE).touched_tests == []


def test_a_files_skips_are_one_finding_on_a_changed_line():
    before = "def test_a():\n" + "    step()\n" * 9
    head = {PATH: f"{before}    edited()\ndef test_b(): pass\n"}
    log = verbose(f"{PATH}::test_a SKIPPED (x)", f"{PATH}::test_b SKIPPED (y)")
    (finding,) = review_runs(head, job(log=log), base={PATH: before}).findings
    assert (finding.place.line, finding.inline) == (11, True)
    assert finding.evidence == "test_a in gpu: x\ntest_b in gpu: y"


@pytest.mark.parametrize(
    ("printed", "status"),
    [
        ("unit/test_a.py", "ran"),
        ("../../work/repo/tests/unit/test_a.py", "ran"),
        ("C:\\repo\\tests\\unit\\test_a.py", "ran"),
        ("tests/other/test_a.py", "not seen"),
        ("test_a.py", "?"),
    ],
)
def test_a_path_from_another_folder_must_fit_one_file(printed, status):
    files, base = {"tests/unit/test_a.py": ONE[PATH]}, {"tests/other/test_a.py": ONE[PATH]}
    assert statuses(review_runs(files, job(log=verbose(f"{printed}::test_a PASSED")), base=base)) == {"test_a": status}


def test_a_projects_own_skip_pattern_counts():
    log = verbose(f"{PATH}::test_a *** waived ***\nPASSED") + "== 1 passed in 1.00s =="
    assert reasons(review_runs(ONE, job(log=log, skip_patterns=("waived",)))) == {"test_a": "*** waived ***"}


HEADER = """\
# nThread 1 nGpus 8 minBytes 8 maxBytes 4 step: 2(factor) warmup iters: 5 iters: 20 validation: 1
#       size         count      type   redop    root     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)
"""
ROW = "           8             2     float     sum      -1    15.20    0.00    0.00      0\n"
FOOTER = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : -nan\n#\n"
STARTS = "# Collective test starting: scatter_perf\n"
ECHOED = "##[group]Run mpirun build/scatter_perf\n# SKIP this on forks\n##[endgroup]\n"


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (STARTS + HEADER + FOOTER, "a results table with no rows"),
        ("+ mpirun -np 8 build/scatter_perf\n[1,0]<stdout>:# SKIP no peer access\n", "# SKIP no peer access"),
        (ECHOED + "nRanks 3 is not a power of 2, skipping\n", "nRanks 3 is not a power of 2, skipping"),
        (STARTS + HEADER + FOOTER + STARTS.replace("scatter", "gather") + HEADER + ROW + FOOTER, "a results table"),
        (STARTS + HEADER + "# SKIP bfloat16\n" + ROW + FOOTER, None),
        (ECHOED + HEADER + ROW + FOOTER, None),
        (ECHOED, None),
        ("[2/9] Linking HIP executable scatter_perf\nSKIP: no docs to build\n", None),
        ("+ ls scatter_perf\n" + "other work\n" * 60 + "SKIP: no docs to build\n", None),
    ],
)
def test_programs_in_the_style_of_nccl_tests(log, reason):
    findings = review_runs({"ci/run.sh": "mpirun build/scatter_perf\n"}, job(log=log)).findings
    assert [f"`scatter_perf` passed without testing anything (`{reason}" in each.message for each in findings] == (
        [True] if reason else []
    )


NO_TESTS = "== test session starts ==\n== 12 deselected in 0.10s ==\n"


def test_an_edited_job_that_ran_no_test_is_reported_until_it_runs_one():
    files, base = workflow(gpu="pytest tests -m typo"), workflow(gpu="pytest tests")
    (finding,) = review_runs(files, in_actions(log=NO_TESTS), base=base).findings
    assert (str(finding.place), finding.inline) == (f"{WORKFLOW}:7", True)
    assert not is_proven_absent(finding, review_runs(files, in_actions("lint"), base=base))
    assert is_proven_absent(finding, review_runs(files, in_actions(log=PASSES), base=base))


def test_an_empty_job_is_left_alone_unless_the_change_made_it_so():
    base, edited = workflow(gpu="pytest tests"), workflow(gpu="pytest -x tests")
    assert not review_runs(ONE, in_actions(log=NO_TESTS), base=base).findings
    assert not review_runs(edited, in_actions(log=NO_TESTS), base=base, earlier=(in_actions(log=NO_TESTS),)).findings
    assert not review_runs(edited, in_actions(log="building\n"), base=base).findings
    assert not review_runs(edited, in_actions(log=SKIPS), in_actions("other", PASSES), base=base).findings


def slow(minutes, log=PASSES, **details):
    return in_actions(log=log, seconds=minutes * 60, **details)


def test_a_job_near_its_limit_is_reported_with_the_figures():
    base = workflow(gpu="pytest tests")
    (finding,) = review_runs(ONE, slow(54), base=base, earlier=(slow(30),)).findings
    assert f"took 54 min, 90% of the 1 h that `timeout-minutes` at `{WORKFLOW}:5` allows" in finding.message
    assert "Without this change it took 30 min" in finding.message
    assert (str(finding.place), finding.inline) == (f"{PATH}:1", True)
    assert not is_proven_absent(finding, review_runs(ONE, slow(5, green=False), base=base))
    assert is_proven_absent(finding, review_runs(ONE, slow(40), base=base))


@pytest.mark.parametrize(
    ("ran", "details"),
    [
        pytest.param(slow(48), {}, id="at 80%"),
        pytest.param(slow(54), {"earlier": (slow(52),)}, id="as near before"),
        pytest.param(slow(54, log=verbose("tests/test_other.py::test_b PASSED")), {}, id="not touched"),
        pytest.param(slow(60, green=False), {}, id="red"),
        pytest.param(slow(54), {"options": Options(thresholds=Thresholds(near_timeout=0.95))}, id="own threshold"),
        pytest.param(slow(54), {"options": Options(overrides=(LENIENT,))}, id="own threshold for its file"),
    ],
)
def test_a_slow_job_is_left_alone(ran, details):
    assert review_runs(ONE, ran, base=workflow(gpu="pytest tests"), **details).findings == []


def test_lowering_the_limit_makes_the_same_duration_news():
    base = workflow(gpu="pytest tests")
    files = {WORKFLOW: base[WORKFLOW].replace("60", "35")}
    assert places(review_runs(files, slow(30), base=base, earlier=(slow(30),))) == [f"{WORKFLOW}:5"]


def test_a_matrix_row_is_matched_by_its_title():
    matrix = "    strategy:\n      matrix:\n        gpu: [a100, h100]\n    steps:"
    base = {WORKFLOW: workflow(gpu="pytest tests")[WORKFLOW].replace("    steps:", matrix)}
    (finding,) = review_runs(ONE, in_actions("gpu (h100)", PASSES, seconds=3500), base=base).findings
    assert "`gpu (h100)` took 58 min" in finding.message


def timed(seconds):
    return f'<testsuite><testcase classname="tests.test_a" name="test_a" time="{seconds}"/></testsuite>'


@pytest.mark.parametrize(
    ("base", "where"),
    [(workflow(gpu="pytest --timeout=100 tests"), WORKFLOW), ({"pytest.ini": "[pytest]\ntimeout = 100\n"}, "")],
)
def test_a_test_near_the_limit_of_its_command_or_configuration(base, where):
    base = base | {PATH: "def test_a(): pass\n"}
    near, earlier = job(junit=timed(90), workflow=where), (job(junit=timed(85), workflow=where),)
    assert "90% of the 1 min 40 s" in review_runs(ONE, near, base=base).findings[0].message
    assert not review_runs(ONE, near, base=base, earlier=earlier).findings


def test_a_ctest_near_its_timeout():
    files = {"CMakeLists.txt": "add_test(NAME ring COMMAND ring)\nset_tests_properties(ring PROPERTIES TIMEOUT 100)\n"}
    log = "1/1 Test #1: ring ......   Passed   95.00 sec\n100% tests passed, 0 tests failed out of 1\n"
    assert "95% of the 1 min 40 s that `TIMEOUT`" in review_runs(files, job(log=log)).findings[0].message


@pytest.mark.parametrize(
    ("before", "after", "touched"),
    [
        ("class TestA:\n    def test_a(self): ...\n", "@pytest.mark.gpu\n{}", ["TestA.test_a"]),
        ("def test_a(): ...\n", "pytestmark = pytest.mark.gpu\n{}", ["test_a"]),
        ("def test_a(): f()\n", "def f(): ...\n{}", []),
        ("class Base:\n    def test_a(self): ...\n", "{}class TestA(Base): ...\n", ["TestA.test_a"]),
    ],
)
def test_a_mark_or_a_subclass_touches_tests_and_a_helper_does_not(before, after, touched):
    files, base = ({PATH: f"import pytest\n{text}"} for text in (after.format(before), before))
    assert list(statuses(review_runs(files, job(), base=base))) == touched


@pytest.mark.parametrize("mark", ["@pytest.mark.timeout(CAP)", "@capped", "pytestmark = [capped]"])
def test_a_tests_own_limit_overrides_its_commands(mark):
    helper = {"tests/caps.py": "import pytest\nCAP = 2 * 50\ncapped = pytest.mark.timeout(CAP)\n"}
    files = {PATH: f"import pytest\nfrom caps import CAP, capped\n{mark}\ndef test_a(): ...\n"}
    base = workflow(gpu="pytest --timeout=900 tests") | helper
    assert "90% of the 1 min 40 s" in review_runs(files, in_actions(junit=timed(90)), base=base).findings[0].message
