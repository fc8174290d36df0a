from textwrap import dedent

import pytest

from rules.core.place import Place
from rules.core.values import Value
from rules.engine.catalog import rule_named
from rules.engine.scanning import scan_tree
from rules.facts.view import View
from rules.model.world.budget import worst_case
from rules.model.world.tree import Kind, Limit, Node
from tests.lanes import WORKFLOW, job, workflow
from tests.repos import places, project_of, review, review_since, states

RULE = "wall-clock-overrun"
SCRIPT = "ci/run.sh"


def runs(*caps, before="", after=""):
    return {SCRIPT: before + "".join(f"timeout {cap} ./suite{n}\n" for n, cap in enumerate(caps)) + after}


def check(files, base, minutes=30):
    return review(files, job(f"bash {SCRIPT}", minutes=minutes) | base, RULE)


def test_shows_the_sums_the_limit_and_what_a_kill_loses():
    loop = "CAP=200\nfor n in {}; do\n  timeout $CAP ./suite $n\ndone\n{}./merge > out/results.json\n"
    base = {SCRIPT: loop.format("1 2 3 4", "")}
    (found,) = check({SCRIPT: loop.format("1 2 3 4 5 6 7 8 9 10", "timeout 90 ./last\n")}, base).findings
    assert found.place.line == 2
    assert found.evidence.split("\n") == [
        "before: 4 × 200 s         =  800 s (13 min 20 s)",
        "after:  90 s + 10 × 200 s = 2090 s (34 min 50 s)",
    ]
    assert "6 more runs under `CAP`" in found.message
    assert f"30 min that `{WORKFLOW}:5` allows" in found.message
    assert "lose `results.json`, which `ci/run.sh:6` writes" in found.message
    assert [str(place) for place in found.related[:2]] == [f"{WORKFLOW}:5", "ci/run.sh:1"]


def test_lowering_the_limit_is_the_same_finding_as_raising_the_sum():
    lowered = check(job(f"bash {SCRIPT}", minutes=15), runs(500, 500))
    raised = check(runs(500, 500, 900), runs(500, 500))
    assert (places(lowered), places(raised)) == ([f"{WORKFLOW}:5"], ["ci/run.sh:3"])
    assert lowered.findings[0].fingerprint == raised.findings[0].fingerprint
    assert "limit:  900 s, was 1800 s" in lowered.findings[0].evidence


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        (runs(900, 600), runs(900, 900), False),
        (runs(1000, 1000), runs(1000, 1500), True),
        (runs(1000, 1500), runs(1000, 1000), False),
        (runs(1000, 1000), runs(1000, 1000, before="# a note\n", after="sleep 5\n"), False),
        (runs(1500, 1500, 1500), runs(1500, 1500, 1500, 1500), False),
        (runs(900), runs(1500, 1500, 1500, 1500), True),
        (runs(900), {SCRIPT: "timeout 1000 ./a &\ntimeout 1000 ./b &\nwait"}, False),
        (runs(900), {SCRIPT: "if ./probe; then timeout 1000 ./a; else timeout 1000 ./b; fi"}, False),
        (runs(900), {SCRIPT: "timeout 700 ./a || timeout 700 ./a || timeout 700 ./a"}, True),
        (runs(60, 900), runs(60, 3600), False),
    ],
    ids=["fits", "further", "better", "same", "guards", "leap", "parallel", "branches", "retries", "inversion"],
)
def test_only_a_worse_sum_counts(before, after, found):
    assert bool(check(after, before).findings) is found


@pytest.mark.parametrize(
    ("setup", "found"),
    [("cmake --build build", True), ("make -j", True), ("pip install -e .", False), ("timeout 60 make", False)],
)
def test_a_compile_with_no_cap_lowers_the_bar(setup, found):
    report = check(runs(600, 900, before=f"{setup}\n"), runs(600, before=f"{setup}\n"))
    assert ["leaves 5 min for the build at `ci/run.sh:1`" in each.message for each in report.findings] == [True] * found


def test_adding_the_compile_is_blamed():
    assert places(check(runs(600, 900, before="make -j\n"), runs(600, 900))) == ["ci/run.sh:1"]


def test_queue_time_counts_against_the_job_and_not_the_allocation():
    submit = {SCRIPT: "salloc --immediate=1500 --time=20 bash ci/inner.sh"}
    inner = "timeout 300 ./a\n"
    report = check({"ci/inner.sh": inner * 3}, submit | {"ci/inner.sh": inner})
    assert [each.identity.subject for each in report.findings] == ["timeout-minutes"]


def suite(mark, cases):
    lines = ["import pytest", mark, f"@pytest.mark.parametrize('n', {list(range(cases))})", "def test_a(n): ..."]
    return {"tests/test_a.py": "\n".join(lines)}


@pytest.mark.parametrize(
    ("command", "mark", "found"),
    [
        ("pytest tests", "@pytest.mark.timeout(400)", ["tests/test_a.py:3"]),
        ("pytest tests -n 4", "@pytest.mark.timeout(400)", []),
        ("pytest tests --splits 2 --group 1", "@pytest.mark.timeout(400)", []),
        ("pytest tests -k other", "@pytest.mark.timeout(400)", []),
        ("pytest tests --timeout 400", "", []),
        ("pytest tests", "pytestmark = pytest.mark.timeout(400)", []),
    ],
)
def test_cases_count_under_their_own_cap_but_not_under_a_blanket_one(command, mark, found):
    assert places(review(suite(mark, 5), job(command) | suite(mark, 3), RULE)) == found


def test_a_tests_subprocess_timeout_is_a_limit_too():
    test = "import subprocess\ndef test_a():\n    subprocess.run(['bash', 'tests/passes.sh'], timeout=200, check=True)"
    base = {"tests/test_a.py": test, "tests/passes.sh": "timeout 150 ./a\n"}
    assert places(review({"tests/passes.sh": "timeout 150 ./a\ntimeout 150 ./b\n"}, base, RULE)) == [
        "tests/passes.sh:2"
    ]


@pytest.mark.parametrize(
    "hiding",
    [
        runs(1000, "$(./cap)"),
        job(f"bash {SCRIPT}", minutes="${{ vars.LIMIT }}"),
        job("bash $(./which)"),
        {WORKFLOW: "a: ["},
    ],
)
def test_what_becomes_unknown_resolves_nothing(hiding):
    (found,) = check(runs(1000, 1000), runs(1000)).findings
    report = check(runs(1000, 1000) | hiding, runs(1000))
    assert report.findings == []
    assert any(doubt.covers(found.identity) for doubt in report.undecided)


def test_a_mended_sum_is_absent():
    polling = "until ./ready; do sleep 5; done\n"
    report = check(runs(1000, 500, before=polling), runs(1000, before=polling))
    assert (report.findings, report.undecided) == ([], [])


def test_a_cap_that_becomes_readable_is_not_new():
    assert check(runs(1000, 1000), runs(1000, "$(./cap)")).findings == []


def test_windows_line_ends_change_nothing():
    files = job(f"bash {SCRIPT}") | runs(1000, 1000)
    windows = {path: text.replace("\n", "\r\n").encode("utf-8-sig") for path, text in files.items()}
    (found,) = review(windows, {}, RULE).findings
    assert [found] == review(files, {}, RULE).findings


def test_a_sum_of_downloads_is_not_reported():
    steps = "\n    - {run: gh run download, timeout-minutes: 10}" * 2
    assert review({WORKFLOW: workflow(f"a:\n  timeout-minutes: 15\n  steps:{steps}")}, {}, RULE).findings == []


def test_renaming_the_job_changes_nothing():
    assert check(job(f"bash {SCRIPT}", name="renamed"), runs(1000, 1000)).findings == []


def test_one_list_under_two_jobs_is_one_finding():
    jobs = "".join(f"{name}:\n  timeout-minutes: 30\n  steps: [run: bash {SCRIPT}]\n" for name in "ab")
    (found,) = review(runs(1000, 1000), {WORKFLOW: workflow(jobs)} | runs(1000), RULE).findings
    assert {place.line for place in found.related if place.note in ("the limit", "likewise")} == {4, 7}


def test_names_cannot_break_out_of_the_chart():
    steps = '\n    - {name: "a ``` <b> :x, %%{init}%% @me", timeout-minutes: 20, run: ./a}' * 2
    (found,) = review({WORKFLOW: workflow(f"a:\n  timeout-minutes: 30\n  steps:{steps}")}, {}, RULE).findings
    assert found.chart.split("\n")[-2:] == [
        "  (20 min) a b x init me :0, 1200",
        "  (20 min) a b x init me :crit, 1200, 2400",
    ]


@pytest.mark.parametrize(("caps", "found"), [((1000, 1000), [f"{WORKFLOW}:5"]), ((1500, 1500, 1500), [])])
def test_scan_reports_budgets_and_not_hang_guards(caps, found):
    with project_of(job(f"bash {SCRIPT}") | runs(*caps)) as project:
        assert places(scan_tree(View(project), rules=[rule_named(RULE)])) == found


def test_equal_caps_of_different_names_are_not_named():
    script = "BUILD=700\nINSTALL=700\ntimeout $BUILD ./a\ntimeout $INSTALL ./b\ntimeout $INSTALL ./c\n"
    (found,) = check({SCRIPT: script}, runs(10)).findings
    assert "3 runs under the 11 min 40 s cap" in found.message


def test_hang_guards_for_commands_that_had_none():
    assert not check(runs(*[600] * 20), {SCRIPT: "./suite\n"}).findings
    assert check(runs(*[600] * 5), {SCRIPT: "./suite\n"}).findings


def test_one_guard_on_every_command_under_a_default_limit():
    assert not check(runs(*[600] * 37), runs(*[600] * 36), minutes=None).findings
    assert check(runs(*[7200] * 4), runs(*[7200] * 3), minutes=None).findings


def test_a_file_that_starts_itself_as_a_worker():
    test = "import subprocess, sys\n" + "".join(
        f"def test_{name}():\n    subprocess.run([sys.executable, __file__, '{name}'], timeout=60)\n" for name in "ab"
    )
    test += "if __name__ == '__main__':\n    work() if sys.argv[1:] else (test_a(), test_b())\n"
    assert not review({"tests/test_a.py": test}, job("pytest tests"), RULE).findings


DRIVER = {
    "ci/suite/__init__.py": "",
    "ci/suite/__main__.py": "from . import launching\n\nlaunching.run_all()\n",
    "ci/suite/launching.py": """
        import json, pathlib, subprocess

        def run_all():
            for case in json.loads(pathlib.Path(__file__).with_name("cases.json").read_text()):
                for attempt in range(1 + case.get("retries", 0)):
                    try:
                        subprocess.run(["build/check", case["name"]], timeout=500, check=True)
                        break
                    except subprocess.SubprocessError:
                        continue
        """,
    "ci/suite/cases.json": '[\n{"name": "a"},\n{"name": "b"}\n]',
}


def test_a_python_driver_is_followed_through_its_data_and_retries():
    cases = {"ci/suite/cases.json": '[\n{"name": "a"},\n{"name": "b", "retries": 2}\n]'}
    (found,) = review(cases, job("python -m ci.suite") | DRIVER, RULE).findings
    assert (str(found.place), "4 × 500 s = 2000 s" in found.evidence) == ("ci/suite/cases.json:3", True)


def test_a_list_that_only_a_tests_helper_reads():
    base = job("pytest tests") | {
        "tests/sizes.txt": "1\n2\n",
        "tests/support.py": "import pathlib\nSIZES = pathlib.Path(__file__).with_name('sizes.txt').read_text().split()",
        "tests/test_a.py": """
            import subprocess, pytest
            from support import SIZES
            @pytest.mark.parametrize("size", SIZES)
            def test_a(size):
                subprocess.run(["build/check", size], timeout=700, check=True)
            """,
    }
    assert places(review({"tests/sizes.txt": "1\n2\n4\n"}, base, RULE)) == ["tests/sizes.txt:3"]


@pytest.mark.parametrize(
    "launch", ["farm.run(['build/check', name], 1000)", "subprocess.run(['build/check', name], timeout=farm.cap())"]
)
def test_a_cap_that_moves_into_unknown_python_is_no_fix(launch):
    script = "import subprocess, farm\nfor name in {}:\n    {}\n"
    capped = "subprocess.run(['build/check', name], timeout=1000)"
    base = job("python ci/run.py") | {"ci/run.py": script.format("'a'", capped)}
    pushes = [{"ci/run.py": script.format("'ab'", each)} for each in (capped, launch)]
    assert states(review_since(*pushes, base, [rule_named(RULE)])) == ["unknown"]


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ("[{run: CAPPED, background: true}, {run: CAPPED}]", False),
        ("[{parallel: [{run: CAPPED}, {run: CAPPED}]}]", False),
        ("[{run: CAPPED, background: true}, {wait-all: null}, {run: CAPPED}]", True),
        ("[{parallel: [{run: CAPPED}, {run: ./b}]}, {run: CAPPED}]", True),
    ],
)
def test_steps_that_overlap(steps, found):
    jobs = f"a:\n  timeout-minutes: 30\n  steps: {steps.replace('CAPPED', 'timeout 20m ./a')}"
    assert bool(review({WORKFLOW: workflow(jobs)}, {}, RULE).findings) is found


@pytest.mark.parametrize(("runner", "found"), [("ubuntu-latest", True), ("self-hosted", False)])
def test_githubs_own_runners_stop_after_six_hours(runner, found):
    jobs = f"a:\n  runs-on: {runner}\n  timeout-minutes: 600\n  steps: [run: bash {SCRIPT}]"
    assert bool(review(runs("4h", "4h"), {WORKFLOW: workflow(jobs)} | runs("4h"), RULE).findings) is found


@pytest.mark.parametrize(("variables", "found"), [("{}", False), ("{RUNNER_AFTER_SCRIPT_TIMEOUT: 12m}", True)])
def test_gitlabs_after_script_has_a_limit_of_its_own(variables, found):
    text = f"a:\n  timeout: 30m\n  variables: {variables}\n  script: timeout 22m ./a\n  after_script: [timeout 10m ./b]"
    assert bool(review({".gitlab-ci.yml": text}, {}, RULE).findings) is found


@pytest.mark.parametrize(
    ("filters", "found"),
    [("-R a -R b", False), ("-E a -E b", True), ("-LE x -LE y", True), ("-L x -L y", False), ("-LE x", False)],
)
def test_ctests_repeated_filters(filters, found):
    tests = "".join(
        f'add_test(NAME {name} COMMAND ring)\nset_tests_properties({name} PROPERTIES TIMEOUT 1200 LABELS "{labels}")\n'
        for name, labels in (("a", "x;y"), ("b", "x"), ("c", "y"))
    )
    files = job(f"ctest --test-dir build {filters}") | {"CMakeLists.txt": f"project(x)\n{tests}"}
    assert bool(review(files, {}, RULE).findings) is found


@pytest.mark.parametrize(("call", "found"), [("", False), ("()", True)])
def test_a_test_that_is_skipped_everywhere_costs_nothing(call, found):
    skip = f"import torch\n@pytest.mark.skipif(torch.cuda.get_device_capability{call} != (9, 0), reason='')\n"
    assert bool(review(suite(f"{skip}@pytest.mark.timeout(400)", 5), job("pytest tests"), RULE).findings) is found


def test_a_quiet_chore_and_a_projects_own_ci_variable_hide_no_list():
    script = 'ops() {{ mkdir -p logs; echo "${{CI_OPS:-{}}}"; }}\nfor op in $(ops); do timeout 1000 ./$op; done'
    assert places(check({SCRIPT: script.format("a b")}, {SCRIPT: script.format("a")})) == ["ci/run.sh:1"]


def test_a_padded_driver_is_unread(monkeypatch):
    monkeypatch.setattr("rules.model.runners.clocking._STEPS_OF_DRIVER", 20_000)
    text = "import subprocess\ndef f(n):\n    return n and f(n - 1) + f(n - 1)\n"
    text += "f(40)\nsubprocess.run(['build/a_test'], timeout=900)\n"
    lane = "on: push\njobs:\n  gpu:\n    timeout-minutes: 5\n    steps:\n      - run: python ci/suite.py\n"
    assert not review({"ci/suite.py": text}, {".github/workflows/ci.yml": lane}, "wall-clock-overrun").complete


@pytest.mark.parametrize("call", ["(\n  bash ci/inner.sh\n) > run.log", "bash ci/inner.sh | tee run.log"])
def test_a_log_that_is_written_all_along_is_not_lost(call):
    inner = "timeout 1000 ./a\n"
    (found,) = check({"ci/inner.sh": inner * 2}, {SCRIPT: call, "ci/inner.sh": inner}).findings
    assert "the rest gives no result" in found.message


def test_a_launch_is_capped_whichever_program_it_turns_out_to_be():
    driver = (
        "import shutil, subprocess\nstart = 'mpirun' if shutil.which('mpirun') else 'torchrun'\n"
        "for name in 'abc':\n    subprocess.run([start, './' + name], timeout=1500, check=True)\n"
    )
    workflow = "on: push\njobs:\n  gpu:\n    timeout-minutes: 60\n    steps: [run: python ci/drive.py]"
    report = review({"ci/drive.py": driver, ".github/workflows/gpu.yml": workflow}, None, "wall-clock-overrun")
    assert ["1 h 15 min" in finding.message for finding in report.findings] == [True]


def test_a_tree_of_hundreds_of_retries_is_added_up():
    place, node = Place.at("ci/a.sh", 1), None
    for _ in range(400):
        launch = Node(kind=Kind.COMMAND, name="test", place=place, limit=Limit(Value(10.0), place, "timeout"))
        node = Node(kind=Kind.GROUP, name="", place=place, children=[launch, *filter(None, [node])])
    assert worst_case(node).seconds == 4000


@pytest.mark.parametrize(("runner", "found"), [("gpu", 1), ("mi325", 0)])
def test_caps_for_one_model_of_gpu_may_not_count_on_a_lane_that_has_one_model(runner, found):
    test = """
        import pytest, torch
        @pytest.mark.skipif("gfx95" not in torch.cuda.get_device_properties(0).gcnArchName, reason="needs CDNA4")
        @pytest.mark.timeout(900)
        @pytest.mark.parametrize("size", {})
        def test_gemm(size):
            assert torch.ones(size).sum() == size
    """
    lane = {WORKFLOW: job("pytest tests")[WORKFLOW].replace("runs-on: gpu", f"runs-on: {runner}")}
    report = review({"tests/test_a.py": test.format([1, 2, 3])}, lane | {"tests/test_a.py": test.format([1, 2])}, RULE)
    assert (len(report.findings), len(report.gaps)) == (found, 1 - found)


@pytest.mark.parametrize(("handed_over", "state"), [("gpu", "unknown"), ("lint", "resolved")])
@pytest.mark.parametrize("command", [f"bash {SCRIPT}", "timeout {} ./soak"])
def test_a_job_that_is_handed_to_another_repository_may_still_overrun(command, handed_over, state):
    def files(cap, foreign=""):
        jobs = {"gpu": f"timeout 900 ./warm; {command.format(cap)}", "lint": "ruff check"}
        own = "runs-on: gpu\n  timeout-minutes: 30\n  steps:\n  - run: {}"
        other = "uses: acme/ci/.github/workflows/a.yml@v1"
        text = "\n".join(f"{name}:\n  {other if name == foreign else own.format(run)}" for name, run in jobs.items())
        return {WORKFLOW: workflow(text)} | runs(cap)

    report = review_since(files(1600), files(600, handed_over), files(600), [rule_named(RULE)])
    assert states(report) == [state]


@pytest.mark.parametrize(("command", "count"), [("sleep 90", 0), ("sleep 90; ./soak", 1)])
def test_a_lone_sleep_is_meant_to_time_out(command, count):
    assert len(review(job(command, minutes=1), {}, RULE).findings) == count


def test_a_thread_that_one_test_leaves_running_is_not_waited_for_by_the_next():
    test = """
        import subprocess, threading
        def serve():
            thread = threading.Thread(target=lambda: subprocess.run(["./serve"], timeout=100, check=True))
            thread.start()
            return thread
        def test_a():
            serve()
        def test_b():
            thread = threading.Thread(target=print)
            thread.start()
            subprocess.run(["./ask"], timeout={}, check=True)
            thread.join()
    """
    lane = job("pytest --timeout=120 tests", minutes=60)
    assert (
        review({"tests/test_a.py": test.format(60)}, lane | {"tests/test_a.py": test.format(10)}, RULE).findings == []
    )


def test_a_server_that_one_test_leaves_running_brings_none_of_its_time_into_the_next():
    test = """
        def test_{}():
            subprocess.run(["./ask"], timeout=5, check=True)
            subprocess.Popen(["./serve"])
            time.sleep(100)
    """
    before, after = (
        {"tests/test_a.py": "import subprocess, time" + dedent("".join(map(test.format, names)))}
        for names in ("a", "ab")
    )
    assert review(after, job("pytest --timeout=120 tests", minutes=60) | before, RULE).findings == []
