import pytest

from rules.core.place import Place
from rules.core.values import HOLE, Value
from rules.model.ci.data import as_text, record
from rules.model.ci.github.expressions import Contexts
from rules.model.ci.github.syntax import parse
from rules.syntax.yaml_nodes import Yaml
from tests.lanes import WORKFLOW, commands, hides_failure, job, limit_of, node_named, root_of, seconds, workflow

CONTEXTS = Contexts({"matrix": record({"gpu": Value("A100"), "ranks": Value("8"), "slow": Value(False)})})


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("matrix.gpu", "A100"),
        ("Matrix['GPU']", "A100"),
        ("matrix.absent || 45", "45"),
        ("matrix.gpu == 'a100' && 90 || 30", "90"),
        ("matrix.slow && 90 || 30", "30"),
        ("matrix.ranks > 4 && !matrix.slow", "true"),
        ("matrix.ranks == 8", "true"),
        ("format('{0}-x{1} {{}}', matrix.gpu, matrix.ranks)", "A100-x8 {}"),
        ("fromJSON('{\"A100\": [5, 6]}')[matrix.gpu][1]", "6"),
        ("contains(fromJSON('[\"h100\"]'), matrix.gpu)", "false"),
        ("startsWith(matrix.gpu, 'a1')", "true"),
        ("'it''s }}'", "it's }}"),
        ("github.event_name == 'schedule' && 90 || 30", HOLE),
        ("vars.LIMIT || 30", HOLE),
        ("matrix.gpu ==", HOLE),
        ("(" * 5000 + "1" + ")" * 5000, HOLE),
    ],
    ids=lambda text: text[:40],
)
def test_expression(expression, text):
    assert as_text(CONTEXTS.read(Yaml(Place.at("a.yml", 1), text="${{ " + expression + " }}"))) == text


@pytest.mark.parametrize(
    ("condition", "verdict"),
    [("github.ref && matrix.slow", False), ("github.ref || matrix.gpu", True), ("github.ref && matrix.gpu", None)],
)
def test_one_known_side_can_decide_a_condition(condition, verdict):
    assert CONTEXTS.holds(parse(condition)) is verdict


def test_matrix_rows_have_their_own_title_runner_and_limit(lanes_of):
    text = """
    test:
      runs-on: [self-hosted, "${{ matrix.gpu }}"]
      container: {image: "cuda:${{ matrix.cuda }}"}
      timeout-minutes: ${{ matrix.minutes || 20 }}
      needs: build
      strategy:
        matrix:
          gpu: [a100, h100]
          cuda: [12.10, 13]
          exclude: [{gpu: a100, cuda: 13}]
          include: [{gpu: h100, minutes: 50}, {gpu: b200, cuda: 14}]
      steps: [run: pytest]
    """
    lanes = lanes_of({WORKFLOW: workflow(text, on="{push: {paths: ['src/**']}}")})
    assert [(lane.title, lane.runner[1], lane.image, limit_of(root_of(lane))) for lane in lanes] == [
        ("test (a100, 12.10)", "a100", "cuda:12.10", 1200),
        ("test (h100, 12.10)", "h100", "cuda:12.10", 3000),
        ("test (h100, 13)", "h100", "cuda:13", 3000),
        ("test (b200, 14)", "b200", "cuda:14", 1200),
    ]
    assert lanes[0].needs == ("build",)
    assert [lanes[0].triggers["push"].fires_on(path) for path in ("src/a.cu", "docs/a.md")] == [True, False]


def test_job_without_a_limit_has_the_default(lanes_of):
    (lane,) = lanes_of(job("pytest", minutes=None))
    assert (limit_of(root_of(lane)), root_of(lane).limit.platform_default) == (21600, True)


@pytest.mark.parametrize(
    ("setting", "hidden"),
    [("name: x", True), ("shell: bash", False), ("shell: sh", True), ("shell: bash -leo pipefail {0}", False)],
)
def test_only_bash_by_name_has_pipefail(lanes_of, setting, hidden):
    (lane,) = lanes_of({WORKFLOW: workflow(f"a:\n  steps:\n    - run: pytest | tee log\n      {setting}")})
    assert hides_failure(lane) is hidden


def test_variables_and_folders_reach_the_command(lanes_of):
    text = """
    a:
      env: {SUITE: unit, MARK: fast}
      defaults: {run: {working-directory: src/python}}
      steps:
        - uses: actions/checkout@v4
          with: {path: src}
        - run: echo "EXTRA=-x" >> "$GITHUB_ENV"
        - run: pytest $SUITE -m ${{ env.MARK }} $EXTRA
          env: {MARK: slow}
          continue-on-error: true
        - run: pytest never
          if: false
    """
    (lane,) = lanes_of({WORKFLOW: workflow(text)})
    assert commands(lane) == ["pytest unit -m slow -x"]
    assert node_named(lane, "pytest").cwd == "python"
    assert hides_failure(lane)


def test_reusable_workflow_runs_through_its_callers(lanes_of):
    callers = """
    quick: {uses: ./.github/workflows/run.yml}
    full: {name: Full, uses: ./.github/workflows/run.yml, with: {minutes: 90, command: pytest all}}
    foreign: {uses: other/repo/.github/workflows/run.yml@v1, with: {timeout: 5, script: pytest far}}
    """
    inputs = "{workflow_call: {inputs: {minutes: {default: 15}, command: {default: pytest few}}}}"
    callee = "run:\n  timeout-minutes: ${{ inputs.minutes }}\n  steps:\n    - run: ${{ inputs.command }}"
    lanes = lanes_of({WORKFLOW: workflow(callers), ".github/workflows/run.yml": workflow(callee, inputs)})
    assert [(lane.title, limit_of(root_of(lane)), commands(lane), bool(root_of(lane).opaque)) for lane in lanes] == [
        ("quick / run", 900, ["pytest few"], False),
        ("Full / run", 5400, ["pytest all"], False),
        ("foreign", None, ["pytest far"], True),
    ]
    assert root_of(lanes[1]).limit.seconds.origins[0] == Place.at(WORKFLOW, 4)


def test_a_manual_default_rules_out_no_step(lanes_of):
    text = "a:\n  steps:\n    - run: pytest slow\n      if: inputs.suite == 'slow'"
    (lane,) = lanes_of({WORKFLOW: workflow(text, "{workflow_dispatch: {inputs: {suite: {default: fast}}}}")})
    assert commands(lane) == ["pytest slow"]


def test_retry_inside_a_composite_action(lanes_of):
    action = """
    inputs: {minutes: {default: 10}, suite: {}}
    runs:
      using: composite
      steps:
        - uses: nick-fields/retry@v3
          with:
            timeout_minutes: ${{ inputs.minutes }}
            max_attempts: 2
            command: pytest ${{ inputs.suite }}
    """
    caller = workflow("a:\n  steps:\n    - {uses: ./.github/actions/test, with: {suite: unit}}")
    (lane,) = lanes_of({WORKFLOW: caller, ".github/actions/test/action.yml": action})
    assert (commands(lane), seconds(lane)) == (["pytest unit"], 1200)
    assert ".github/actions/test/action.yml" in lane.reach & {node.place.path for node, _ in root_of(lane).walk()}


@pytest.mark.parametrize(
    ("first", "second", "total"),
    [
        ("github.event_name == 'push'", "github.event_name != 'push'", 1200),
        ("vars.GPU == 'a' || vars.GPU == 'b'", "always() && vars.GPU == 'c'", 1200),
        ("vars.FULL", "${{ !vars.FULL }}", 1200),
        ("vars.FULL == 'true'", "vars.FULL == 'false'", 1200),
        ("vars.A == 'x'", "vars.B == 'y'", 1800),
        ("always()", "success()", 1800),
    ],
)
def test_steps_that_exclude_each_other_are_not_added(lanes_of, first, second, total):
    steps = (
        f"\n    - run: pytest\n      timeout-minutes: {n}\n      if: {on}" for n, on in ((10, first), (20, second))
    )
    (lane,) = lanes_of({WORKFLOW: workflow("a:\n  steps:" + "".join(steps))})
    assert seconds(lane) == total


@pytest.mark.parametrize(
    ("command", "files", "limits"),
    [
        ("""echo 'rows=[{"timeout": 5, "run": "pytest a"}]' >> $GITHUB_OUTPUT""", {}, [300]),
        (
            'echo "rows=$(jq -c .gpu ci/rows.json)" >> $GITHUB_OUTPUT',
            {"ci/rows.json": '{"gpu": [{"timeout": 5, "run": "pytest a"}, {"timeout": 7, "run": "pytest b"}]}'},
            [300, 420],
        ),
        (
            "python ci/rows.py",
            {"ci/rows.py": 'T = {"a": {"timeout": 2 * 3, "run": "pytest " + "a"}}\nprint("rows=", T)'},
            [360, None],
        ),
        ("./unknown", {}, [None]),
    ],
)
def test_matrix_from_another_job(lanes_of, command, files, limits):
    text = f"""
    plan:
      outputs: {{rows: "${{{{ steps.list.outputs.rows }}}}"}}
      steps:
        - id: list
          run: |
            {command}
    test:
      strategy: {{matrix: {{row: "${{{{ fromJSON(needs.plan.outputs.rows) }}}}"}}}}
      timeout-minutes: ${{{{ matrix.row.timeout }}}}
      steps: [run: "${{{{ matrix.row.run }}}}"]
    """
    lanes = [lane for lane in lanes_of({WORKFLOW: workflow(text), **files}) if lane.job == "test"]
    assert [limit_of(root_of(lane)) for lane in lanes] == limits
    assert commands(lanes[0]) == (["pytest a"] if limits[0] else [])


def test_workflows_and_actions_that_call_themselves_end(lanes_of):
    text = f"a: {{uses: ./{WORKFLOW}}}\nb: {{steps: [uses: ./loop]}}"
    action = "runs: {using: composite, steps: [uses: ./loop, uses: ./loop]}"
    lanes = lanes_of({WORKFLOW: workflow(text), "loop/action.yml": action})
    assert [any(node.opaque for node, _ in root_of(lane).walk()) for lane in lanes] == [True, True]


def test_a_huge_matrix_is_cut_to_what_github_allows(lanes_of):
    axes = ", ".join(f"k{n}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]" for n in range(12))
    assert len(lanes_of({WORKFLOW: workflow(f"a: {{strategy: {{matrix: {{{axes}}}}}, steps: [run: x]}}")})) == 256


def test_a_broken_workflow_is_an_unknown_lane(lanes_of):
    (lane,) = lanes_of({WORKFLOW: "jobs: [unclosed"})
    assert root_of(lane).opaque
    assert lane.mentions("pytest")
    assert "not valid YAML" in lane.project.unread[WORKFLOW]


def test_a_dollar_names_the_repository_wherever_it_is_checked_out(lanes_of):
    steps = "[{uses: actions/checkout@v4, with: {path: tools}}, {uses: $/tools/run}]"
    files = {
        WORKFLOW: workflow("all: {uses: $/.github/workflows/shared.yml}"),
        ".github/workflows/shared.yml": workflow(f"gpu: {{steps: {steps}}}", on="workflow_call"),
        "tools/run/action.yml": "runs: {using: composite, steps: [{shell: bash, run: pytest}]}",
    }
    (lane,) = lanes_of(files)
    assert (lane.job, commands(lane)) == ("all / gpu", ["pytest"])


@pytest.mark.parametrize(
    ("between", "total"),
    [("wait: short", 300), ("wait: [long, short]", 500), ("wait-all:", 500), ("cancel: [long, short]", 200)],
)
def test_a_wait_is_for_the_steps_that_it_names(lanes_of, between, total):
    text = f"""
    gpu:
      steps:
        - {{id: long, run: timeout 300 job, background: true}}
        - {{id: short, run: timeout 50 job, background: true}}
        - {between}
        - run: timeout 200 job
    """
    (lane,) = lanes_of({WORKFLOW: workflow(text)})
    assert seconds(lane) == total


@pytest.mark.parametrize(("runner", "minutes"), [("ubuntu-slim", 15), ("macos-15-xlarge", 360), ("own", 600)])
def test_a_hosted_runner_has_a_ceiling(lanes_of, runner, minutes):
    (lane,) = lanes_of({WORKFLOW: workflow(f"gpu: {{runs-on: {runner}, timeout-minutes: 600, steps: [run: job]}}")})
    assert limit_of(root_of(lane)) == minutes * 60
