"""Checks in C, CUDA and HIP that cannot fail. Where g++ and CMake can run an example, they say what is right."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.lanes import WORKFLOW, job
from tests.needs import need
from tests.repos import places, review, review_since, states, write

PATH = "tests/scale_test.cu"
HEAD = """\
#include <algorithm>
#include <cassert>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
void on_device(float *out, int n);
"""
DEVICE = '#include <cstdlib>\nvoid on_device(float *out, int n) { while (n--) out[n] = atof(getenv("VALUE")); }\n'


def program(body, helpers=""):
    return (
        f"{HEAD}{helpers}\nint main() {{\n  float got[4], want[4] = {{1, 1, 1, 1}};\n  on_device(got, 4);\n{body}\n}}\n"
    )


def marked(text):
    return [f"{PATH}:{number}" for number, line in enumerate(text.split("\n"), 1) if "//!" in line]


def statuses(folder, text, *values):
    write(folder, {"test.cc": text + DEVICE})
    subprocess.run([need(shutil.which("g++"), "g++"), "test.cc", "-o", "test"], cwd=folder, check=True)
    runs = (subprocess.run([folder / "test"], env={"VALUE": value}, capture_output=True) for value in values)
    return [run.returncode for run in runs]


EACH = "for (int i = 0; i < 4; ++i)"
COMPARISONS = {
    "count": program(f"int bad = 0;\n{EACH} if (std::fabs(got[i] - want[i]) > 1e-5f) bad++; //!\nreturn bad != 0;"),
    "maximum": program(
        f"float worst = 0;\n{EACH}\n worst = std::max(worst, std::abs(got[i] - want[i])); //!\nassert(worst < 1e-3);"
    ),
    "maximum by hand": program(
        f"float worst = 0.f;\n{EACH} {{\n float d = fabsf(got[i] - 1.0f);\n if (d > worst) worst = d; //!\n}}\n"
        "return worst <= 1e-3 ? EXIT_SUCCESS : EXIT_FAILURE;"
    ),
    "helper": program(
        'if (!close(got, want, 1e-4)) throw std::runtime_error("wrong");',
        "bool close(const float *a, const float *b, double tol) {\n if (a == nullptr) return false;\n"
        f"{EACH} {{\n if (tol < fabs((a[i] - b[i]) / b[i])) return false; //!\n}}\n return true;\n}}",
    ),
    "macro and flag": program(
        f"bool ok = true;\n{EACH} {{\n if (pow(got[i] - want[i], 2) >= .01) {{ ok = 0; break; }} //!\n}}\nMUST(ok);",
        "#define MUST(x) do { if (!(x)) exit(1); } while (0)",
    ),
    "by reference": program(
        "float *all = got, worst = 0;\nif (!all) return 2;\nworst_of(all, want, worst);\nreturn worst > 1e-3;",
        "void worst_of(const float *a, const float *b, float &most) {\n"
        f"{EACH} most = fmax(most, fabs(a[i] - b[i])); //!\n}}",
    ),
    "global count": program(
        "NEAR(got[0], 1.f); //!\nreturn failures ? 1 : 0;",
        "static int failures;\n#define NEAR(a, b) do { if (std::fabs((a) - (b)) > 1e-5) ++failures; } while (0)",
    ),
    "within the bound": program(f"{EACH} if (!(fabs(got[i] - want[i]) <= 1e-5)) return 1;"),
    "sum": program(f"double sum = 0;\n{EACH} sum += fabs(got[i] - want[i]);\nif (sum < 1e-5) return 0;\nreturn 1;"),
    "asks": program(f"{EACH} if (std::isnan(got[i]) || fabs(got[i] - want[i]) > 1e-5) return 1;"),
    "against itself": program(f"{EACH} {{ float d = fabs(got[i] - want[i]); if (d != d || d > 1e-5) return 1; }}"),
    "another check": program(f"if (!(got[0] > 0)) return 2;\n{EACH} if (fabs(got[i] - want[i]) > 1e-5) return 1;"),
    "kept by max": program("float worst = std::max(std::fabs(got[0] - want[0]), 0.f);\nreturn !(worst < 1e-5);"),
}


@pytest.mark.parametrize("text", COMPARISONS.values(), ids=COMPARISONS)
def test_a_comparison_is_reported_where_nan_really_passes(text, tmp_path):
    right, wrong, nan = statuses(tmp_path, text, "1", "9", "nan")
    assert (right, bool(wrong), nan == 0) == (0, True, bool(marked(text)))
    assert places(review({PATH: text}, None, "vacuous-check")) == marked(text)


@pytest.mark.parametrize(
    "body",
    [
        "EXPECT_FALSE(fabs(got - want) > 1e-5) << got; //!",
        "REQUIRE(fmax(0., fabs(got - want)) < 1e-5); //!",
        "EXPECT_LT(fabs(got - want), 1e-5);",
        "EXPECT_TRUE(fabs(got - want) > 0.5);",
        "if (fabs(got - want) > 1e-5) report(got);",
        "if (fabs(got - want) > 1e-5) FAIL();\nEXPECT_NEAR(got, want, 1);",
        "int a = count(), b = other();\nif (abs(a - b) > 1) FAIL();",
        "std::vector<int32_t> a = counts(), b = others();\nif (fabs(a[0] - b[0]) > 0.5) FAIL();",
        "double elapsed = measure();\nif (fabs(elapsed - 2.0) > 0.5) FAIL();",
    ],
)
def test_a_comparison_in_a_framework_s_case(body):
    text = f"TEST(Scale, Matches) {{\n  double got = run(), want = 2;\n{body}\n}}\n"
    assert places(review({PATH: text}, None, "vacuous-check")) == marked(text)


def test_a_helper_in_a_header_is_reported_when_it_changes():
    header = "inline bool close(float a, float b) {{ return {}; }}\n"
    sound, blind = ({"tests/close.h": header.format(each)} for each in ("fabs(a - b) < .1", "!(fabs(a - b) > .1)"))
    user = {PATH: program("return !close(got[0], sqrt(1.f));", '#include "close.h"')}
    assert places(review(blind, sound | user, "vacuous-check")) == ["tests/close.h:1"]
    assert not review(user, blind, "vacuous-check").findings


def test_a_program_with_no_gpu_code_is_left_alone():
    assert not review({"tests/parse_test.cc": COMPARISONS["count"]}, None, "vacuous-check").findings


LISTS = """\
cmake_minimum_required(VERSION 3.21)
project(scale CXX)
{}
enable_testing()
add_executable(scale_test tests/scale_test.cc)
add_test(NAME scale COMMAND scale_test)
{}
"""
ASSERTS = program(f"{EACH} assert(got[i] == want[i]);")
DEFAULT = 'if(NOT CMAKE_BUILD_TYPE)\n  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)\nendif()'
PRESETS = """{"version": 3, "configurePresets": [
  {"name": "fast", "hidden": true, "binaryDir": "build", "cacheVariables": {"CMAKE_BUILD_TYPE": "Release"}},
  {"name": "ci", "inherits": "fast"}]}"""


def project(options, settings="", properties=""):
    steps = job(f"cmake {options}", "cmake --build build", "ctest --test-dir build")
    return steps | {"CMakeLists.txt": LISTS.format(settings, properties), "CMakePresets.json": PRESETS}


def ctest_passes(folder, files, options, value):
    write(folder, files)
    cmake = need(shutil.which("cmake"), "CMake")
    for words in (options.split(), ["--build", "build"]):
        subprocess.run([cmake, *words], cwd=folder, check=True, capture_output=True)
    command = ["env", f"VALUE={value}", "ctest", "--test-dir", "build"]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("options", "settings", "is_lost"),
    [
        ("-B build -D CMAKE_BUILD_TYPE:STRING=MinSizeRel", "", True),
        ("-S . -B build", DEFAULT, True),
        ("--preset ci", "", True),
        ("-B build -DCMAKE_BUILD_TYPE=Debug", DEFAULT, False),
        ("-B build", 'set(CMAKE_BUILD_TYPE Release CACHE STRING "")', False),
        ("-B build -DCMAKE_BUILD_TYPE=Release", "add_compile_options(-UNDEBUG)", False),
    ],
)
def test_asserts_are_reported_where_the_build_really_removes_them(options, settings, is_lost, tmp_path):
    base = project(options, settings)
    assert ctest_passes(tmp_path, base | {"tests/scale_test.cc": ASSERTS + DEVICE}, options, "9") == is_lost
    assert len(review({"tests/scale_test.cc": ASSERTS}, base, "vacuous-check").findings) == is_lost


RELEASE = "-B build -DCMAKE_BUILD_TYPE=Release"


@pytest.mark.parametrize(
    "text",
    [
        f"#undef NDEBUG\n{ASSERTS}",
        program("assert(got[0] > 0);\nreturn got[1] == 1 ? 0 : 1;"),
        program("assert(got[0] > 0);\nverify_all(got, want);"),
        program("assert(got[0] > 0);\nauto each = [&] { if (got[1] != 1) throw 1; };\neach();"),
        program("assert(sizeof(float) == 4);"),
    ],
    ids=range(5),
)
def test_asserts_that_are_not_all_a_test_has(text):
    assert not review({"tests/scale_test.cc": text}, project(RELEASE), "vacuous-check").findings


@pytest.mark.parametrize(("more", "count"), [("", 1), ("EXPECT_EQ(run(), 1);", 0)])
def test_asserts_in_a_framework_s_cases(more, count):
    text = f"TEST(Scale, Matches) {{\n  assert(run() == 1);\n  {more}\n}}\n"
    assert len(review({"tests/scale_test.cc": text}, project(RELEASE), "vacuous-check").findings) == count


def test_a_folder_may_have_a_build_type_of_its_own():
    lists = {"CMakeLists.txt": "enable_testing()\nadd_subdirectory(tests)\n"}
    own = "{}add_executable(scale_test scale_test.cc)\nadd_test(NAME scale COMMAND scale_test)\n"
    for setting, count in (("", 1), ("set(CMAKE_BUILD_TYPE Debug)\n", 0)):
        base = project(RELEASE) | lists | {"tests/CMakeLists.txt": own.format(setting)}
        assert len(review({"tests/scale_test.cc": ASSERTS}, base, "vacuous-check").findings) == count


def test_one_debug_lane_keeps_the_asserts():
    debug = {".github/workflows/debug.yml": project("-B build")[WORKFLOW]}
    assert not review({"tests/scale_test.cc": ASSERTS}, project(RELEASE) | debug, "vacuous-check").findings


def test_the_lane_that_turns_to_release_is_to_blame():
    base = project("-B build -DCMAKE_BUILD_TYPE=Debug") | {"tests/scale_test.cc": ASSERTS}
    assert places(review(project(RELEASE), base, "vacuous-check")) == [f"{WORKFLOW}:7"]
    assert not review(project(f"{RELEASE} -G Ninja"), base | project(RELEASE), "vacuous-check").findings


def test_a_build_type_that_becomes_unknown_is_no_fix():
    hidden = project("-B build -DCMAKE_BUILD_TYPE=${{ vars.TYPE }}")
    assert states(review_since({"tests/scale_test.cc": ASSERTS}, hidden, project(RELEASE))) == ["unknown"]


@pytest.mark.parametrize(("flags", "count"), [("-O3 -DNDEBUG", 1), ("-O3", 0), ("-DNDEBUG -UNDEBUG", 0)])
def test_asserts_under_a_makefile(flags, count):
    makefile = f"check: scale_test\n\t./scale_test\nscale_test: {PATH}\n\tnvcc {flags} $< -o $@\n"
    assert len(review({PATH: ASSERTS}, job("make check") | {"Makefile": makefile}, "vacuous-check").findings) == count


ERROR = f"float worst = 0;\n{EACH} worst = fmaxf(worst, fabsf(got[i] - want[i]));\n"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        (f'{ERROR}printf("max error %g\\n", worst);', 1),
        ('std::cout << "rel. diff: " << std::abs(got[0] - want[0]) / want[0] << std::endl;\nreturn 0;', 1),
        (f'{ERROR}printf("max error %g\\n", worst);\nreturn worst > 1e-3;', 0),
        (f'{ERROR}printf("max error %g\\n", worst);\nrecord(worst);', 0),
        (f'{ERROR}printf("max error %g\\n", worst);\nif (!all_close(got, want)) return 1;', 0),
        (f'{ERROR}printf("largest step %g\\n", worst);', 0),
    ],
    ids=range(6),
)
def test_an_error_that_is_only_printed(body, count):
    report = review({"tests/scale_test.cc": program(body)}, project("-B build"), "exit-code-only")
    assert ["however large" in finding.message for finding in report.findings] == [True] * count


def passing_on(pattern, more=""):
    return f'set_tests_properties(scale PROPERTIES PASS_REGULAR_EXPRESSION "{pattern}" {more})'


SANITIZED = 'option(ASAN "" OFF)\nif(ASAN)\n  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=address")\nendif()'
SAYS_DONE = program('puts("all done");\nreturn got[0] != want[0];')
ENDS_DONE = program('if (got[0] != want[0]) return 1;\nputs("all done");')


@pytest.mark.parametrize(("text", "is_lost"), [(SAYS_DONE, True), (ENDS_DONE, False)], ids=["before", "after"])
def test_a_pass_pattern_is_reported_where_ctest_really_passes_a_failure(text, is_lost, tmp_path):
    files = project("-B build", properties=passing_on("all d.ne"))
    assert ctest_passes(tmp_path, files | {"tests/scale_test.cc": text + DEVICE}, "-B build", "9") == is_lost
    base = project("-B build") | {"tests/scale_test.cc": text}
    assert len(review(files, base, "lost-exit-status").findings) == is_lost


@pytest.mark.parametrize(
    ("text", "options", "properties", "count"),
    [
        (ENDS_DONE, "-DASAN=ON", passing_on("done"), 1),
        (ENDS_DONE, "-DCMAKE_CXX_FLAGS=-fsanitize=thread", passing_on("done"), 1),
        ("TEST(Scale, Matches) { EXPECT_TRUE(run()); }\n", "", passing_on("PASSED"), 1),
        (ENDS_DONE, "", passing_on("done"), 0),
        (ENDS_DONE, "-DASAN=ON", passing_on("done", "FAIL_REGULAR_EXPRESSION Sanitizer"), 0),
        (program('if (got[0] < 0) { puts("bad input"); return 1; }'), "-DASAN=ON", passing_on("bad input"), 0),
        (
            "TEST(Scale, Matches) { EXPECT_TRUE(run()); }\n",
            "",
            passing_on("PASSED", "FAIL_REGULAR_EXPRESSION FAILED"),
            0,
        ),
    ],
    ids=range(7),
)
def test_a_pass_pattern_and_what_comes_after_the_line(text, options, properties, count):
    base = project(f"-B build {options}", SANITIZED) | {"tests/scale_test.cc": text}
    report = review(project(f"-B build {options}", SANITIZED, properties), base, "lost-exit-status")
    assert len(report.findings) == count


BENCHMARKS = """\
#include <benchmark/benchmark.h>
BENCHMARK(BM_Copy)->Arg(8)->Arg(64)->Unit(benchmark::kMicrosecond);
BENCHMARK_TEMPLATE(BM_Scan, Half)
    ->Range(8, 512);
"""


@pytest.mark.parametrize(
    ("pattern", "more", "count"),
    [
        ("BM_Move", "", 1),
        ("^BM_Copy/128$", "", 1),
        ("BM_Move|BM_Sort/8", "", 1),
        ("BM_Copy/64", "", 0),
        ("BM_Move|BM_Scan", "", 0),
        ("real_time", "", 0),
        ("BM_Move", "void more() { benchmark::RegisterBenchmark(name(), run); }\n", 0),
    ],
)
def test_a_benchmark_filter_that_matches_nothing(pattern, more, count):
    base = job("build/copy_bench") | {"bench/copy_bench.cc": BENCHMARKS + more}
    report = review(job(f"build/copy_bench --benchmark_filter='{pattern}'"), base, "exit-code-only")
    assert len(report.findings) == count


CHECKS = f"bool verify(const float *got) {{ {EACH} if (got[i] != 1) return false; return true; }}"


@pytest.mark.parametrize(
    ("body", "count"),
    [("verify(got);\nreturn 0;", 1), ("return verify(got) ? 0 : 1;", 0), ("verify(got);\nreturn got[0] != 1;", 0)],
    ids=range(3),
)
def test_the_answer_of_the_only_check(body, count):
    assert len(review({PATH: program(body, CHECKS)}, None, "vacuous-check").findings) == count


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("Catch::Session session;\nint failed = session.run(argc, argv);\nreturn 0;", 1),
        ("doctest::Context context(argc, argv);\ncontext.run();\nreturn 0;", 1),
        ("int failed = Catch::Session().run(argc, argv);\nMPI_Finalize();\nreturn failed;", 0),
    ],
    ids=range(3),
)
def test_the_result_of_a_framework_s_session(body, count):
    text = f"int main(int argc, char **argv) {{\n{body}\n}}\n"
    assert len(review({PATH: text}, None, "lost-exit-status").findings) == count


MIXED = """\
#include <gtest/gtest.h>
TEST(Scale, OnPeers) { GTEST_SKIP(); }
TEST(Scale, Alone) { EXPECT_EQ(atoi(getenv("VALUE")), 1); }
"""
LINKS = "target_link_libraries(scale_test gtest_main gtest pthread)\n"


@pytest.mark.parametrize(
    ("setting", "is_lost"),
    [("SKIP_REGULAR_EXPRESSION SKIPPED", True), ("SKIP_RETURN_CODE 1", True), ("SKIP_RETURN_CODE 77", False)],
)
def test_a_skip_property_is_reported_where_ctest_really_hides_a_failure(setting, is_lost, tmp_path):
    need(Path("/usr/include/gtest").is_dir(), "GoogleTest")
    source = {"tests/scale_test.cc": MIXED}
    files = project("-B build", properties=f"{LINKS}set_tests_properties(scale PROPERTIES {setting})")
    assert ctest_passes(tmp_path, files | source, "-B build", "9") == is_lost
    assert len(review(files, project("-B build") | source, "lost-exit-status").findings) == is_lost


@pytest.mark.parametrize(("rest", "count"), [("| tee log", 1), ("|| true", 1), ("| grep -q PASS", 0), ("> log", 0)])
def test_a_shell_line_in_add_test(rest, count):
    files = project("-B build", properties=f'add_test(NAME logged COMMAND sh -c "./scale_test {rest}")')
    base = project("-B build") | {"tests/scale_test.cc": ENDS_DONE}
    assert len(review(files, base, "lost-exit-status").findings) == count


@pytest.mark.parametrize(
    ("work", "count"),
    [
        ("for (int i = 0; i < 9; ++i) scale<<<grid, 256>>>(x);", 1),
        ("hipLaunchKernelGGL(scale, dim3(1), dim3(1), 0, 0, x);\nHIP_CHECK(hipGetLastError());", 1),
        ("scale<<<grid, 256>>>(x);\nCUDA_CHECK(cudaDeviceSynchronize());", 0),
        ("scale<<<grid, 256>>>(x);\nfetch(x);", 0),
        ("prepare(x);", 0),
        ("serve<<<1, 1>>>(done);\nwhile (!*done) {}", 0),
    ],
    ids=range(6),
)
def test_a_host_clock_around_a_launch(work, count):
    text = f"void run() {{\nauto a = Clock::now();\n{work}\nauto b = Clock::now();\nshow(b - a);\n}}\n"
    assert len(review({"bench/scale.cu": text}, None, "unsynced-timing").findings) == count
    assert not review({"bench/scale.cu": text.replace("b - a", "b")}, None, "unsynced-timing").findings
    assert not review(
        {"bench/scale.cu": text.replace("b - a", "launched - a").replace("auto b", "auto launched")},
        None,
        "unsynced-timing",
    ).findings
