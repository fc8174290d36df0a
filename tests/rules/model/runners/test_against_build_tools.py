"""CTest and make run on the model what the real ones run."""

import shutil
import subprocess

import pytest

from rules.core.place import Place
from rules.model.machine import new_context
from rules.model.world.texts import Text
from rules.model.world.tree import Kind
from tests.needs import need
from tests.repos import project_of, write

FILES = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.21)
        project(ring NONE)
        enable_testing()
        foreach(name sum sum_wide max off)
          add_test(NAME ${name} COMMAND touch ${CMAKE_SOURCE_DIR}/ran/${name})
        endforeach()
        set_tests_properties(sum PROPERTIES LABELS "gpu;slow")
        set_tests_properties(max off PROPERTIES LABELS gpu)
        set_tests_properties(off PROPERTIES DISABLED TRUE)
    """,
    "Makefile": "first: second\n\tcmake -E touch ran/first\nsecond:\n\tcmake -E touch ran/second\n",
    "sub/Makefile": "inner:\n\tcmake -E touch ../ran/inner\n",
    "sub/other.mk": "other:\n\tcmake -E touch ran/other\n",
}
CTEST = ["", "-R sum", "-R sum -R max", "-E sum -E max", "-L gpu -L slow", "-LE gpu -LE slow", "-R ^sum$ -j 2", "-N"]
MAKE = ["", "second", "-Csub", "-sC sub", "-kj2 second", "-j 2 second", "-fsub/other.mk", "-kn", "--just-print"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need(shutil.which("make"), "make")
    root = tmp_path_factory.mktemp("tools")
    write(root, FILES)
    subprocess.run([need(shutil.which("cmake"), "cmake"), "-B", "build"], cwd=root, check=True, capture_output=True)
    return root


@pytest.mark.parametrize(
    "line", [*(f"ctest --test-dir build {each}" for each in CTEST), *(f"make {each}" for each in MAKE)]
)
def test_runs_what_the_real_one_runs(line, folder):
    shutil.rmtree(folder / "ran", ignore_errors=True)
    (folder / "ran").mkdir()
    subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)
    with project_of(FILES) as project:
        context = new_context(project, healthy=True)
        root = context.play.spawn([Text(word) for word in line.split()], Place.at("ci.sh", 1), context).node
    ran = {node.name for node, _ in root.walk() if node.kind in (Kind.TEST, Kind.SCRIPT) and node.times.data}
    assert ran == {file.name for file in (folder / "ran").iterdir()}
