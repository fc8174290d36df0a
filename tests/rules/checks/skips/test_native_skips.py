"""Compiled tests that drop out of a green run: by an early return, or with their build's toolkit."""

import shutil
import subprocess

import pytest

from tests.lanes import WORKFLOW, job
from tests.needs import need
from tests.repos import places, review, write

CATCH = "#include <catch2/catch_test_macros.hpp>\n"
GOOGLE = "#include <gtest/gtest.h>\n"


def catch(start, header=CATCH):
    return f'{header}TEST_CASE("copies", "[gpu]") {{\n{start}\n  REQUIRE(copy() == 1);\n}}\n'


def google(start, helpers=""):
    return f"{GOOGLE}{helpers}\nTEST_F(Copy, Peers) {{\n{start}\n  EXPECT_EQ(copy(), 1);\n}}\n"


CASES = {
    "a count": (catch("int n = 0;\nREQUIRE(cudaGetDeviceCount(&n) == cudaSuccess);\nif (n < 2) return;"), "SKIP()"),
    "a section": (
        catch('SECTION("fp8") {\n if (!ready()) { SUCCEED("skipped"); return; }\n CHECK(run());\n}'),
        "SKIP()",
    ),
    "a helper": (google("if (!usable()) return;", "bool usable() { int n; return !hipGetDeviceCount(&n); }"), "GTEST"),
    "a macro": (google("SKIP_ALONE();", "#define SKIP_ALONE() if (device_count() < 2) { return; }"), "GTEST"),
    "the fixture": (google("if (!ok_) return;", "void Copy::SetUp() { ok_ = !cudaGetDeviceCount(&n_); }"), "GTEST"),
    "all inside": (
        f"{GOOGLE}TEST(A, B) {{ int n; cudaGetDeviceCount(&n); if (n > 1) {{ ASSERT_TRUE(f()); }} }}",
        "GTEST",
    ),
    "quiet: one part inside": (google("if (has_gpu()) { EXPECT_TRUE(more()); }"), None),
    "quiet: skips": (catch('if (!has_gpu()) SKIP("no GPU");'), None),
    "quiet: fails": (catch('if (!has_gpu()) { FAIL("no GPU"); return; }'), None),
    "quiet: checked": (catch("CHECK(on_host());\nif (!has_gpu()) return;"), None),
    "quiet: a parameter": (catch("int n = GENERATE(1, 2);\nif (n == 1) return;"), None),
    "quiet: cannot skip": (catch("if (!has_gpu()) return;", "#include <catch2/catch.hpp>\n"), None),
    "quiet: the macro skips": (google("SKIP_ALONE();", "#define SKIP_ALONE() if (!has_gpu()) GTEST_SKIP()"), None),
}


@pytest.mark.parametrize(("text", "advice"), CASES.values(), ids=CASES)
def test_a_case_that_returns_for_want_of_a_device(text, advice):
    findings = review({"tests/copy.cu": text}, None, "skip-as-pass").findings
    assert [f"Use `{advice}" in finding.message for finding in findings] == [True] * bool(advice)


def test_an_older_macro_is_the_project_s_way_to_skip():
    header = {"tests/cards.h": "#define SKIP_ALONE() if (device_count() < 2) return\n"}
    test = {"tests/copy.cu": google("SKIP_ALONE();", '#include "cards.h"')}
    assert review(test | header, None, "skip-as-pass").findings
    assert not review(test, header, "skip-as-pass").findings


SOURCES = {"tests/host_test.cc": "int main() {}\n", "tests/device_test.cu": "int main() {}\n"}
MAKEFILE = """\
TESTS := host_test
{}
%: tests/%.cc
\t$(CXX) $< -o $@
%: tests/%.cu
\tnvcc $< -o $@
test: $(TESTS)
\tfor t in $^; do ./$$t || exit 1; done
"""
ON_THE_PATH = "ifneq ($(shell command -v nvcc 2>/dev/null),)\nTESTS += device_test\n{}endif"


@pytest.mark.parametrize(
    ("search", "count"),
    [
        (ON_THE_PATH.format(""), 1),
        ("ROCM ?= /opt/rocm\nTESTS += $(if $(wildcard $(ROCM)/bin/hipcc),device_test)\nTESTS := $(TESTS)", 1),
        (ON_THE_PATH.format("else\n$(error no nvcc)\n"), 0),
        (ON_THE_PATH.format("").replace("TESTS += device_test", "CXXFLAGS += -DHAVE_CUDA"), 0),
    ],
    ids=range(4),
)
def test_a_makefile_that_does_without_its_toolkit(search, count):
    base = SOURCES | job("make test") | {"Makefile": MAKEFILE.format("TESTS += device_test")}
    findings = review({"Makefile": MAKEFILE.format(search)}, base, "silent-skip").findings
    assert ["`device_test.cu`" in finding.message for finding in findings] == [True] * count


LISTS = """\
cmake_minimum_required(VERSION 3.21)
project(copy CXX)
enable_testing()
add_executable(host_test tests/host_test.cc)
add_test(NAME host COMMAND host_test)
{}
  add_executable(device_test tests/device_test.cu)
  add_test(NAME device COMMAND device_test)
{}
endif()
"""
FINDS = "find_package(CUDAToolkit QUIET)\nif(CUDAToolkit_FOUND)"
INSISTS = 'elseif(NEED_GPU)\n  message(FATAL_ERROR "no toolkit")'


def building(options=""):
    return SOURCES | job(f"cmake -B build {options}", "cmake --build build", "ctest --test-dir build")


@pytest.mark.parametrize(
    ("search", "otherwise", "options", "goes_on"),
    [
        (FINDS, "", "", True),
        ("include(CheckLanguage)\ncheck_language(HIP)\nif(CMAKE_HIP_COMPILER)\n  enable_language(HIP)", "", "", True),
        (f'option(NEED_GPU "" OFF)\n{FINDS}', INSISTS, "", True),
        (f'option(NEED_GPU "" OFF)\n{FINDS}', INSISTS, "-DNEED_GPU=ON", False),
        (FINDS.replace("QUIET", "REQUIRED"), "", "", False),
        (FINDS, "", "-DCMAKE_REQUIRE_FIND_PACKAGE_CUDAToolkit=ON", False),
        (FINDS.replace("\n", "\ntarget_link_libraries(host_test CUDA::cudart)\n"), "", "", False),
    ],
    ids=range(7),
)
def test_a_project_is_reported_where_cmake_really_goes_on(search, otherwise, options, goes_on, tmp_path):
    lists = {"CMakeLists.txt": LISTS.format(search, otherwise)}
    base = building(options) | {"CMakeLists.txt": LISTS.format("if(TRUE)", "")}
    assert len(review(lists, base, "silent-skip").findings) == goes_on
    write(tmp_path, SOURCES | lists)
    hidden = ["-DCMAKE_HIP_COMPILER=OFF", "-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"]
    command = [need(shutil.which("cmake"), "CMake"), "-B", "build", *hidden, *options.split()]
    assert (subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0) == goes_on


def test_the_job_that_stops_insisting_is_to_blame():
    base = building("-DNEED_GPU=ON") | {"CMakeLists.txt": LISTS.format(f'option(NEED_GPU "" OFF)\n{FINDS}', INSISTS)}
    assert places(review(building(), base, "silent-skip")) == [f"{WORKFLOW}:7"]


def test_a_lane_with_no_gpu_is_meant_to_do_without():
    base = {path: text.replace("runs-on: gpu", "runs-on: ubuntu-latest") for path, text in building().items()}
    assert not review({"CMakeLists.txt": LISTS.format(FINDS, "")}, base, "silent-skip").findings


def test_a_case_that_nests_too_deeply_is_unread():
    report = review({"tests/copy.cu": google("if (a) return; else " * 3000 + ";")}, None, "skip-as-pass")
    assert [each.path for each in report.unread] == ["tests/copy.cu"]
