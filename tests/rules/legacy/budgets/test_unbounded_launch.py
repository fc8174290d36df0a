import pytest

from rules.core.options import Options, OutsideLimit
from tests.lanes import WORKFLOW, job, workflow
from tests.repos import places, review

RULE = "unbounded-launch"
NO_LIMIT = job("bash ci/run.sh", minutes=None)
LAUNCH = {"ci/run.sh": "mpirun -np 8 ./a\n"}
TEST = """
    import subprocess
    def test_a():
        subprocess.run(["torchrun", "--nproc-per-node=2", "worker.py"], check=True{})
    """


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("mpirun -np 8 ./a", True),
        ("docker run --rm image torchrun --nproc-per-node 4 a.py", True),
        ("srun -N 2 ./a", True),
        ("python -m engine.bench --tensor-parallel-size 8", True),
        ("python -m engine.bench --tensor-parallel-size 1", False),
        ("mpirun -np 1 ./a", False),
        ("timeout $(./cap) mpirun -np 8 ./a", False),
        ("mpirun --timeout 60 -np 8 ./a", False),
        ("mpirun -np 8 pytest --timeout 60", False),
        ("srun -N 2 --time 10 ./a", False),
        ("torchrun --nproc-per-node 4 serve.py &\n./client", False),
    ],
)
def test_launches(script, found):
    assert places(review({"ci/run.sh": script}, NO_LIMIT, RULE)) == ["ci/run.sh:1"] * found


@pytest.mark.parametrize("base", [job("bash ci/run.sh"), job("bash ci/run.sh", minutes="${{ vars.LIMIT }}"), {}])
def test_quiet_under_a_limit_or_where_no_lane_runs_it(base):
    assert review(LAUNCH, base, RULE).findings == []


def test_quiet_under_a_limit_from_the_options():
    assert review(LAUNCH, NO_LIMIT, RULE, Options(limits=(OutsideLimit("gpu", 600, 1),))).findings == []


def test_removing_the_limit_is_reported_there():
    assert places(review(NO_LIMIT, job("bash ci/run.sh") | LAUNCH, RULE)) == [f"{WORKFLOW}:5"]


def test_an_old_launch_is_not_new_when_it_is_edited():
    assert review({"ci/run.sh": "# now wider\nmpirun -np 16 ./a -v\n"}, NO_LIMIT | LAUNCH, RULE).findings == []


def test_launches_of_one_job_are_one_finding():
    (found,) = review({"ci/run.sh": "mpirun -np 8 ./a\nmpirun -np 8 ./b\n"}, NO_LIMIT, RULE).findings
    assert "for the default 6 h" in found.message
    assert [str(place) for place in found.related] == [f"{WORKFLOW}:3", "ci/run.sh:2"]


def test_one_launch_in_two_jobs_is_one_finding():
    jobs = workflow("a: {steps: [run: bash ci/run.sh]}\nb: {steps: [run: bash ci/run.sh]}")
    assert places(review(LAUNCH, {WORKFLOW: jobs}, RULE)) == ["ci/run.sh:1"]


@pytest.mark.parametrize(
    ("given", "settings", "found"),
    [("", {}, True), (", timeout=60", {}, False), ("", {"pytest.ini": "[pytest]\ntimeout = 300"}, False)],
)
def test_launch_in_a_test(given, settings, found):
    report = review({"tests/test_a.py": TEST.format(given)}, job("pytest tests", minutes=None) | settings, RULE)
    assert places(report) == ["tests/test_a.py:3"] * found


@pytest.mark.parametrize(("directive", "found"), [("", True), (" --time=10", False)])
def test_batch_file_of_the_ci(directive, found):
    assert bool(review({"ci/a.sbatch": f"#SBATCH -N 2{directive}\nsrun ./a"}, {}, RULE).findings) is found


def test_one_more_launch_in_a_job_that_had_one_is_no_news():
    assert review({"ci/run.sh": "mpirun -np 8 ./a\nmpirun -np 8 ./b\n"}, NO_LIMIT | LAUNCH, RULE).findings == []


def test_a_test_on_a_hosted_runner_holds_no_gpu():
    for runner, count in (("ubuntu-latest", 0), ("gpu", 1)):
        base = {WORKFLOW: f"on: push\njobs:\n  unit:\n    runs-on: {runner}\n    steps:\n      - run: pytest tests\n"}
        assert len(review({"tests/test_a.py": TEST.format("")}, base, RULE).findings) == count


def jobs(*names):
    body = "".join(f"  {name}:\n    runs-on: gpu\n    steps:\n      - run: mpirun -np 8 ./{name}\n" for name in names)
    return {WORKFLOW: f"on: push\njobs:\n{body}"}


def test_the_jobs_of_one_workflow_make_one_finding():
    assert len(review(jobs("ring", "tree"), None, RULE).findings) == 1


def test_a_launch_that_moves_to_a_renamed_job_is_no_news():
    moved = {WORKFLOW: "# The suite.\n" + jobs("tree")[WORKFLOW].replace("- run:", "- name: all\n        run:")}
    assert not review(moved, jobs("ring"), RULE).findings


def test_a_default_of_one_hour_is_a_limit():
    pipeline = "pool: gpu\nsteps:\n  - script: mpirun -np 8 ./a\n"
    assert not review({"azure-pipelines.yml": pipeline}, None, RULE).findings


def test_gitlabs_default_of_an_hour_is_a_limit():
    files = {".gitlab-ci.yml": "gpu:\n  script: torchrun --nproc-per-node=8 checks/reduce.py\n"}
    assert review(files, rule="unbounded-launch").findings == []
