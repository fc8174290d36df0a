"""What Python scripts and tests launch."""

from rules.core.place import Place
from rules.core.prose import printable
from rules.core.values import Value
from rules.facts.plays import play_clocked_test
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Order
from tests.repos import project_of
from tests.shell_trees import context_of, launch


def leaves(root):
    """Each command that runs no other, with the limits above it."""
    return [
        (
            printable(" ".join(word.data for word in node.argv)) or node.name,
            [outer.limit.seconds and outer.limit.seconds.data for outer in (*above, node) if outer.limit],
        )
        for node, above in root.walk()
        if node.kind is Kind.COMMAND and not node.children
    ]


def script(files, line="python ci/run.py", env=None):
    with project_of(files) as project:
        return launch(project, line, {name: Value(value) for name, value in (env or {}).items()})


def launches(files, path="tests/test_a.py"):
    with project_of(files) as project:
        return play_clocked_test(project, path, False).root


def test_a_runner_loops_over_a_table_with_its_options_and_environment():
    runner = """
        import argparse, os
        from subprocess import run as sh
        SUITES = {"a": 60, "b": 120, "c": 5}

        def main():
            parser = argparse.ArgumentParser()
            parser.add_argument("--scale", type=int, default=1)
            args = parser.parse_args()
            for name, seconds in SUITES.items():
                if name == os.environ.get("LEAVE_OUT", ""):
                    continue
                sh([f"bin/{name}"], timeout=seconds * args.scale, check=True)

        if __name__ == "__main__":
            main()
    """
    node = script({"ci/run.py": runner}, "python -u ci/run.py --scale 2", {"LEAVE_OUT": "c"})
    assert leaves(node) == [("bin/a", [120]), ("bin/b", [240])]


def test_a_runner_reads_a_list_and_a_folder():
    runner = """
        import json, os, pytest, unittest
        from pathlib import Path
        HERE = Path(__file__).parent
        for entry in json.loads((HERE / "suite.json").read_text()):
            os.system(f"timeout {entry['cap']} ./{entry['name']}")
        for file in sorted((HERE.parent / "tests").glob("test_*.py")):
            pytest.main(["-q", str(file)])
        unittest.TextTestRunner().run(unittest.defaultTestLoader.discover("more"))
    """
    node = script({"ci/run.py": runner, "ci/suite.json": '[{"name": "x", "cap": 9}]', "tests/test_a.py": ""})
    assert leaves(node) == [
        ("./x", [9]),
        ("pytest -q tests/test_a.py", []),
        ("python -m unittest discover -s more -p test*.py", []),
    ]


def test_a_test_launches_through_a_helper_and_a_fixture():
    files = {
        "tests/harness.py": """
            import subprocess
            def start(argv, **options):
                return subprocess.run(["mpirun", "-np", "2", *argv], **options)
        """,
        "tests/conftest.py": """
            import pytest
            from harness import start
            @pytest.fixture
            def run_binary():
                def run(name):
                    return start([f"build/{name}"], timeout=30)
                return run
        """,
        "tests/test_a.py": """
            import pytest
            @pytest.mark.timeout(100)
            @pytest.mark.parametrize("size", [1, 2, 3])
            def test_sizes(run_binary, size):
                run_binary("ring")
            @pytest.mark.parametrize("name", ["x", "y"])
            def test_names(run_binary, name):
                run_binary(name)
            def test_plain():
                assert 1
        """,
    }
    node = launches(files)
    assert [test.symbol for test in node.children] == [*["test_sizes"] * 3, *["test_names"] * 2]
    assert leaves(node) == [*[("build/ring", [100, 30])] * 3, ("build/x", [30]), ("build/y", [30])]


def test_processes_run_side_by_side_under_the_limit_of_their_wait():
    node = launches(
        {
            "tests/test_a.py": """
        import subprocess
        import torch.multiprocessing as mp
        def test_popen():
            started = [subprocess.Popen(["./worker", str(rank)]) for rank in range(2)]
            for process in started:
                assert process.wait(timeout=45) == 0
        def test_spawn():
            mp.spawn(work, nprocs=4)
    """
        }
    )
    assert leaves(node) == [("./worker 0", [45]), ("./worker 1", [45]), ("torch.multiprocessing.spawn", [])]
    assert node.children[0].children[0].order is Order.PARALLEL
    assert node.children[1].children[0].ranks.data == 4


def test_endless_loops_and_recursion_end():
    runner = """
        import subprocess
        def again():
            subprocess.run(["python", "ci/run.py"])
            again()
        for _ in range(10**9):
            again()
    """
    with project_of({"ci/run.py": runner}) as project:
        context = context_of(project)
        context.play.fuel = 500
        node = context.play.spawn([Text("python"), Text("ci/run.py")], Place.at("ci.sh", 1), context).node
    assert any(below.opaque for below, _ in node.walk())
