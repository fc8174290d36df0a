from textwrap import dedent

import pytest

from rules.core.options import Options
from rules.engine.catalog import rule_named
from rules.engine.scanning import scan_tree
from rules.facts.view import View
from tests.repos import places, project_of, review

WORKFLOW = ".github/workflows/gpu.yml"
PLAIN = "def test_sum():\n    assert 1 + 1 == 2\n"
SLOW = "import pytest\n\n@pytest.mark.slow\ndef test_big():\n    assert 2 * 2 == 4\n"
GATED = """import os, pytest

@pytest.mark.skipif(os.getenv("RUN_LONG", "0") != "1", reason="long")
def test_long():
    assert 3 > 2
"""
OLD = {"tests/test_a.py": PLAIN, "tests/test_b.py": "def test_max():\n    assert max(1, 2) == 2\n"}
NEW = {"tests/test_new.py": "def test_min():\n    assert min([4, 3]) == 3\n"}


def ci(*commands, path=WORKFLOW):
    steps = "".join(f"      - run: {command}\n" for command in commands)
    return {path: f"on: push\njobs:\n  unit:\n    runs-on: [self-hosted, gpu]\n    steps:\n{steps}"}


def check(files, base=None):
    return review(files, base, "never-run")


def tiers(files, base):
    report = review(files, base, "never-run", Options())
    return len(report.findings), len(report.notes)


LIST = ci("bash ci/run.sh") | {"ci/run.sh": "set -e\npytest tests/test_a.py\npytest tests/test_b.py\necho done\n"}


@pytest.mark.parametrize(
    ("setup", "added", "says"),
    [
        (ci('pytest -m "not slow"'), {"tests/test_new.py": SLOW}, "not slow"),
        (
            ci("pytest") | {"pytest.ini": "[pytest]\naddopts = -m 'not slow'\n"},
            {"tests/test_new.py": SLOW},
            "pytest.ini",
        ),
        (ci("pytest -k 'sum or max'"), NEW, "-k"),
        (ci("pytest") | {"tox.ini": "[pytest]\ntestpaths = tests/test_a.py tests/test_b.py\n"}, NEW, "testpaths"),
        (ci("pytest --ignore-glob='*new*'"), NEW, "--ignore-glob"),
        (ci("pytest tests"), {"tests/new_tests.py": PLAIN}, "python_files"),
        (ci("pytest tests"), {"tests/test_new.py": GATED}, "RUN_LONG"),
        (ci("RUN_LONG=0 pytest tests"), {"tests/test_new.py": GATED}, "RUN_LONG"),
        (LIST, NEW, "ci/run.sh:3"),
        (ci('for t in a b; do pytest "tests/test_$t.py"; done'), NEW, "no command names this file"),
        (ci('for f in tests/test_*.py; do python "$f"; done'), NEW, "no `__main__` block"),
        (ci("python -m unittest discover -s tests"), {"tests/test_b.py": None}, None),
    ],
)
def test_new_test_that_no_lane_selects(setup, added, says):
    messages = [finding.message for finding in check(added, OLD | setup).findings]
    assert [says in message for message in messages] == ([True] if says else [])


@pytest.mark.parametrize(
    "setup",
    [
        ci("pytest tests"),
        ci('pytest -m "not slow"', "pytest -m slow"),
        ci('pytest -m "not slow"') | ci("pytest tests/test_new.py", path=".github/workflows/nightly.yml"),
        ci('pytest -m "not slow"', "pytest $(cat /shared/selection)"),
        ci('pytest -m "not slow"', "bash /opt/harness/run_tests.sh"),
        ci('pytest -m "${{ vars.MARKS }}"'),
        ci('pytest -m "not slow"') | {"ci/suite.lst": "tests/test_new.py\n"},
        ci('pytest -m "not slow"')
        | {".github/workflows/far.yml": "on: push\njobs:\n  a:\n    uses: o/r/.github/workflows/gpu.yml@v1\n"},
        ci('pytest -m "not slow"')
        | {"conftest.py": "def pytest_configure(config):\n    config.option.markexpr = ''\n"},
        ci("ruff check ."),
        {},
    ],
)
def test_quiet_where_a_lane_selects_it_or_may(setup):
    assert check({"tests/test_new.py": SLOW}, OLD | setup).findings == []


@pytest.mark.parametrize(("command", "count"), [("$COMPILER -O3 kernel.cu", 1), ("$RUNNER tests/", 0)])
def test_unknown_command_counts_only_where_it_can_lead_to_the_test(command, count):
    other = ci(command, path=".github/workflows/other.yml")
    assert len(check(NEW, OLD | LIST | other).findings) == count


def test_unreadable_lane_leaves_the_finding_undecided():
    report = check({"tests/test_new.py": SLOW}, OLD | ci('pytest -m "${{ vars.MARKS }}"'))
    assert {doubt.rule for doubt in report.undecided} == {"never-run"}
    assert [str(gap.place) for gap in report.gaps] == [f"{WORKFLOW}:6"]


@pytest.mark.parametrize("setup", [ci("RUN_LONG=1 pytest"), ci("pytest") | {"Dockerfile": "ENV RUN_LONG=1\n"}])
def test_quiet_where_the_gate_is_opened(setup):
    assert check({"tests/test_new.py": GATED}, OLD | setup).findings == []


@pytest.mark.parametrize(("command", "expected"), [("pytest", ["tests/test_new.py:3"]), ("pytest --runslow", [])])
def test_option_that_a_hook_demands(command, expected):
    conftest = """
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--runslow", action="store_true")

        def pytest_collection_modifyitems(config, items):
            if config.getoption("--runslow"):
                return
            for item in items:
                if "slow" in item.keywords:
                    item.add_marker(pytest.mark.skip(reason="needs --runslow"))
        """
    assert places(check({"tests/test_new.py": SLOW}, OLD | ci(command) | {"conftest.py": conftest})) == expected


def test_a_note_where_most_neighbours_are_not_run_either():
    assert tiers(NEW, OLD | {"tests/test_c.py": SLOW} | ci("pytest tests/test_a.py")) == (0, 1)


def test_old_orphan_is_not_reported_when_edited_or_renamed():
    base = OLD | {"tests/test_c.py": SLOW} | ci("pytest -m 'not slow'")
    assert check({"tests/test_c.py": SLOW.replace("2 * 2", "2 + 2")}, base).findings == []
    assert check({"tests/test_c.py": SLOW.replace("test_big", "test_large")}, base).findings == []


def test_one_cause_makes_one_finding_that_keeps_its_fingerprint():
    one, two = (check(files, OLD | LIST).findings for files in (NEW, NEW | {"tests/test_also.py": SLOW}))
    assert len(two) == 1
    assert "test_big" in two[0].message
    assert one[0].fingerprint == two[0].fingerprint


@pytest.mark.parametrize(
    ("base", "change", "at"),
    [
        (LIST, {"ci/run.sh": LIST["ci/run.sh"].replace("pytest tests/test_b", "# pytest tests/test_b")}, "ci/run.sh:3"),
        (LIST, {"ci/run.sh": LIST["ci/run.sh"].replace("pytest tests/test_b.py\n", "")}, "ci/run.sh:2"),
        (ci("pytest"), ci("pytest --ignore tests/test_b.py"), f"{WORKFLOW}:6"),
        (ci("pytest"), ci("pytest --deselect tests/test_b.py::test_max"), f"{WORKFLOW}:6"),
        (ci("pytest"), {"pytest.ini": "[pytest]\ntestpaths = tests/test_a.py\n"}, "pytest.ini:2"),
        (ci("pytest"), {"tests/conftest.py": 'collect_ignore = ["test_b.py"]\n'}, "tests/conftest.py:1"),
        (ci("RUN_LONG=1 pytest") | {"tests/test_c.py": GATED}, ci("pytest"), f"{WORKFLOW}:6"),
    ],
)
def test_retired_test_is_reported_at_the_change(base, change, at):
    report = check(change, OLD | base)
    assert places(report) == [at]
    assert "no other lane" in report.findings[0].message


def test_quiet_when_a_test_is_deleted_or_moves_to_another_lane():
    shorter = {"ci/run.sh": "pytest tests/test_a.py\n"}
    assert check(shorter | {"tests/test_b.py": None}, OLD | LIST).findings == []
    assert check(shorter | ci("pytest tests/test_b.py", path=".github/workflows/b.yml"), OLD | LIST).findings == []


@pytest.mark.parametrize(
    ("main", "count"),
    [
        ("print('hello')", 1),
        ("import unittest; unittest.main()", 1),
        ("test_sum()", 0),
        ("import pytest; raise SystemExit(pytest.main([__file__]))", 0),
        ("[f() for n, f in list(globals().items()) if n.startswith('test')]", 0),
    ],
)
def test_file_run_as_a_script(main, count):
    script = f"{PLAIN}\nif __name__ == '__main__':\n    {main}\n"
    assert len(check({"tests/test_new.py": script}, ci("python tests/test_new.py")).findings) == count


def test_folder_that_a_python_runner_does_not_list():
    case = "import unittest\nclass T(unittest.TestCase):\n    def test_{}(self):\n        self.assertTrue(1)\n"
    runner = """
        import unittest
        for folder in ["amp", "norm"]:
            unittest.TextTestRunner().run(unittest.TestLoader().discover(f"tests/{folder}"))
        """
    base = {
        "tests/run_tests.py": runner,
        **{f"tests/{name}/test_{name}.py": case.format(name) for name in ("amp", "norm")},
    }
    assert places(check({"tests/adam/test_adam.py": case.format("adam")}, base)) == ["tests/adam/test_adam.py:3"]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (PLAIN + "def test_sum():\n    assert 2 + 2 == 4\n", 3),
        ("class TestA:\n    def test_a(self): assert 1\nclass TestA:\n    def test_b(self): assert 2\n", 3),
        ("class AdamTest:\n    def test_step(self): assert 1\n", 1),
        ("class TestAdam:\n    def __init__(self): self.lr = 1\n    def test_step(self): assert 1\n", 1),
        ("import pytest\n@pytest.mark.parametrize('n', [1])\ndef check_sum(n): assert n\n", 3),
        ("def tset_sum(): assert 1\n", 1),
        (PLAIN + "    def test_inner(): assert 1\n", 3),
        (PLAIN + PLAIN, None),
        ("class AdamTest:\n    __test__ = True\n    def test_step(self): assert 1\n", None),
        ("class AdamTest:\n    def test_step(self): assert 1\nAdamTest.__test__ = True\n", None),
        ("import sys\nif sys.argv:\n    def test_a(): assert 1\nelse:\n    def test_a(): assert 2\n", None),
        ("class Shared:\n    def test_a(self): assert 1\nclass TestOne(Shared): pass\n", None),
        ("import unittest\nclass AdamTest(unittest.TestCase):\n    def test_step(self): assert 1\n", None),
        ("from far import Suite\nclass AdamTest(Suite):\n    def test_step(self): assert 1\n", None),
        (PLAIN + "    def test_inner(): assert 1\n    test_inner()\n", None),
    ],
)
def test_what_pytest_cannot_see(source, line):
    assert places(check({"tests/test_x.py": source})) == ([f"tests/test_x.py:{line}"] if line else [])


def test_class_name_follows_the_configuration():
    files = {"tests/test_x.py": "class AdamTest:\n    def test_step(self): assert 1\n"}
    assert check(files, {"pytest.ini": "[pytest]\npython_classes = *Test\n"}).findings == []


@pytest.mark.parametrize(("patterns", "count"), [('["!docs/**"]', 1), ('["**", "!docs/**"]', 0)])
def test_path_filter_that_matches_nothing(patterns, count):
    workflow = ci("pytest")[WORKFLOW].replace("on: push", f"on:\n  push:\n    paths: {patterns}", 1)
    assert len(check({WORKFLOW: workflow}, OLD).findings) == count


def test_scan_reports_at_the_test():
    with project_of(OLD | NEW | LIST) as project:
        assert places(scan_tree(View(project), rules=[rule_named("never-run")])) == ["tests/test_new.py:1"]


def test_a_prefix_that_switches_a_test_off():
    renamed = {"tests/test_a.py": PLAIN.replace("test_sum", "disabled_test_sum")}
    assert places(check(renamed, OLD | ci("pytest tests"))) == ["tests/test_a.py:1"]


def test_a_mark_on_the_class_retires_tests_whose_own_lines_stay():
    body = "class TestA:\n    def test_a(self):\n        assert 1 < 2\n"
    base = ci('pytest -m "not slow"') | {"tests/test_a.py": f"import pytest\n{body}"}
    assert places(check({"tests/test_a.py": f"import pytest\n@pytest.mark.slow\n{body}"}, base)) == [
        "tests/test_a.py:2"
    ]


def calling(target, given="{}", on="push"):
    return {".github/workflows/other.yml": f"on: {on}\njobs:\n  lint:\n    uses: {target}@main\n    with: {given}\n"}


def using(step, runner="ubuntu-latest"):
    job = f"{{runs-on: {runner}, steps: [uses: actions/checkout@v4, {step}]}}"
    return {".github/workflows/other.yml": f"on: push\njobs:\n  docs: {job}\n"}


def template(line):
    step = "  - label: test {{ x }}\n    " + line
    return {".buildkite/more.yml.j2": "steps:\n{% for x in xs %}\n" + step + "\n{% endfor %}\n"}


def jenkins(statement):
    return {"Jenkinsfile": f"def own() {{ echo 'a' }}\nnode {{\n  checkout scm\n  {statement}\n}}\n"}


FOREIGN, KNOWN = "org/ci/.github/workflows/release-docs.yml", "pytorch/test-infra/.github/workflows/tests.yml"
NAME = "tests/test_new.py"
MAY_RUN_IT = [
    calling(FOREIGN),
    calling(KNOWN, "{post-script: ci/more.sh}"),
    using("{uses: org/in-docker@v1, with: {run: pytest}}"),
    using("{uses: org/format@v1, with: {folder: tests}}"),
    using("{uses: org/setup@v1}", "big"),
    using("{run: '${{ vars.COMMAND }}'}"),
    using("{run: bash /opt/docker_tests.sh}"),
    template("command: pytest {{ x }}"),
    template("command: {{ x }}"),
    template("commands:\n      - bash {{ x }}"),
    template("command: ./run tests/{{ x }}"),
    template("command: make wheel\n  {% include 'other.j2' %}"),
    {
        ".buildkite/a.yml": "steps: [command: python ci/a.py | buildkite-agent pipeline upload]",
        "ci/a.py": "print('pytest')",
    },
    jenkins("gpuSuite('all')"),
    jenkins("def result = common.runAll()"),
    jenkins("standardBuild { cards = 2 }"),
    jenkins("build job: 'gpu'"),
    jenkins('sh "${params.COMMAND}"'),
    jenkins("if (sh(script: 'pytest', returnStatus: true)) { error 'failed' }"),
    {"gpu.txt": f"{NAME}\n"},
    {"tests/config.yaml": f"gpu: [{NAME}]\n"},
    {"suites.json": f'["{NAME}"]', "tools/submit.py": "open('suites.json')\n"},
    {"pyproject.toml": f'[tool.poe.tasks.gpu]\ncmd = """pytest -x\n  {NAME}"""\n'},
    {"pyproject.toml": f'[tool.ring]\ngpu = ["{NAME}"]\n', "tools/submit.py": "load('pyproject.toml')['ring']\n"},
    {"tools/all.py": "from tests.test_new import *\n"},
]
CANNOT_RUN_IT = [
    calling(FOREIGN, on="issues"),
    calling(FOREIGN, on="{push: {paths: [docs/**]}}"),
    calling(FOREIGN, "{script: pytest tests/test_a.py}"),
    calling(KNOWN, "{package: ring}"),
    using("{uses: org/gpu-tests@v1, with: {args: --version}}"),
    using("{uses: org/post@v1, with: {title: Results of the tests}}"),
    using("{uses: docker/build-push-action@v6}", "big"),
    using("{run: curl https://example.invalid/install | sh}"),
    template("command: python{{ x }} -m build --config {{ x }}"),
    {".buildkite/a.yml": "steps: [command: buildkite-agent pipeline upload .buildkite/a.yml]"},
    jenkins("own()\n  def names = []\n  names.add(env.NAME)\n  junit 'report.xml'\n  script { x = 1 }"),
    {"ci/lint.sh": f"ruff check {NAME}\n"},
    {".flake8": f"[flake8]\nexclude =\n  {NAME}\nper-file-ignores =\n  {NAME}:E501\n"},
    {"setup.cfg": f"[mypy]\npython_version = 3.11\nfiles = {NAME}\n"},
    {".pre-commit-config.yaml": f"repos:\n  - files: {NAME}\n"},
    {".github/labeler.yml": f"gpu:\n  - {NAME}\n"},
    {"codecov.yml": f"paths:\n  - {NAME}\n"},
    {".github/workflows/other.yml": f"on:\n  push:\n    paths: [{NAME}]\njobs:\n  a: {{steps: [run: make docs]}}\n"},
    ci(f"pytest {NAME}", path="lib/.github/workflows/ci.yml"),
    {"tools/plot.py": "from tests.test_new import make_ring\n"},
]


@pytest.mark.parametrize("other", MAY_RUN_IT, ids=lambda files: next(iter(files.values()))[-40:])
def test_what_may_run_a_test_unseen_is_said(other):
    report = check(NEW, OLD | LIST | other)
    assert (report.findings, [gap.place.path for gap in report.gaps]) == ([], [next(iter(other))])


@pytest.mark.parametrize("other", CANNOT_RUN_IT, ids=lambda files: next(iter(files.values()))[-40:])
def test_what_cannot_run_a_test_casts_no_doubt(other):
    report = check(NEW, OLD | LIST | other)
    assert (len(report.findings), report.gaps) == (1, [])


def test_the_doubt_about_a_retired_test_is_said():
    report = check({"ci/run.sh": "pytest tests/test_a.py\n"}, OLD | LIST | calling(FOREIGN))
    assert (report.findings, len(report.gaps)) == ([], 1)


def test_nothing_is_said_of_a_test_that_a_lane_surely_runs():
    assert check(NEW, OLD | ci("pytest tests") | calling(FOREIGN)).gaps == []


def test_a_copy_of_a_known_script_is_judged_by_its_original():
    copy = ci("cp -r tests /tmp/t; cd /tmp/t; python test_a.py", path=".github/workflows/wheel.yml")
    assert check(NEW, OLD | LIST | copy).findings


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("def ring_size():\n    assert ring() == 4\n", 1),
        ("def ring_size():\n    assert ring() == 4\n    return 4\n", 0),
        ("def check_ring(size):\n    assert ring() == size\n", 0),
        ("def ring_size():\n    assert ring() == 4\n\nif __name__ == '__main__':\n    ring_size()\n", 0),
    ],
)
def test_a_test_that_lacks_only_its_prefix(text, count):
    assert len(check({"tests/test_a.py": f"{PLAIN}\n{text}"}, OLD | ci("pytest")).findings) == count


def test_taking_the_prefix_off_retires_a_test():
    base = {"tests/test_a.py": "def test_compiles():\n    build()\n"} | ci("pytest")
    assert places(check({"tests/test_a.py": "def compiles():\n    build()\n"}, base)) == ["tests/test_a.py:1"]


MODAL_APP = """import subprocess, modal
app = modal.App()

@app.function(gpu="H100", timeout=900)
def unit():
    subprocess.run("pytest tests/test_a.py tests/test_b.py", shell=True, check=True)
"""


@pytest.mark.parametrize("target", ["ci/app.py::unit", "ci/app.py", "-m ci.app"])
def test_what_a_modal_function_runs(target):
    base = OLD | ci(f"modal run {target}") | {"ci/app.py": MODAL_APP}
    assert check(NEW, base).findings
    assert not check(NEW | {"ci/app.py": MODAL_APP.replace("tests/test_b.py", "tests")}, base).findings


@pytest.mark.parametrize(("command", "count"), [("make test", 1), ("make test TARGETS=new,other", 0)])
def test_a_makefile_that_ignores_what_is_not_asked_for(command, count):
    makefile = "TARGETS :=\nifneq ($(findstring new,$(TARGETS)),new)\nSKIP := --ignore tests/test_new.py\n"
    makefile += "else\nSKIP :=\nendif\n"
    base = OLD | ci(command) | {"Makefile": makefile + "test:\n\tpytest tests $(SKIP)\n"}
    assert len(check(NEW, base).findings) == count


@pytest.mark.parametrize(("script", "count"), [("tests/e2e/run_tests.sh", 1), ("ci/run_tests.sh", 0)])
def test_a_script_for_one_folder_casts_no_doubt_on_another(script, count):
    assert len(check(NEW, OLD | LIST | {script: 'pytest "$1"\n'}).findings) == count


@pytest.mark.parametrize(
    ("command", "count"), [("pytest tests", 1), ("torchrun --nproc-per-node 2 -m pytest tests", 0)]
)
def test_a_test_that_needs_a_launcher(command, count):
    text = GATED.replace('os.getenv("RUN_LONG", "0") != "1"', '"RANK" not in os.environ')
    messages = [finding.message for finding in check({"tests/test_new.py": text}, OLD | ci(command)).findings]
    assert ["under `torchrun`" in message for message in messages] == [True] * count


@pytest.mark.parametrize(("base", "count"), [("TestCase", 1), ("IsolatedAsyncioTestCase", 0)])
def test_a_coroutine_that_nothing_awaits(base, count):
    text = f"import unittest\nclass TestIt(unittest.{base}):\n    async def test_it(self):\n        assert await f()\n"
    assert len(check({"tests/test_new.py": text}, OLD | ci("pytest")).findings) == count


@pytest.mark.parametrize(
    ("step", "count"), [("- if: false\n        run: pytest tests", 1), ("- run: cluster submit", 0)]
)
def test_the_last_lane_is_switched_off_but_not_moved_away(step, count):
    base = ci("pytest tests")
    assert len(check({WORKFLOW: base[WORKFLOW].replace("- run: pytest tests", step)}, OLD | base).findings) == count


@pytest.mark.parametrize(
    ("more", "count"),
    [
        ({}, 1),
        ({"tests/test_all.py": "from lora import *\n"}, 0),
        ({"ci/more.txt": "tests/lora.py\n"}, 0),
        ({"pytest.ini": "[pytest]\npython_files = *.py\n"}, 0),
    ],
)
def test_a_misnamed_file_needs_no_readable_lane(more, count):
    base = OLD | ci("pytest tests", "./fetched/run_tests.sh") | more
    assert len(check({"tests/lora.py": PLAIN + "def test_max():\n    assert max(0, 1)\n"}, base).findings) == count


def test_dead_triggers_in_three_workflows_are_one_finding():
    text = ci("pytest tests")[WORKFLOW].replace("on: push", "on:\n  push:\n    paths: ['!docs/**']")
    assert len(check({f".github/workflows/{name}.yml": text for name in "abc"}, OLD).findings) == 1


def test_a_test_that_was_skipped_outright_loses_nothing():
    base = OLD | ci('pytest -m "not slow"') | {"tests/test_new.py": SLOW.replace("slow", 'skip(reason="broken")')}
    assert not check({"tests/test_new.py": SLOW}, base).findings


def test_a_helper_that_is_named_like_a_test():
    text = "import unittest\ndef test_step(size):\n    assert size\n"
    text += "class TestAll(unittest.TestCase):\n    def test_all(self):\n        test_step(2)\nunittest.main()\n"
    assert not check({"tests/test_new.py": text}, ci("python tests/test_new.py")).findings


def test_a_new_file_for_one_persons_machine():
    private = "MODEL = '/home/kim/models/small'\n" + NEW["tests/test_new.py"]
    assert not check({"tests/test_new.py": private}, OLD | LIST).findings


def test_a_mark_that_the_project_knows_to_stay_out():
    base = OLD | ci('pytest -m "not slow"')
    registered = {"pytest.ini": "[pytest]\nmarkers =\n    slow: takes minutes, and is not run in CI\n"}
    for known in (registered, {f"tests/test_old_{n}.py": SLOW for n in range(5)}):
        assert tiers({"tests/test_new.py": SLOW}, base | known) == (0, 1)


def test_a_closure_that_is_named_like_a_test():
    text = "def test_main():\n    size = 4\n    def test_step():\n        assert size\n    assert size\n"
    assert not check({"tests/test_new.py": text}, ci("pytest tests")).findings


@pytest.mark.parametrize(("use", "count"), [("spawn(test_ring, nprocs=2)", 0), ("spawn(print, nprocs=2)", 1)])
def test_a_worker_that_a_test_case_spawns(use, count):
    case = "import unittest\nclass Ring(unittest.TestCase):\n    def test_all(self):\n        {}\n"
    base = ci("python -m unittest discover -s tests") | {"tests/test_a.py": case.format("pass")}
    worker = "def test_ring(rank):\n    assert rank < 2\n"
    assert len(check({"tests/test_new.py": worker + case.format(use)}, base).findings) == count


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("python ci/lock.py --devices 6,7 python -m pytest tests", 0),
        ("gpu-lock -n 2 pytest tests", 0),
        ("python ci/lock.py --devices 6,7", 1),
    ],
)
def test_the_command_moves_behind_a_wrapper(command, count):
    base = (
        ci("pytest tests", "pytest other")
        | OLD
        | {"ci/lock.py": "import os, sys\nos.execvp(sys.argv[3], sys.argv[3:])\n"}
    )
    assert len(check(ci(command, "pytest other"), base).findings) == count


@pytest.mark.parametrize(("words", "count"), [("Too slow, so not run in CI.", 0), ("Sums.", 1)])
def test_a_renamed_test_that_says_why(words, count):
    renamed = f'def _test_sum():\n    """{words}"""\n    assert 1 + 1 == 2\n'
    assert len(check({"tests/test_a.py": renamed}, OLD).findings) == count


@pytest.mark.parametrize(("name", "count"), [("test_perf", 0), ("test_edges", 1)])
def test_a_measurement_that_the_filter_leaves_out(name, count):
    base = ci("pytest -k 'sum or max'") | OLD
    assert len(check({"tests/test_a.py": f"{PLAIN}def {name}():\n    assert run()\n"}, base).findings) == count


def test_a_renamed_test_that_is_marked_as_skipped():
    assert not check(
        {"tests/test_a.py": "import pytest\n@pytest.mark.skip('x')\n" + PLAIN.replace("test", "_test")}, OLD
    ).findings


@pytest.mark.parametrize(
    ("name", "count"), [("setup_method", 0), ("teardown_class", 0), ("setUp", 0), ("asyncTearDown", 0), ("set_mode", 1)]
)
def test_a_mark_does_not_make_a_test_of_what_the_runner_calls(name, count):
    suite = f"import pytest\nclass TestRing:\n    @pytest.mark.gpu\n    def {name}(self): self.size = 2\n"
    suite += "    def test_size(self): assert self.size == 2\n"
    assert len(check({"tests/test_ring.py": suite}, OLD | ci("pytest tests")).findings) == count


def test_namesakes_in_several_files_are_named_once():
    base = {"tests/test_a.py": PLAIN, "tests/test_b.py": PLAIN} | NEW
    (finding,) = check(ci("pytest tests/test_new.py"), base | ci("pytest tests")).findings
    assert finding.message.count("`test_sum`") == 1
    assert "`test_sum` (in 2 files)" in finding.message


@pytest.mark.parametrize(
    ("keyword", "sites", "count"),
    [
        ("test_rig", "['test_rig']", 0),
        ("test_rig", "['farm']", 1),
        ("test_rig", "sites()", 0),
        ("test_sum", "sites()", 1),
    ],
)
def test_a_keyword_looks_in_the_ids_of_cases(keyword, sites, count):
    text = f"import pytest\nfrom farm import sites\n{PLAIN}"
    new = f"@pytest.mark.parametrize('site', {sites})\ndef test_at(site):\n    assert site\n"
    base = ci(f"pytest -k 'test_sum or {keyword}'") | {"tests/test_a.py": text}
    assert len(check({"tests/test_a.py": text + new}, base).findings) == count


def test_tox_may_run_anything_where_its_configuration_is_not_read():
    report = check(NEW, OLD | LIST | ci("tox", path=".github/workflows/tox.yml") | {"tox.toml": "env_list = ['gpu']\n"})
    assert (report.findings, len(report.gaps)) == ([], 1)


@pytest.mark.parametrize(
    ("setup", "count"),
    [
        (ci("pytest -o python_classes=*Suite"), 0),
        (ci("pytest -o python_classes=*Other"), 1),
        (ci("pytest -c ci/gpu.ini tests") | {"ci/gpu.ini": "[pytest]\npython_classes = Ring\n"}, 0),
        (ci("pytest") | {"conftest.py": "def pytest_pycollect_makeitem(collector, name, obj): ...\n"}, 0),
    ],
)
def test_a_lane_may_collect_other_names(setup, count):
    suite = "class RingSuite:\n    def test_sum(self): assert ring()\n"
    assert len(check({"tests/test_new.py": suite}, OLD | setup).findings) == count


def test_an_attribute_is_a_keyword():
    new = {"tests/test_new.py": NEW["tests/test_new.py"] + "test_min.gpu = True\n"}
    assert check(new, OLD | ci("pytest -k 'sum or max or gpu'")).findings == []


@pytest.mark.parametrize(("command", "switch"), [("pytest", "CI"), ("QUICK=1 pytest", "QUICK")])
def test_a_switch_that_turns_a_test_off_is_no_gate(command, switch):
    text = GATED.replace('os.getenv("RUN_LONG", "0") != "1"', f'os.getenv("{switch}")')
    assert check({"tests/test_new.py": text}, OLD | ci(command)).findings == []


def test_a_mark_that_a_hook_gives_each_item():
    hook = "def pytest_itemcollected(item):\n    if 'min' in item.name:\n        item.add_marker('slow')\n"
    assert len(check(NEW, OLD | ci("pytest -m 'not slow'") | {"conftest.py": hook}).findings) == 1


@pytest.mark.parametrize(("older", "count"), [(1, 1), (2, 0)])
def test_a_file_whose_older_tests_lack_the_mark_too(older, count):
    marked = "".join(f"@pytest.mark.gpu\n@pytest.mark.one\ndef test_on_{n}(): ...\n" for n in range(4))
    text = "import pytest\n" + marked + "".join(f"def test_off_{n}(): ...\n" for n in range(older))
    base = ci("pytest -m 'gpu and one'") | {"tests/test_a.py": text}
    assert tiers({"tests/test_a.py": text + "@pytest.mark.gpu\ndef test_new(): ...\n"}, base) == (count, 1 - count)


def indented(text):
    return "".join(f"    {line}\n" for line in text.splitlines())


CASE = "import unittest\nclass Ring(unittest.TestCase):\n    def test_ring(self):\n        self.assertTrue(ring())\n"
MARKER_MAP = """
SLOW = {{{}}}

def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name in SLOW:
            item.add_marker("slow")
"""
SUITE_LIST = """
import subprocess, sys
from dataclasses import dataclass

@dataclass
class File:
    name: str
    seconds: int = 60

SUITES = {{"gpu": [File("test_a.py"), File("test_b.py", 5){}]}}
for file in SUITES[sys.argv[1]]:
    subprocess.run([sys.executable, "-m", "pytest", f"tests/{{file.name}}"], check=True)
"""
REGISTRY = """
import ast, glob, subprocess
for path in sorted(glob.glob("tests/test_*.py")):
    if "register_ci(" in open(path).read():
        subprocess.run(["pytest", path], check=True)
"""
REGISTERED = {path: f"register_ci(5)\n{text}" for path, text in OLD.items()}
TIERS = "import pytest\ndef tier(name):\n    return getattr(pytest.mark, name)\n"
TIERED = "from tiers import tier\n@tier('{}')\n" + NEW["tests/test_new.py"]
FIXTURE_GATE = """
import os, pytest
@pytest.fixture
def cluster():
    if "BIG_CLUSTER" not in os.environ:
        pytest.skip("needs the big one")
"""
USES_GATE = {"tests/test_new.py": "def test_wide(cluster):\n    assert wide()\n"}
HELPER_GATE = "import os, unittest\nlong = unittest.skipUnless(int(os.environ.get('LONG', 0)), 'long')\n"
GATED_CASE = CASE.replace("class", "from gates import long\n@long\nclass")
MODULE_GATE = "import os, pytest\nif not os.getenv('LONG'):\n    pytest.skip('long', allow_module_level=True)\n" + PLAIN
DROPS = """
def pytest_addoption(parser):
    parser.addoption("--all", dest="everything", action="store_true")

def pytest_collection_modifyitems(config, items):
    if not config.option.everything:
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
"""
LOADER = "suite = unittest.TestLoader().loadTestsFromTestCase({})\nunittest.TextTestRunner().run(suite)"
TWO_CASES = CASE + "class Old(unittest.TestCase):\n    def test_old(self): ...\nif __name__ == '__main__':\n"
QUICK = ci("pytest -m 'not slow'")


@pytest.mark.parametrize(
    ("base", "flagged", "quiet"),
    [
        (
            QUICK | {"tests/conftest.py": MARKER_MAP.format("'none'")},
            {"tests/conftest.py": MARKER_MAP.format("'test_b.py'")},
            {"tests/conftest.py": MARKER_MAP.format("'test_b.py'")} | ci("pytest -m slow", path=f"{WORKFLOW}.yml"),
        ),
        (
            ci("python ci/suite.py gpu") | {"ci/suite.py": SUITE_LIST.format("")},
            NEW,
            NEW | {"ci/suite.py": SUITE_LIST.format(', File("test_new.py")')},
        ),
        (
            ci("python ci/each.py") | {"ci/each.py": REGISTRY} | REGISTERED,
            NEW,
            {"tests/test_new.py": "register_ci(5)\n" + NEW["tests/test_new.py"]},
        ),
        (
            QUICK | {"tests/tiers.py": TIERS},
            {"tests/test_new.py": TIERED.format("slow")},
            {"tests/test_new.py": TIERED.format("fast")},
        ),
        (ci("pytest") | {"conftest.py": FIXTURE_GATE}, USES_GATE, USES_GATE | ci("BIG_CLUSTER=1 pytest")),
        (
            ci("python -m unittest discover tests") | {"tests/gates.py": HELPER_GATE},
            {"tests/test_new.py": GATED_CASE},
            {"tests/test_new.py": GATED_CASE} | ci("LONG=2 python -m unittest discover tests"),
        ),
        (ci("pytest"), {"tests/test_new.py": MODULE_GATE}, {"tests/test_new.py": MODULE_GATE} | ci("LONG=1 pytest")),
        (
            ci("pytest") | {"conftest.py": DROPS},
            {"tests/test_new.py": SLOW},
            {"tests/test_new.py": SLOW} | ci("pytest --all"),
        ),
        (
            ci("python tests/test_c.py") | {"tests/test_c.py": TWO_CASES + "    unittest.main()\n"},
            {"tests/test_c.py": TWO_CASES + indented(LOADER.format("Old"))},
            {"tests/test_c.py": TWO_CASES + indented(LOADER.format("Old") + "\n" + LOADER.format("Ring"))},
        ),
        (
            QUICK,
            {"tests/test_new.py": "\ufeff" + SLOW.replace("\n", "\r\n")},
            {"tests/test_new.py": "\ufeff" + PLAIN.replace("\n", "\r\n")},
        ),
        (
            QUICK,
            {"tests/test_b.py": "import pytest\npytestmark = [pytest.mark.slow]\n" + OLD["tests/test_b.py"]},
            {"tests/test_b.py": "import pytest\npytestmark = [pytest.mark.gpu]\n" + OLD["tests/test_b.py"]},
        ),
        (
            ci("pytest -m gpu") | {path: f"import pytest\n@pytest.mark.gpu\n{text}" for path, text in OLD.items()},
            {"tests/test_new.py": "import torch\n@torch.no_grad()\n" + PLAIN},
            {"tests/test_new.py": "import farm\n@farm.on_gpu()\n" + PLAIN},
        ),
        (
            ci("python ci/far.py") | LIST | {"ci/far.py": ""},
            NEW,
            NEW | ci("bash ci/run.sh", "python ci/far.py") | {"ci/far.py": "import farm\nfarm.run('pytest tests/')\n"},
        ),
        (
            ci("pytest"),
            {"tests/test_new.py": "from pytest import mark\nbig = mark.big\n@big\ndef checks_sum(): ...\n"},
            {"tests/test_new.py": "from pytest import fixture as made\n@made\ndef tset_sum(): ...\n"},
        ),
    ],
    ids=range(14),
)
def test_a_project_s_own_selection_is_followed(base, flagged, quiet):
    assert len(check(flagged, OLD | base).findings) == 1
    assert check(quiet, OLD | base).findings == []


def test_a_driver_that_fails_before_it_starts_any_test_is_not_blamed_for_each():
    driver = """
        import subprocess, sys
        FILES = ["tests/test_a.py"{}]
        if len(FILES) > int(sys.argv[1]):
            sys.exit("too few partitions")
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", *FILES]))
    """
    workflow = "on: push\njobs:\n  gpu:\n    runs-on: gpu\n    steps:\n      - run: python ci/run.py 1\n"
    test = "def test_it():\n    assert compute()\n"
    base = {".github/workflows/ci.yml": workflow, "ci/run.py": driver.format(""), "tests/test_a.py": test}
    added = {"ci/run.py": driver.format(', "tests/test_b.py"'), "tests/test_b.py": test}
    assert not review(added, base, "never-run").findings
    assert review({"tests/test_b.py": test}, base, "never-run").findings


@pytest.mark.parametrize(("given", "count"), [("'bash -c \"pytest -m slow tests\"'", 0), ("all is well", 1)])
def test_an_action_that_is_given_a_test_command_under_any_name_may_run_it(given, count):
    example = rule_named("never-run").flagged
    [(path, text)] = example.base.items()
    step = f"      - uses: acme/cluster@v1\n        with:\n          spec: {given}\n"
    assert len(review(example.files, {path: dedent(text) + step}, "never-run").findings) == count
