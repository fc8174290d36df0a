"""Programs that take the command to run from a file, or hand it to another machine."""

import pytest

from tests.lanes import WORKFLOW, job
from tests.repos import places, review
from tests.shell_trees import arguments, named, tree_of

BAZEL = {
    "tools/BUILD.bazel": 'sh_binary(name = "pin", srcs = ["pin_card.sh"])\n',
    "ops/BUILD": 'cc_library(name = "ops")\ncuda_cc_test(name = "gather_test", srcs = ["gather_test.cc"])\n',
}
DROPS = '#!/bin/bash\nexec {lock}>/tmp/card\nflock "$lock"\n"$@"\necho released\n'
KEEPS = '#!/bin/bash\nexec {lock}>/tmp/card\nflock "$lock"\n"$@"\nstatus=$?\necho released\nexit $status\n'


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("bazel test --run_under=//tools:pin //...", ""),
        ("bazelisk --batch test //ops:all --run_under '//tools:pin_card.sh'", ""),
        ("bazel test --config=gpu //ops/...", "test:gpu --config=one\nbuild:one --run_under=//tools:pin\n"),
        ("bazel test //ops/...", 'test --run_under="//tools:pin"  # one card each\n'),
    ],
)
def test_bazel_takes_the_status_of_what_it_runs_tests_under(command, settings):
    base = BAZEL | job(command) | {".bazelrc": settings, "tools/pin_card.sh": KEEPS}
    report = review({"tools/pin_card.sh": DROPS}, base, "lost-exit-status")
    assert places(report) == ["tools/pin_card.sh:4"]
    assert "`gather_test`" in report.findings[0].message
    assert not review({"tools/pin_card.sh": f"{KEEPS}# as before\n"}, base, "lost-exit-status").findings


@pytest.mark.parametrize(
    "command",
    ["bazel test //ops/...", "bazel build --run_under=//tools:pin //...", "bazel test --run_under=@x//:y //..."],
)
def test_a_wrapper_that_bazel_does_not_use(command):
    files = BAZEL | {".bazelrc": "test:gpu --run_under=//tools:pin\n", "tools/pin_card.sh": DROPS}
    assert not named(tree_of(command, files), "gather_test")


PIXI = '''
[tasks]
build = "job build"
check = { cmd = ["job", "two words", "$SIZE"], depends-on = ["build"], env = { SIZE = "8" } }
all = { depends-on = [{ task = "build" }, "check"] }
long = """
job one
  two
"""

[feature.cuda.tasks]
twice = "job cuda"

[feature.rocm.tasks.twice]
cmd = "job rocm"
'''


@pytest.mark.parametrize(
    ("command", "ran"),
    [
        ("pixi run -e gpu check -v", ["build", "two words|8|-v"]),
        ("pixi run all", ["build", "two words|8"]),
        ("pixi run --skip-deps check", ["two words|8"]),
        ("pixi run long", ["one|two"]),
        ("pixi run job plain", ["plain"]),
        ("pixi run twice", []),
    ],
)
def test_pixi_runs_a_task_after_those_it_depends_on(command, ran):
    assert arguments(command, {"pixi.toml": PIXI}) == ran
    in_project = PIXI.replace("[tasks", "[tool.pixi.tasks").replace("[feature", "[tool.pixi.feature")
    assert arguments(command, {"pyproject.toml": in_project}) == ran


def test_a_status_that_a_pixi_task_loses():
    manifest = '[tasks]\nlint = "ruff check"\ntest = "pytest tests{}"\n'
    base = job("pixi run test") | {"pixi.toml": manifest.format("")}
    assert places(review({"pixi.toml": manifest.format(" | tee log")}, base, "lost-exit-status")) == ["pixi.toml:3"]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ("--show-logs --task-timeout 1h", True),
        ("--timeout=-1 --gpus 8 --task-timeout=45m", True),
        ("--timeout 3600", True),
        ("--show-logs --task-timeout 20m", False),
        ("--task-timeout 24h", False),
    ],
)
def test_a_remote_task_s_cap_counts_where_the_job_waits_for_it(options, found):
    report = review(job(f"gantry run {options} -- python train.py"), job("echo"), "timeout-inversion")
    assert places(report) == [f"{WORKFLOW}:7"] * found


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("kubectl -n ci wait --for=condition=Complete --timeout=1h30m job/tests", True),
        ("gcloud run jobs execute tests --wait --task-timeout 45m", True),
        ("gcloud builds submit --timeout=3600", True),
        ("gcloud run jobs execute tests --task-timeout 45m", False),
        ("kubectl wait --for=condition=ready --timeout=1h pod/a", False),
    ],
)
def test_a_client_that_waits_for_the_work(command, found):
    assert len(review(job(command), job("echo"), "timeout-inversion").findings) == found


COMPOSE = """
    services:
      store:
        image: redis
      tests:
        image: suite
        volumes: [".:/src"]
        working_dir: /src
        environment: {DEPTH: "${LEVEL}", OUTER: null}
        command: pytest -m "not slow" tests
"""


def test_compose_starts_a_service_as_its_file_says():
    tree = tree_of("LEVEL=2 OUTER=a HIDDEN=b docker compose run --rm -e MORE=c tests", {"compose.yaml": COMPOSE})
    (node,) = named(tree, "pytest")
    assert [word.data for word in node.argv] == ["pytest", "-m", "not slow", "tests"]
    assert {name: word.data for name, word in node.env.items()} == {"DEPTH": "2", "OUTER": "a", "MORE": "c"}


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("docker compose up --build tests", True),
        ("docker-compose -f compose.yaml up tests", True),
        ("docker compose up --exit-code-from tests", False),
        ("docker compose up --abort-on-container-exit tests", False),
        ("docker compose up -d store", False),
        ("docker compose run tests", False),
        ("docker compose up tests && test $(docker wait tests) = 0", False),
    ],
)
def test_compose_up_keeps_no_status_unless_told_to(command, found):
    assert len(review(job(command), job("echo") | {"compose.yaml": COMPOSE}, "lost-exit-status").findings) == found


def test_a_remote_task_does_not_have_the_job_s_hardware():
    files = {WORKFLOW: job("gantry run --show-logs -- pytest tests")[WORKFLOW].replace("on: gpu", "on: ubuntu-latest")}
    files[".github/workflows/other.yml"] = job("pytest other")[WORKFLOW]
    test = "import pytest, torch\n@pytest.mark.skipif(not torch.cuda.is_available(), reason='GPU')\ndef test_a(): ...\n"
    assert not review({"tests/test_a.py": test}, files, "always-skipped").findings
