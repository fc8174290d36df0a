from textwrap import dedent, indent

import pytest

from rules.core.finding import Severity
from rules.core.options import Options
from tests.repos import places, review

RULE = "lost-exit-status"
WORKFLOW = ".github/workflows/ci.yml"


def on_script(text, base=None):
    return review({"ci/test.sh": f"#!/bin/bash\n{text}\n"}, base, RULE)


def workflow(steps, job="gpu"):
    head = f"on: pull_request\njobs:\n  {job}:\n    runs-on: gpu\n    steps:\n"
    return {WORKFLOW: head + indent(dedent(steps).strip("\n"), "      ") + "\n"}


@pytest.mark.parametrize(
    ("script", "line", "says"),
    [
        ("set -e\npytest | tee log", 3, "pipefail"),
        ("set -e\npytest || true", 3, "`||`"),
        ("pytest a\npytest b", 2, "later command"),
        ("set -e\npytest && echo ok\necho done", 3, "`&&`"),
        ("set -e\npytest a &\npytest b &\nwait", 3, "`wait`"),
        ("pytest\nrc=$?\necho $rc", 3, "saved"),
        ("for t in a b; do\n  pytest $t\n  rc=$?\ndone\nexit $rc", 4, "saved"),
        ("for t in $TESTS; do pytest $t; done", 2, "later command"),
        ("if pytest; then echo ok; else echo FAILED; fi", 2, "branch"),
        ("set -e\nall() {\n  ctest\n  echo done\n}\nall || exit 1", 4, "later command"),
        ("set -e\ndocker run image bash -c 'pytest; echo done'", 3, "later command"),
    ],
)
def test_ways_to_lose_a_status(script, line, says):
    (finding,) = on_script(script).findings
    assert finding.place.line == line
    assert says in finding.message


@pytest.mark.parametrize(
    "script",
    [
        "set -eo pipefail\npytest | tee log",
        "pytest | tee log\nexit ${PIPESTATUS[0]}",
        "set -e\nrm -rf out || true\nnvidia-smi | tee smi.log\npytest --collect-only | tail -1\npytest",
        "pytest\nrc=$?\nrm -rf out\nexit $rc",
        "rc=1\npytest && rc=0\nexit $rc",
        'failed=()\nfor t in $TESTS; do pytest $t || failed+=("$t"); done\n[ ${#failed[@]} = 0 ]',
        'for t in $TESTS; do pytest $t & pids+=($!); done\nfor p in "${pids[@]}"; do wait $p || exit 1; done',
        "pytest || echo failed >> status.txt",
        "pytest > log || true\ngrep -q passed log",
        "pytest || pytest --lf",
        "set -e\npytest a || true\npytest a",
        "pytest || { pytest --lf -vv || true; exit 1; }",
        "if pytest broken; then echo should have failed; exit 1; fi",
        "trap 'rc=1' ERR\npytest a\npytest b\nexit $rc",
        "source $HELPERS/strict.sh\npytest a\npytest b",
        "set -e\npython tests/server_test.py &\npytest",
    ],
)
def test_statuses_that_arrive_or_do_not_matter(script):
    assert places(on_script(script)) == []


def test_the_options_of_whoever_starts_the_script_count():
    script = {"ci/test.sh": "#!/bin/bash -e\npytest a\npytest b\n"}
    assert places(review(script | workflow("- run: ./ci/test.sh"), rule=RULE)) == []
    assert places(review(script | workflow("- run: bash ci/test.sh"), rule=RULE)) == ["ci/test.sh:2"]


def test_an_old_loss_is_not_reported():
    base = {"ci/test.sh": "#!/bin/bash\npytest a\necho done\n"}
    assert places(on_script("# note\npytest a\necho done", base)) == []


def test_a_command_added_after_the_test_is_blamed():
    assert places(on_script("pytest\nrm -rf out", {"ci/test.sh": "#!/bin/bash\npytest\n"})) == ["ci/test.sh:3"]


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"ci/test.sh": "#!/bin/bash\nset -e\npytest | tee log\n"}, "set -o pipefail\npytest | tee log"),
        (workflow("- run: pytest | tee log"), "      - run: set -o pipefail; pytest | tee log"),
    ],
)
def test_pipefail_is_suggested(files, text):
    (finding,) = review(files, rule=RULE).findings
    assert finding.suggestion.text.rstrip("\n") == text


@pytest.mark.parametrize(
    ("files", "at"),
    [
        (workflow("- run: pytest\n  continue-on-error: true"), f"{WORKFLOW}:7"),
        ({".gitlab-ci.yml": "gpu:\n  script: [pytest]\n  allow_failure: true\n"}, ".gitlab-ci.yml:3"),
        (
            {".buildkite/pipeline.yml": "steps:\n  - command: pytest\n    soft_fail: true\n"},
            ".buildkite/pipeline.yml:3",
        ),
        (workflow("- run: make check") | {"Makefile": "check:\n\t-pytest\n"}, "Makefile:2"),
    ],
)
def test_tolerated_failures(files, at):
    report = review(files, rule=RULE)
    assert places(report) == [at]
    assert report.findings[0].severity is Severity.HIGH


@pytest.mark.parametrize(
    "files",
    [
        workflow("- run: pytest | tee log\n  shell: bash"),
        {".gitlab-ci.yml": "gpu:\n  script:\n    - pytest | tee log\n"},
        workflow("- run: pytest\n- run: rm -rf out\n  continue-on-error: true"),
        workflow("- run: pytest\n  continue-on-error: true", job="experimental"),
        workflow(
            "- id: t\n  run: pytest\n  continue-on-error: true\n- if: steps.t.outcome != 'success'\n  run: exit 1"
        ),
        workflow("- run: pytest --junitxml=out.xml || true\n- run: python judge.py out.xml"),
        workflow("- run: pytest a\n- if: failure()\n  run: pytest --lf || true"),
    ],
)
def test_steps_that_stay_quiet(files):
    assert places(review(files, rule=RULE)) == []


def gate(text):
    head = """
        on: pull_request
        jobs:
          build: {runs-on: x, steps: [{run: make}]}
          tests: {runs-on: x, needs: build, steps: [{run: pytest}]}
          all-green:
            runs-on: x
    """
    return review({WORKFLOW: dedent(head).lstrip("\n") + indent(dedent(text).lstrip("\n"), "    ")}, rule=RULE)


ALWAYS = "needs: [build, tests]\nif: always()\nsteps:\n"


@pytest.mark.parametrize(
    ("job", "says"),
    [
        ("needs: tests\nsteps: [{run: echo ok}]", "skipped required check"),
        (ALWAYS + "- run: echo ok", "even when `tests` fails"),
        (ALWAYS + "- if: contains(needs.*.result, 'failure')\n  run: exit 1", "cancelled"),
        (ALWAYS + '- run: |\n    [ "${{ needs.tests.result }}" != failure ]', "cancelled"),
        (
            "needs: tests\nif: always()\nsteps:\n- run: |\n    [[ ${{ needs.tests.result }} == s* ]]",
            "when `build` fails",
        ),
        (
            ALWAYS + "- run: |\n    [ ${{ needs.build.outputs.approved }} = true ] || exit 0\n"
            "    [ ${{ needs.tests.result }} = success ]",
            "no test ran",
        ),
    ],
)
def test_gates_that_pass_too_easily(job, says):
    (finding,) = gate(job).findings
    assert says in finding.message


@pytest.mark.parametrize(
    "steps",
    [
        "- if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')\n  run: exit 1",
        "- run: test $RESULT = success\n  env:\n    RESULT: ${{ needs.tests.result }}",
        "- run: echo '${{ toJSON(needs) }}' | jq -e 'all(.result == \"success\")'",
        "- uses: someone/all-green@v1",
    ],
)
def test_sound_gates(steps):
    assert places(gate(ALWAYS + steps)) == []


SAVED = '- id: run\n  run: pytest || echo "failed=1" >> $GITHUB_OUTPUT\n'


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        (SAVED, 1),
        (f"{SAVED}- if: steps.run.outputs.failed\n  run: exit 1", 0),
        (r"- run: find tests -name '*.py' -exec pytest {} \;", 1),
        ("- run: find tests -name '*.py' -exec pytest {} +", 0),
        ('- run: pytest a & a=$!; pytest b & wait "$a" $!', 1),
        ("- run: torchrun --nproc-per-node 2 tests/ranks.py || true", 1),
        ("- run: python tests/show.py || true", 0),
        ("- run: mpirun -np 8 build/all_reduce_perf | tee log", 1),
        ("- name: Peer test\n  run: build/peers | tee log", 1),
        ("- name: Test\n  run: ./configure | tail; /opt/rocm/bin/rocminfo | head", 0),
        ("- name: Show the topology\n  run: build/peers | tee log", 0),
    ],
)
def test_steps_that_run_tests_by_other_means(steps, count):
    base = {"peers.cu": "", "tests/ranks.py": "assert reduce()\n", "tests/show.py": "print(devices())\n"}
    assert len(review(workflow(steps), base, RULE).findings) == count


@pytest.mark.parametrize(("taken", "count"), [("", 1), ("def status = ", 0)])
def test_a_status_that_jenkins_returns(taken, count):
    jenkinsfile = f"node {{\n  {taken}sh(script: 'pytest', returnStatus: true)\n}}\n"
    assert len(review({"Jenkinsfile": jenkinsfile}, rule=RULE).findings) == count


@pytest.mark.parametrize(("otherwise", "count"), [("bad=1", 0), ("echo odd", 1)])
def test_a_log_of_unknown_ranks_decides_unless_a_crash_passes(otherwise, count):
    script = 'bad=0\nfor i in $(seq 0 $N); do pytest > "rank_$i.log" & done\nwait\n'
    script += (
        f"if grep -q FAILED rank_0.log; then bad=1; elif ! grep -q PASSED rank_0.log; then {otherwise}; fi\nexit $bad"
    )
    assert ["silent crash" in finding.message for finding in on_script(script).findings] == [True] * count


def test_one_more_test_in_a_script_that_loses_statuses_is_no_news():
    base = {"ci/test.sh": "#!/bin/bash\npytest a\necho done\n"}
    assert not on_script("pytest a\npytest b\necho done", base).findings
    base = {"ci/test.sh": "#!/bin/bash\nset -e\npytest a || true\npytest b\n"}
    assert on_script("set -e\npytest a || true\npytest b || true", base).findings


def test_a_server_that_is_killed_has_no_verdict():
    step = (
        "- run: |\n    python tests/rpc_test.py serve &\n    PID=$!\n    pytest\n    kill $PID\n    wait $PID || true"
    )
    assert not review(workflow(step), None, RULE).findings


def test_a_script_that_collects_figures_is_for_a_person():
    assert not review({"tests/make_table.sh": "python speed_test.py | tee table.txt\n"}, None, RULE).findings


def test_a_continued_line_in_a_quoted_script_shifts_no_other():
    script = 'set -e\ndocker run image bash -c "\n  pytest a\n  X=1 \\\n    pytest b\n"'
    assert places(on_script(script)) == ["ci/test.sh:4"]


def test_ranks_that_a_test_job_starts_are_tests():
    step = "- run: bash -c 'mpirun -np 2 build/ring; echo done'"
    base = {"src/ring.cu": "int main() { return run(); }\n"}
    assert review(workflow(step, job="node-test"), base, RULE).findings
    assert not review(workflow(step, job="demo"), base, RULE).findings


def test_an_unread_set_up_step_does_not_hide_a_later_one():
    steps = "- run: source ./tools.sh\n- run: |\n    {}\n    echo start\n    pytest | tee log"
    assert review(workflow(steps.format("set -u")), workflow(steps.format("set -o pipefail")), RULE).findings


@pytest.mark.parametrize(("upstream", "count"), [("build-image", 1), ("changes", 0)])
def test_a_gate_over_conditional_tests_must_watch_only_their_build(upstream, count):
    text = f"""
        on: pull_request
        jobs:
          {upstream}: {{runs-on: x, steps: [{{run: make}}]}}
          tests: {{runs-on: x, needs: {upstream}, if: vars.GPU, steps: [{{run: pytest}}]}}
          all-green:
            needs: tests
            if: always()
            steps:
              - run: '[[ ${{{{ needs.tests.result }}}} == s* ]]'
    """
    assert len(review({WORKFLOW: dedent(text)}, rule=RULE).findings) == count


@pytest.mark.parametrize(
    "job",
    [
        "required: {needs: linux, steps: [{run: echo ok}]}",
        "end:\n    needs: linux\n    if: always()\n    steps:\n"
        "      - run: '[ ${{ needs.linux.result }} != cancelled ]'",
    ],
)
def test_a_gate_and_its_tests_are_known_by_what_they_do(job):
    text = f"on: {{push: {{branches: ['pull-request/*']}}}}\njobs:\n  linux: {{steps: [{{run: tox}}]}}\n  {job}\n"
    assert len(review({WORKFLOW: text}, rule=RULE).findings) == 1


def step(name, *, may_fail=True):
    return f"- name: {name}\n  run: pytest tests/{name}\n" + "  continue-on-error: true\n" * may_fail


def test_one_more_step_that_may_fail_follows_the_custom():
    custom = step("a") + step("b")
    for before, weakens in ((custom, False), (step("a"), True)):
        report = review(workflow(before + step("c")), workflow(before), RULE, Options())
        assert (report.findings, [note.weakens for note in report.notes]) == ([], [weakens])


def test_a_step_that_used_to_count_is_news_despite_the_custom():
    custom = step("a") + step("b")
    report = review(workflow(custom + step("c")), workflow(custom + step("c", may_fail=False)), RULE)
    assert places(report) == [f"{WORKFLOW}:14"]


def test_steps_that_are_merged_from_two_workflows_only_moved():
    old = {f".github/workflows/{name}.yml": workflow("- run: pytest tests || true", name)[WORKFLOW] for name in "ab"}
    merged = workflow("- run: pytest tests || true\n" * 2 + "- run: echo more words\n" * 9)
    assert not review(merged | dict.fromkeys(old), old, RULE).findings


def test_a_tool_of_the_standard_library_is_no_test():
    text = workflow("- run: python -m zipfile -l a.whl | head")[WORKFLOW]
    assert not review({".github/workflows/install-test.yml": text}, None, RULE).findings


@pytest.mark.parametrize(("ending", "count"), [("sys.exit(bool(failed))", 0), ("print(failed)", 1)])
def test_a_later_script_judges_the_reports(ending, count):
    files = {
        ".github/workflows/gpu.yml": "on: push\njobs:\n  gpu:\n    steps:\n      - run: bash ci/run.sh\n",
        "ci/run.sh": "pytest tests --junitxml=out.xml | tee log\npython ci/collect.py\n",
        "ci/collect.py": f"import sys\nfrom xml.etree import ElementTree\nfailed = read('out.xml')\n{ending}\n",
    }
    assert len(review(files, None, "lost-exit-status").findings) == count


def test_the_evidence_leads_from_the_failure_to_the_green_job():
    files = workflow("- run: bash ci/run.sh | tee log") | {"ci/run.sh": "set -e\npytest tests\n"}
    (finding,) = review(files, rule=RULE).findings
    assert finding.evidence.split("\n") == [
        "pytest tests exits 1         ci/run.sh:2",
        f"so bash fails                {WORKFLOW}:6",
        f"the pipe drops its status    {WORKFLOW}:6",
        f"gpu is green                 {WORKFLOW}:3",
    ]


def test_gitlab_ignores_what_runs_after_the_script():
    files = {".gitlab-ci.yml": "gpu:\n  script: [make]\n  after_script:\n    - pytest\n"}
    assert places(review(files, rule=RULE)) == [".gitlab-ci.yml:3"]


@pytest.mark.parametrize("launcher", ["srun -pgpu", "srun --propagate", "mpirun -genv A=1"])
def test_a_launchers_option_does_not_take_the_test_for_its_value(launcher):
    assert places(review(workflow(f"- run: {launcher} pytest | tee log"), rule=RULE)) == [f"{WORKFLOW}:6"]


def test_jobs_beyond_a_reviews_steps_are_named_as_not_checked():
    jobs = "".join(f"  j{number}: {{steps: [run: bash ci/long.sh]}}\n" for number in range(6))
    script = "for a in " + "x " * 300 + "; do\n" + "  n=$a\n" * 20 + "done\npytest\n"
    report = review({"ci/long.sh": script}, {WORKFLOW: f"on: push\njobs:\n{jobs}"}, RULE)
    assert (report.findings, ["too much to follow" in gap.reason for gap in report.gaps]) == ([], [True])


@pytest.mark.parametrize(
    ("path", "text", "cure"),
    [
        ("Jenkinsfile", "node {\n  sh 'pytest --junitxml=r.xml || true'\n  @\n}\n", "junit 'r.xml'"),
        ("azure-pipelines.yml", "steps:\n- bash: pytest || echo '@'\n", "##vso[task.complete result=Failed;]"),
        ("azure-pipelines.yml", "steps:\n- bash: pytest || echo no >&2\n  @\n", "failOnStderr: true"),
        (WORKFLOW, "on: push\njobs:\n  a: {steps: [run: pytest | tee log], env: {@}}\n", "SHELLOPTS: pipefail"),
        (
            ".gitlab-ci.yml",
            "a:\n  script: [pytest && echo ok, echo done]\n  variables: {@}\n",
            "FF_ENABLE_BASH_EXIT_CODE_CHECK: 'true'",
        ),
        (".gitlab-ci.yml", "a:\n  script: pytest\n  allow_failure:\n    exit_codes: 1@\n", "37"),
    ],
)
def test_a_ci_systems_own_way_to_let_a_failure_count(path, text, cure):
    assert [len(review({path: text.replace("@", each)}, rule=RULE).findings) for each in ("", cure)] == [1, 0]


@pytest.mark.parametrize(("ending", "count"), [("while true; do ping head || exit 0; done", 0), ("echo ready", 1)])
def test_a_trap_counts_only_on_the_ways_that_come_by_it(ending, count):
    setup = f'if [ "$RANK" != 0 ]; then\n  trap "exit 0" EXIT\n  {ending}\nfi'
    assert len(on_script(f"set -e\n{setup}\nrc=0\npytest || rc=$?\nexit $rc").findings) == count
