import pytest

from rules.core.place import Place
from rules.model.ci.gitlab.pipeline import duration_seconds
from rules.model.world.budget import worst_case
from tests.lanes import commands, hides_failure, limit_of, node_named, root_of, seconds


def test_buildkite_steps_are_jobs_of_their_own(lanes_of):
    pipeline = """
    env: {SUITE: unit}
    steps:
      - wait
      - group: GPU
        steps:
          - label: "test {{matrix.gpu}}"
            commands: ["cd python", "pytest $$SUITE --gpu {{matrix.gpu}}"]
            timeout_in_minutes: 20
            retry: {automatic: {limit: 2}}
            agents: {queue: "{{matrix.gpu}}"}
            plugins: [{docker#v5: {image: cuda}}]
            matrix:
              setup: {gpu: [a100, h100]}
              adjustments: [{with: {gpu: h100}, skip: true}, {with: {gpu: b200}}]
      - {key: flaky, command: pytest flaky, soft_fail: true}
      - {command: pytest off, skip: broken}
    """
    first, second, flaky = lanes_of({".buildkite/pipeline.yml": pipeline})
    assert (first.title, second.title, first.runner, first.image) == ("test a100", "test b200", ("a100",), "cuda")
    assert (commands(first), node_named(first, "pytest").cwd) == (["pytest unit --gpu a100"], "python")
    assert (limit_of(root_of(first)), root_of(first).times.data, hides_failure(first)) == (1200, 1, False)
    assert (flaky.id, root_of(flaky).limit, hides_failure(flaky)) == ("flaky", None, True)


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("3 hours 30 minutes", 12600),
        ("1h30m", 5400),
        ("2 Hrs and 5 mins", 7500),
        ("1.5h", 5400),
        ("3600", 3600),
        ("01:30:00", 5400),
        ("1 month", None),
        ("soon", None),
    ],
)
def test_gitlab_durations(text, total):
    assert duration_seconds(text) == total


def test_gitlab_includes_extends_defaults_and_references(lanes_of):
    main = """
    include: [{local: "ci/*.yml"}]
    default: {timeout: 1h, before_script: [export MARK=fast], tags: [gpu]}
    variables: {SUITE: unit}
    test:
      extends: .base
      variables: {CAP: 300}
      parallel: {matrix: [{GPU: [a100, h100]}]}
      retry: 2
      script:
        - !reference [.steps, script]
        - timeout $CAP pytest $SUITE -m $MARK --gpu $GPU | tee log
    lint: {script: pytest lint, allow_failure: true, inherit: {default: false}}
    off: {script: pytest off, when: never}
    """
    shared = """
    .base: {timeout: 20 minutes, image: {name: "cuda:$GPU"}, variables: {CAP: 100, OTHER: 50}}
    .steps:
      script: [timeout $OTHER pytest first]
    """
    first, _, lint = lanes_of({".gitlab-ci.yml": main, "ci/shared.yml": shared})
    assert (first.title, first.image, first.runner) == ("test: [a100]", "cuda:a100", ("gpu",))
    assert commands(first) == ["pytest first", "pytest unit -m fast --gpu a100"]
    assert (limit_of(root_of(first)), seconds(first), hides_failure(first)) == (1200, 350, False)
    assert node_named(first, "pytest").place == Place.at("ci/shared.yml", 3)
    assert (root_of(lint).limit.platform_default, hides_failure(lint)) == (True, True)


def test_gitlab_parts_from_elsewhere_or_in_a_circle_are_unknown(lanes_of):
    main = """
    include: [{project: other/ci, file: gpu.yml}, .gitlab-ci.yml]
    a: {extends: .elsewhere, script: pytest}
    b: {extends: b, script: [!reference [b, script]]}
    """
    lanes = lanes_of({".gitlab-ci.yml": main})
    assert [(bool(root_of(lane).opaque), root_of(lane).limit.platform_default) for lane in lanes] == [(True, False)] * 3


def test_gitlab_child_pipeline_with_a_header(lanes_of):
    child = "spec:\n  inputs: {suite: {}}\n---\ntest:\n  script: pytest $[[ inputs.suite ]]\n"
    (lane,) = lanes_of({".gitlab-ci.yml": "start: {trigger: {include: ci/child.yml}}", "ci/child.yml": child})
    assert (lane.place, commands(lane)) == (Place.at("ci/child.yml", 4), ["pytest …"])


def test_azure_templates_parameters_and_matrix(lanes_of):
    main = """
    variables: [{name: cap, value: 100}]
    jobs:
      - job: gpu
        timeoutInMinutes: 40
        pool: {name: a100}
        strategy: {matrix: {cuda12: {CUDA: 12}}}
        steps:
          - template: templates/test.yml
            parameters: {suites: [unit, nccl]}
      - job: plain
        steps:
          - script: |
              pytest a
              echo done
              ./report
    """
    template = """
    parameters:
      - {name: suites, type: object}
      - {name: mode, default: fast}
    steps:
      - ${{ each suite in parameters.suites }}:
          - bash: timeout $(cap) pytest ${{ suite }} --cuda $(CUDA) -n $(nproc)
            retryCountOnTaskFailure: 1
      - ${{ if eq(parameters.mode, 'slow') }}:
          - script: pytest slow
      - ${{ else }}:
          - task: Bash@3
            inputs: {targetType: inline, script: pytest fast}
            timeoutInMinutes: 5
    """
    gpu, plain = lanes_of({".azure-pipelines/main.yml": main, ".azure-pipelines/templates/test.yml": template})
    assert commands(gpu) == ["pytest unit --cuda 12 -n …", "pytest nccl --cuda 12 -n …", "pytest fast"]
    assert (gpu.title, gpu.runner, limit_of(root_of(gpu)), seconds(gpu)) == ("gpu cuda12", ("a100",), 2400, 700)
    assert (limit_of(root_of(plain)), root_of(plain).limit.platform_default, hides_failure(plain)) == (3600, True, True)


def test_azure_template_that_doubles_itself_is_given_up(lanes_of):
    files = {"azure-pipelines.yml": "steps: [template: t.yml]", "t.yml": "steps: [template: t.yml, template: t.yml]"}
    (lane,) = lanes_of(files)
    assert "expands to more than" in lane.project.unread["azure-pipelines.yml"]


def test_jenkinsfile(lanes_of):
    text = """
    def suite(name) { sh "timeout 50 pytest ${name}" }
    pipeline {
      agent { label 'gpu' }
      options { timeout(time: 2, unit: 'HOURS') }
      environment { CAP = '100' }  // sh 'pytest comment'
      stages {
        stage('unit') {
          options { timeout(10) }
          steps { dir('python') { sh 'pytest unit' } }
        }
        stage('both') {
          parallel {
            stage('a') { steps { timeout(time: 30, unit: 'SECONDS') { sh(script: 'pytest a') } } }
            stage('b') {
              steps {
                retry(3) {
                  sh '''
                    timeout $CAP pytest b
                  '''
                }
              }
            }
          }
        }
        stage('last') {
          steps { script { if (params.FULL) { suite('full') } else { suite('few') } } }
        }
      }
    }
    """
    (lane,) = lanes_of({"Jenkinsfile": text})
    assert commands(lane) == [f"pytest {name}" for name in ("unit", "a", "b", "full", "few")]
    assert (limit_of(root_of(lane)), seconds(lane), lane.runner) == (7200, 600 + 300 + 50, ("gpu",))
    assert node_named(lane, "pytest").cwd == "python"
    assert node_named(lane, "parallel").place.line == 12
    assert [term.cap.origins[0].line for term in worst_case(root_of(lane)).terms][:2] == [8, 5]


def test_jenkinsfile_nested_too_deeply(lanes_of):
    (lane,) = lanes_of({"Jenkinsfile": "a {" * 5000})
    assert lane.project.unread == {"Jenkinsfile": "nested more than 60 deep"}


@pytest.mark.parametrize(
    "asks",
    [
        "{shell: action, module: slurmCI, run: allocation, args: {jobTimeout: '${WALL}'}}",
        "{run: 'salloc --no-shell --time=${WALL}'}",
    ],
)
def test_jenkins_matrix_steps_share_an_allocation(lanes_of, asks):
    text = f"""
    job: gpu
    timeout_minutes: 240
    env:
      WALL: '01:00:00'
      CAP: 25
    matrix: {{axes: {{arch: [x86_64, aarch64]}}}}
    steps:
      - {{name: image, run: podman build ., timeout: 5}}
      - {asks}
      - {{name: one, run: srun --jobid=$JOB pytest one, timeout: "${{CAP}}"}}
      - {{name: two, run: srun --jobid=$JOB pytest two, timeout: 10}}
    """
    lane, _ = lanes_of({".ci/jenkins/test-matrix.yaml": text})
    allocation = node_named(lane, "allocation")
    assert (limit_of(allocation), worst_case(allocation).seconds, seconds(lane)) == (3600, 2100, 2400)
    assert allocation.limit.seconds.origins[0].line == 4


def test_list_entries_count_where_the_key_names_its_unit(lanes_of):
    table = '{"a": {"timeout_minutes": 5, "command": "pytest a"}, "b": {"timeout": 5, "command": "pytest b"}}'
    (lane,) = lanes_of({"ci/suites.json": table})
    assert (lane.id, limit_of(root_of(lane)), commands(lane)) == ("a", 300, ["pytest a"])


def test_a_system_without_a_reader_is_an_unknown_lane(lanes_of):
    (lane,) = lanes_of({".circleci/config.yml": "version: 2.1"})
    assert (lane.system, lane.readable, lane.project.unread) == ("other", False, {})


def test_steps_that_the_monorepo_plugin_starts_are_lanes(lanes_of):
    pipeline = """
    steps:
      - label: choose
        plugins:
          - monorepo-diff#v1:
              watch:
                - path: src/
                  config: {label: unit, command: pytest $$SUITE, env: [SUITE=tests/unit]}
    """
    chooser, unit = lanes_of({".buildkite/pipeline.yml": pipeline})
    assert root_of(chooser).opaque is None
    assert ["pytest", "tests/unit"] in [[word.data for word in node.argv] for node, _ in root_of(unit).walk()]


@pytest.mark.parametrize(
    ("command", "run"),
    [
        ("dir=unit; pytest tests/$$dir", "pytest tests/unit"),
        ("dir=unit; pytest tests/\\${dir}", "pytest tests/unit"),
        ("dir=unit; pytest tests/$dir", "pytest tests/"),
        ("for dir in unit; do pytest tests/${dir:-all}; done", "pytest tests/all"),
        ("SHARED=late; pytest $SHARED $$SHARED", "pytest early late"),
        ("pytest $OWN $$OWN", "pytest … own"),
        ("SHARED=$SHARED/x; pytest $$SHARED", "pytest early/x"),
    ],
)
def test_buildkite_fills_in_variables_when_it_uploads(lanes_of, command, run):
    pipeline = f"env: {{SHARED: early}}\nsteps:\n  - env: {{OWN: own}}\n    command: '{command}'\n"
    (lane,) = lanes_of({"buildkite/pipeline.yml": pipeline})
    assert commands(lane) == [run]


def test_buildkite_leaves_variables_alone_when_told_to(lanes_of):
    files = {
        ".buildkite/pipeline.json": '{"steps": [{"command": "dir=unit; pytest $dir"}]}',
        ".buildkite/start.sh": "buildkite-agent pipeline upload --no-interpolation\n",
    }
    assert commands(lanes_of(files)[0]) == ["pytest unit"]


def test_gitlab_ignores_a_default_timeout_and_obeys_the_runners(lanes_of):
    main = "default: {timeout: 5m}\ntest: {script: pytest, variables: {RUNNER_SCRIPT_TIMEOUT: 20m}}\n"
    (lane,) = lanes_of({".gitlab-ci.yml": main})
    assert (limit_of(root_of(lane)), limit_of(node_named(lane, "script"))) == (None, 1200)


@pytest.mark.parametrize(
    ("shared", "own", "mark"),
    [
        ("", "", "fast"),
        ("", "rules: [{if: $NIGHTLY, variables: {MARK: slow}}, {when: always}]", "…"),
        ("", "rules: [{if: $DRAFT, when: never}, {variables: {MARK: slow}}]", "slow"),
        ("workflow: {rules: [{if: $NIGHTLY, variables: {MARK: slow}}, {when: always}]}", "", "…"),
        ("workflow: {rules: [{variables: {MARK: slow}}]}", "variables: {MARK: own}", "own"),
        ("", "inherit: {variables: [OTHER]}", "…"),
    ],
)
def test_gitlab_rules_set_variables(lanes_of, shared, own, mark):
    main = f"variables: {{MARK: fast}}\n{shared}\ntest:\n  script: pytest -m $MARK\n  {own}\n"
    assert commands(lanes_of({".gitlab-ci.yml": main})[0]) == [f"pytest -m {mark}"]


def test_azure_task_that_is_given_a_script_is_unknown(lanes_of):
    main = """
    steps:
      - {task: UsePythonVersion@0, inputs: {versionSpec: 3.12}}
      - {task: PythonScript@0, inputs: {scriptPath: ci/run.py}}
      - {bash: pytest, condition: false}
    """
    (lane,) = lanes_of({"azure-pipelines.yml": main})
    assert [bool(step.opaque) for step in root_of(lane).children] == [False, True]


@pytest.mark.parametrize("path", ["lib/.github/workflows/ci.yml", ".github/retired/ci.yml"])
def test_a_workflow_where_github_does_not_look_is_no_lane(lanes_of, path):
    step = "{uses: some/retry@v1, with: {timeout_minutes: 5, command: pytest}}"
    assert lanes_of({path: f"on: push\njobs: {{a: {{steps: [{step}]}}}}\n"}) == []


def test_azures_hosted_ceiling_and_variables_set_by_a_step(lanes_of):
    main = """
    jobs:
      - job: gpu
        pool: {vmImage: ubuntu-latest}
        timeoutInMinutes: 600
        variables: {suite: unit}
        steps:
          - bash: echo '##vso[task.setvariable variable=suite]all'
          - script: pytest $(suite)
    """
    (lane,) = lanes_of({"azure-pipelines.yml": main})
    assert (limit_of(root_of(lane)), commands(lane)) == (6 * 3600, ["pytest …"])
