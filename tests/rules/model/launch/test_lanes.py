import pytest

from rules.core.options import Options, OutsideLimit
from rules.facts.lanes import all_lanes, ci_lanes, lanes_in
from rules.facts.view import View
from tests.lanes import WORKFLOW, job, limit_of, root_of, workflow
from tests.repos import change_of, project_of

FILES = {
    WORKFLOW: workflow("suite: {steps: [run: bash ci/suite.sh]}\nunit: {steps: [run: make unit]}"),
    "Makefile": "unit:\n\tpytest tests\n",
    "ci/suite.sh": '. "$(dirname "$0")/common.sh"\nsbatch --wait ci/used.sbatch\n'
    "# bash ci/alone.sh\necho ci/named.sbatch",
    "ci/common.sh": "jq . ci/list.json",
    "ci/list.json": "[]",
    "ci/used.sbatch": "#SBATCH -t 10\n./a",
    "ci/named.sbatch": "#SBATCH -t 10\n./b",
    "ci/alone.sh": "./c",
    "examples/train.sbatch": "#SBATCH -t 10\n./d",
    "tests/test_a.py": "",
    "pkg/__init__.py": "",
    "pkg/ops.py": "",
    "README.md": "",
}


@pytest.fixture(scope="module")
def project():
    with project_of(FILES) as made:
        yield made


def test_scripts_that_nothing_launches_are_lanes(project):
    assert [lane.id for lane in all_lanes(project)] == ["suite", "unit", "ci/alone.sh", "ci/named.sbatch"]


@pytest.mark.parametrize(
    ("path", "tests", "ids"),
    [
        (WORKFLOW, False, ["suite", "unit"]),
        ("ci/list.json", False, ["suite"]),
        ("ci/used.sbatch", False, ["suite"]),
        ("ci/alone.sh", False, ["ci/alone.sh"]),
        ("Makefile", False, ["unit"]),
        ("tests/test_a.py", False, []),
        ("tests/test_a.py", True, ["unit"]),
    ],
)
def test_lanes_that_a_file_concerns(project, path, tests, ids):
    assert [lane.id for lane in lanes_in(View(project, frozenset([path])), tests=tests)] == ids


def test_an_edit_of_a_workflow_concerns_only_the_jobs_that_it_changes():
    edited = "# a note\n" + FILES[WORKFLOW].replace("make unit", "make all")
    with change_of({WORKFLOW: edited}, FILES) as change:
        assert [lane.id for lane in lanes_in(View(change.head, change.diff.touched, base=change.base))] == ["unit"]


def test_library_code_and_docs_cost_no_read():
    with project_of(FILES) as project:
        assert lanes_in(View(project, frozenset(["pkg/ops.py", "README.md"])), tests=True) == []
        assert project.last_read is None


@pytest.mark.parametrize(("pattern", "minutes", "limit"), [("gp*", None, 900), (WORKFLOW, 10, 600), ("cpu", 30, 1800)])
def test_a_limit_from_the_options_holds_where_it_is_tighter(pattern, minutes, limit):
    with project_of(job("pytest", minutes=minutes), Options(limits=(OutsideLimit(pattern, 900, 3),))) as project:
        assert limit_of(root_of(all_lanes(project)[0])) == limit


def test_a_new_input_concerns_only_the_jobs_that_read_it():
    called = "on: workflow_call\njobs: {a: {steps: [run: 'echo ${{ inputs.tag }}']}, b: {steps: [run: pytest]}}"
    caller = "call: {uses: ./.github/workflows/called.yml, with: {tag: old}}"
    base = {WORKFLOW: workflow(caller), ".github/workflows/called.yml": called}
    with change_of({WORKFLOW: workflow(caller.replace("old", "new"))}, base) as change:
        lanes = lanes_in(View(change.head, change.diff.touched, base=change.base))
        assert [lane.id for lane in lanes] == ["call / a"]


def test_rows_that_share_a_python_script_keep_their_own_values():
    script = """
        import argparse, os, subprocess
        parser = argparse.ArgumentParser()
        parser.add_argument("--cap", type=int)
        args = parser.parse_args()
        subprocess.run([os.environ["TOOL"]], timeout=args.cap)
        """
    rows = """
        suite:
          strategy: {matrix: {tool: [a, b], cap: [10, 20], card: [x, y]}}
          env: {TOOL: "${{ matrix.tool }}", CARD: "${{ matrix.card }}"}
          steps: [run: "python ci/run.py --cap ${{ matrix.cap }}"]
        """
    with project_of({WORKFLOW: workflow(rows), "ci/run.py": script}) as project:
        for lane in ci_lanes(project):
            *_, (tool, above) = root_of(lane).walk()
            assert (tool.name, f"{limit_of(above[-1]):g}", tool.env["CARD"].data) == tuple(lane.matrix.values())


def test_a_long_script_is_followed_for_its_first_callers_only():
    steps = "".join(f"      - run: bash ci/cli.sh {number}\n" for number in range(30))
    script = "for a in " + "x " * 300 + "; do\n" + "  n=$a\n" * 12 + "done\npytest tests/$1\n"
    with project_of(
        {".github/workflows/a.yml": f"on: push\njobs:\n  a:\n    steps:\n{steps}", "ci/cli.sh": script}
    ) as tree:
        (lane,) = all_lanes(tree)
        runs = [node for node, _ in root_of(lane).walk() if node.name == "ci/cli.sh"]
        assert (bool(runs[0].children), bool(runs[-1].opaque), tree.unread) == (True, True, {})


def test_a_function_that_walks_a_tree_leaves_nothing_unread():
    script = 'walk() {\n  gh api "$1" | while read -r child; do\n    walk "$child"\n  done\n}\nwalk top | sort\n'
    with project_of({"ci/test.sh": script}) as tree:
        (lane,) = all_lanes(tree)
        assert any(node.name == "gh" for node, _ in root_of(lane).walk())
        assert tree.unread == {}
