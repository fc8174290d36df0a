from textwrap import dedent, indent

import pytest

from tests.repos import places, review

SKIPS = 'int main() {\n  if (!ok()) {\n    puts("SKIP: no peers");\n    return 0;\n  }\n  return run();\n}\n'
HONEST = SKIPS.replace("return 0", "return 77")
PLAIN = "int main() { return run(); }\n"
CAPTURED = 'done = subprocess.run(["build/ring"], capture_output=True, text=True)\n'


def check(files, base=None):
    return review(files, base, "exit-code-only")


def in_test(body):
    return f"import os, shutil, subprocess, pytest\n\ndef test_ring(tmp_path):\n{indent(dedent(body), '    ')}\n"


def workflow(command):
    return {".github/workflows/ci.yml": f"on: push\njobs:\n  gpu:\n    steps:\n      - run: {command}\n"}


@pytest.mark.parametrize(
    "body",
    [
        'subprocess.check_call(["build/ring"])',
        'subprocess.run("mpirun -np 2 ./ring", shell=True, check=True)',
        'assert os.system("timeout 60 build/ring") == 0',
        'p = subprocess.Popen(["build/ring"], stdout=subprocess.PIPE)\n'
        "out, _ = p.communicate()\nassert p.returncode == 0, out",
        'subprocess.run([*launcher(2), shutil.which("ring")], check=True)',
        'subprocess.check_call(["nvcc", "src/ring.cu", "-o", "out/a"])\nsubprocess.check_call(["out/a"])',
        'rc = subprocess.call(["build/ring"], stdout=open("log", "w"))\nassert rc == 0, open("log").read()',
        f"{CAPTURED}print(done.stdout)\ndone.check_returncode()",
        f'{CAPTURED}if done.returncode != 0:\n    assert "OOM" in done.stderr\n    pytest.fail(done.stdout)',
    ],
)
def test_a_test_that_looks_only_at_the_status(body):
    (finding,) = check({"tests/test_a.py": in_test(body)}, {"src/ring.cu": SKIPS}).findings
    assert "SKIP: no peers" in finding.message
    assert str(finding.related[0]) == "src/ring.cu:3"


@pytest.mark.parametrize(
    ("body", "program"),
    [
        (f'{CAPTURED}assert done.returncode == 0\nassert "PASS" in done.stdout', SKIPS),
        (f'{CAPTURED}if "SKIP" in done.stdout:\n    pytest.skip()\nassert done.returncode == 0', SKIPS),
        ('subprocess.check_call(["build/ring", tmp_path])\nassert (tmp_path / "out").read_text()', SKIPS),
        (f"{CAPTURED}assert done.returncode != 0", SKIPS),
        (f"{CAPTURED}assert done.returncode == 0", HONEST),
        (f"{CAPTURED}assert done.returncode == 0", PLAIN),
        (
            f"if gpu_count() < 2:\n    pytest.skip()\n{CAPTURED}done.check_returncode()",
            SKIPS.replace("no peers", "2 GPUs"),
        ),
    ],
    ids=range(7),
)
def test_quiet_where_more_is_checked_or_nothing_can_skip(body, program):
    assert places(check({"tests/test_a.py": in_test(body)}, {"src/ring.cu": program})) == []


def test_the_fix_checks_the_skip_line():
    test = in_test(f"{CAPTURED}assert done.returncode == 0")
    (finding,) = check({"tests/test_a.py": test}, {"src/ring.cu": SKIPS}).findings
    assert finding.suggestion.text.endswith('    assert "SKIP" not in done.stdout, done.stdout\n')


def test_a_skip_added_to_the_program_is_reported_there_and_only_once():
    base = {
        "tests/test_a.py": """
            import subprocess, unittest
            class Ring(unittest.TestCase):
                def test_ring(self):
                    done = subprocess.run(["bin/ring"])
                    self.assertEqual(done.returncode, 0, done.stdout)
        """,
        "Makefile": "bin/ring: src/main.cu\n\tnvcc $< -o $@\n",
    }
    assert places(check({"src/main.cu": SKIPS}, {**base, "src/main.cu": PLAIN})) == ["src/main.cu:3"]
    assert places(check({"src/main.cu": f"// ring\n{SKIPS}"}, {**base, "src/main.cu": SKIPS})) == []


HARNESS = """
    import subprocess
    def start(name):
        done = subprocess.run([f"/opt/tests/{name}"], capture_output=True, text=True)
        return done.returncode, done.stdout
    def assert_ran(status, output):
        assert status == 0
        assert "SKIP" not in output
"""
SIBLING = 'from harness import *\ndef test_old():\n    assert_ran(*start("ring_perf"))\n'


def test_a_sibling_is_evidence_and_its_helper_is_named():
    new = {"tests/test_b.py": 'from harness import start\ndef test_new():\n    assert start("ring_perf")[0] == 0\n'}
    (finding,) = check(new, {"tests/harness.py": HARNESS, "tests/test_a.py": SIBLING}).findings
    assert "assert_ran" in finding.message
    assert places(check(new, {"tests/harness.py": HARNESS})) == []


def test_a_helper_that_stops_checking_the_output():
    base = {"tests/harness.py": HARNESS, "tests/test_a.py": SIBLING, "ring_perf.cpp": SKIPS}
    assert (
        len(check({"tests/harness.py": HARNESS.replace('assert "SKIP" not in output', "print(output)")}, base).findings)
        == 1
    )


def test_a_python_worker_that_skips():
    worker = 'import sys\nif few():\n    print("SKIP: one GPU")\n    sys.exit(0)\nrun()\n'
    test = in_test('subprocess.run(["torchrun", "--nproc-per-node=2", "tests/worker.py"], check=True)')
    assert places(check({"tests/test_a.py": test}, {"tests/worker.py": worker})) == ["tests/test_a.py:4"]


@pytest.mark.parametrize(
    ("properties", "count"),
    [
        ("TIMEOUT 5", 1),
        ("SKIP_RETURN_CODE 77", 1),
        ('SKIP_REGULAR_EXPRESSION "waived"', 1),
        ('SKIP_REGULAR_EXPRESSION "^SKIP"', 0),
        ('FAIL_REGULAR_EXPRESSION "ERROR;SKIP"', 0),
        ("PASS_REGULAR_EXPRESSION PASS", 0),
    ],
)
def test_under_ctest(properties, count):
    lists = (
        f"add_executable(ring a.cu)\nadd_test(NAME r COMMAND ring)\nset_tests_properties(r PROPERTIES {properties})\n"
    )
    assert places(check({"CMakeLists.txt": lists}, {"a.cu": SKIPS})) == ["CMakeLists.txt:2"] * count


def test_one_ctest_macro_makes_one_finding_with_one_fix():
    lists = "foreach(n a b c)\n  add_executable(${n} ${n}.cu)\n  add_test(NAME ${n} COMMAND ${n})\nendforeach()\n"
    (finding,) = check({"CMakeLists.txt": lists}, {f"{name}.cu": SKIPS for name in "abc"}).findings
    assert '  set_tests_properties(${n} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIP")\n' in finding.suggestion.text


def test_a_program_that_ignores_the_projects_skip_code():
    (finding,) = check({"test/a.c": f'#include "t.h"\n{SKIPS}'}, {"test/t.h": "#define EXIT_SKIP 77\n"}).findings
    assert finding.suggestion.text == "    return EXIT_SKIP;\n"


GOOGLE = {"unit_tests.cc": "TEST(Ring, Sums) { EXPECT_EQ(1, 1); }\nTEST(Peer, Copies) { if (few()) GTEST_SKIP(); }\n"}
WRONG = {"tests/test_op.py": 'if not close():\n    print("FAILED")\n'}
LISTS = {"CMakeLists.txt": "add_test(NAME ring COMMAND true)\n"}


@pytest.mark.parametrize(
    ("command", "base", "count"),
    [
        ("mpirun -np 2 build/ring", {"ring.cu": SKIPS}, 1),
        ("build/ring | grep PASS", {"ring.cu": SKIPS}, 0),
        ("build/ring || true", {"ring.cu": SKIPS}, 0),
        ("python tests/test_op.py", WRONG, 1),
        ("pytest tests", WRONG, 0),
        ("bash ci/gpu_test.sh", {"ci/gpu_test.sh": 'probe || { echo "SKIP"; exit 0; }\npytest\n'}, 0),
        ("./unit_tests --gtest_filter=Tree.*", GOOGLE, 1),
        ("./unit_tests --gtest_filter=Peer.*", GOOGLE, 1),
        ("./unit_tests --gtest_filter=Tree.* --gtest_fail_if_no_test_selected", GOOGLE, 0),
        ("./unit_tests", GOOGLE, 0),
        ("ctest -R tree", LISTS, 1),
        ("ctest -R tree --no-tests=error", LISTS, 0),
        ("ctest -R ring", LISTS, 0),
        ("compute-sanitizer ./app", {}, 1),
        ("compute-sanitizer --error-exitcode 1 ./app", {}, 0),
        ("mpirun -np 6 hypercube_perf", {}, 1),
        ("mpirun -np 8 hypercube_perf", {}, 0),
        ("mpirun -np 6 all_reduce_perf -c 0", {}, 0),
    ],
)
def test_a_ci_step(command, base, count):
    assert places(check(workflow(command), base)) == [".github/workflows/ci.yml:5"] * count


def test_a_runner_counts_a_unittest_module_that_skips_everything():
    suite = """
        import unittest
        @unittest.skipUnless(HAS_UCX, "no UCX")
        class Transport(unittest.TestCase):
            def test_sends(self): ...
        unittest.main()
    """
    base = {**workflow("bash ci/run.sh"), "tests/test_ucx.py": suite}
    runner = 'set -eo pipefail\nfor t in tests/test_ucx.py; do\n  python "$t"{}\ndone\n'
    assert places(check({"ci/run.sh": runner.format("")}, base)) == ["ci/run.sh:3"]
    assert places(check({"ci/run.sh": runner.format(" 2>&1 | tee log\n  ! grep skipped= log")}, base)) == []
    assert places(check({"ci/run.sh": "python tests/test_ucx.py\n"}, base)) == []


def test_a_new_program_that_a_runner_finds_by_a_glob():
    base = {**workflow("bash ci/run.sh"), "ci/run.sh": 'set -e\nfor t in build/test_*; do\n  "$t"\ndone\n'}
    assert places(check({"tests/test_ring.cu": SKIPS}, base)) == ["tests/test_ring.cu:3"]


def test_a_python_runner():
    runner = 'import subprocess, sys\nsys.exit(any([subprocess.call([f"build/{n}"]) for n in ["ring"]]))\n'
    assert places(check({"ci/run_tests.py": runner}, {"ring.cu": SKIPS})) == ["ci/run_tests.py:2"]


def test_ctest_through_an_unknown_launcher():
    lists = "add_executable(r a.cu)\nadd_test(NAME a COMMAND ${MPIEXEC} ${FLAG} 2 $<TARGET_FILE:r>)\n"
    assert places(check({"CMakeLists.txt": lists}, {"a.cu": SKIPS})) == ["CMakeLists.txt:2"]


def test_files_saved_on_windows_give_the_same_finding():
    files = {"CMakeLists.txt": "add_executable(ring a.cu)\nadd_test(r ring)\n", "a.cu": SKIPS}
    saved = {path: text.replace("\n", "\r\n").encode("utf-8-sig") for path, text in files.items()}
    assert places(check(saved)) == places(check(files)) == ["CMakeLists.txt:2"]


OPTIONAL = f"def run(expect=None):\n    {CAPTURED}    assert done.returncode == 0\n"
OPTIONAL += "    if expect:\n        assert expect in done.stdout\n"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (
            '@pytest.fixture(params=["ring", "tree"])\ndef exe(request):\n    return f"build/{request.param}"\n'
            "def test_it(exe):\n    subprocess.check_call([exe])\n",
            1,
        ),
        (f"{OPTIONAL}def test_it():\n    run()\n", 1),
        (f'{OPTIONAL}def test_it():\n    run("PASS")\n', 0),
        (
            f"def test_it(tmp_path):\n    {CAPTURED}    (tmp_path / 'log').write_text(done.stdout)\n"
            "    assert done.returncode == 0\n",
            1,
        ),
        (
            f"class TestRing:\n    def setup_class(self):\n        self.{CAPTURED}"
            "    def test_it(self):\n        assert self.done.returncode == 0\n",
            1,
        ),
        ('def test_it():\n    subprocess.check_call(["build/ring", "--help"])\n', 0),
        ('def test_it():\n    subprocess.check_call(["/opt/alltoall_perf", "-D", "3"])\n', 1),
        ('def test_it():\n    subprocess.check_call(["/opt/alltoall_perf", "-D", "0"])\n', 0),
    ],
)
def test_launches_through_fixtures_helpers_and_options(text, count):
    assert len(check({"tests/test_a.py": f"import subprocess, pytest\n{text}"}, {"ring.cu": SKIPS}).findings) == count


@pytest.mark.parametrize(
    ("path", "source", "count"),
    [
        ("ring.cu", SKIPS.replace("!ok()", "gpus() < args.ranks"), 1),
        ("ring.cu", SKIPS.replace("!ok()", "args.dry_run"), 0),
        (
            "ring.cu",
            'int main() { int n = 0, rc = 0; if (few()) { puts("SKIP"); goto end; } rc = 1; end: return rc; }',
            1,
        ),
        ("ring.cu", 'int main() { int bad = run(); printf("%d errors", bad); return 0; }', 1),
        ("ring.cu", 'int main() { int bad = run(); printf("%d errors", bad); return bad; }', 0),
        ("ring.py", 'if few():\n    print("SKIP")\n    raise SystemExit\nrun()\n', 1),
        ("ring.py", 'ok = run()\nprint("PASS" if ok else "FAIL")\n', 1),
        ("ring.py", 'ok = run()\nprint("PASS" if ok else "FAIL")\nassert ok\n', 0),
    ],
)
def test_ways_for_a_program_to_pass_falsely(path, source, count):
    command = ["python", path] if path.endswith(".py") else ["build/ring"]
    report = check({"tests/test_a.py": in_test(f"subprocess.check_call({command})")}, {path: source})
    assert len(report.findings) == count


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("build/ring > ring.log\n      - run: grep -q PASS ring.log", 0),
        ("build/ring > ring.log\n      - run: tail ring.log >> $GITHUB_STEP_SUMMARY", 1),
        ("build/ring > >(tee ring.log)\n      - run: grep -q PASS ring.log", 0),
        ("|\n          srun --output=ring.log build/ring\n          grep -q PASS ring.log", 0),
        ("build/ring > logs/ring.txt; grep -rq PASS logs", 0),
        ("build/ring > ring.log || { grep error ring.log; exit 1; }", 1),
    ],
)
def test_a_log_counts_where_it_is_examined_after_a_pass(command, count):
    assert len(check(workflow(command), {"ring.cu": SKIPS}).findings) == count


@pytest.mark.parametrize(
    ("lists", "source", "count"),
    [
        ("gtest_discover_tests(ring)", 'TEST(A, B) { if (few()) { puts("SKIP"); return; } EXPECT_TRUE(run()); }', 1),
        ("gtest_discover_tests(ring)", "TEST(A, B) { if (few()) GTEST_SKIP(); EXPECT_TRUE(run()); }", 0),
        ('add_test(NAME r COMMAND sh -c "$<TARGET_FILE:ring> 2")', SKIPS, 1),
        ("add_test(r ring)\nset_tests_properties(r PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)", SKIPS, 1),
        (
            "add_test(r ring)\nset_tests_properties(r PROPERTIES FAIL_REGULAR_EXPRESSION FAIL)",
            SKIPS.replace("no", "%d"),
            1,
        ),
    ],
)
def test_other_ways_to_register_with_ctest(lists, source, count):
    assert len(check({"CMakeLists.txt": f"add_executable(ring a.cu)\n{lists}\n"}, {"a.cu": source}).findings) == count


def test_a_cmake_project_that_is_too_large_is_unread_where_the_change_concerns_it():
    lists = "foreach(a RANGE 999)\nforeach(b RANGE 999)\nset(c 1)\nendforeach()\nendforeach()\nadd_test(r ring)\n"
    assert not check({"CMakeLists.txt": lists}).complete
    assert check({"tests/test_a.py": in_test("assert tmp_path")}, {"CMakeLists.txt": lists}).complete


@pytest.mark.parametrize("files", [{"tests/a.cu": "(" * 5000}, {"tests/CMakeLists.txt": "add_test(a b)\nset(\n"}])
def test_a_changed_file_that_cannot_be_read_is_listed(files):
    assert not check(files).complete


@pytest.mark.parametrize(("setting", "count"), [("REQUIRE_GPU", 0), ("OTHER", 1)])
def test_the_launch_turns_the_skip_into_a_failure(setting, count):
    source = SKIPS.replace("    puts", '    if (getenv("REQUIRE_GPU")) return 1;\n    puts')
    assert len(check(workflow(f"{setting}=1 build/ring"), {"ring.cu": source}).findings) == count


@pytest.mark.parametrize(("flag", "count"), [("-V", 0), ("-j2", 1)])
def test_ctest_shows_a_passing_programs_output_only_when_verbose(flag, count):
    base = {"a.cu": SKIPS, **workflow(f"ctest {flag} > log; ! grep SKIP log")}
    assert len(check({"CMakeLists.txt": "add_executable(ring a.cu)\nadd_test(r ring)\n"}, base).findings) == count


def test_a_glob_finds_the_programs_of_its_own_folder_that_the_loop_does_not_leave_out():
    loop = 'for t in build/tests/net/test_*; do\n  case "$(basename "$t")" in\n    test_a|test_b) continue ;;\n  esac\n'
    base = {**workflow("bash ci/run.sh"), "ci/run.sh": f'set -e\n{loop}  "$t"\ndone\n', "tests/net/test_c.cu": PLAIN}
    assert places(check({"tests/io/test_ring.cu": SKIPS, "tests/net/test_b.cu": SKIPS}, base)) == []
    assert places(check({"tests/net/test_ring.cu": SKIPS}, base)) == ["tests/net/test_ring.cu:3"]


def test_a_program_that_describes_the_machine_has_no_verdict():
    assert places(check(workflow("build/device_query"), {"device_query.cu": SKIPS})) == []


def test_an_aside_is_no_verdict():
    source = SKIPS.replace("SKIP: no peers", "links: 4 (older cards answer FAILED to this question)")
    assert places(check(workflow("build/ring"), {"ring.cu": source})) == []


def test_an_edit_of_a_program_that_an_untouched_job_launches():
    base = workflow("build/ring") | {"ring.cu": PLAIN}
    assert places(check({"ring.cu": SKIPS}, base)) == ["ring.cu:3"]


@pytest.mark.parametrize(("flags", "count"), [("", 0), ("--sweep", 1)])
def test_a_verdict_behind_an_option_counts_where_the_option_is_passed(flags, count):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--sweep", action="store_true")
        args = parser.parse_args()
        if args.sweep:
            if not compare():
                print("FAILED: results differ")
        """
    lane = f"on: push\njobs:\n  gpu:\n    runs-on: gpu\n    steps:\n      - run: python tests/test_gemm.py {flags}\n"
    files = {"tests/test_gemm.py": script, ".github/workflows/gpu.yml": lane}
    assert len(review(files, None, "exit-code-only").findings) == count


DRIVER = 'int main() {\n  if (cards() < 2) { puts("SKIP: one card"); return 0; }\n  return run();\n}\n'


def lane_of(*lines):
    script = "".join(f"          {line}\n" for line in lines)
    return {
        ".github/workflows/gpu.yml": f"on: push\njobs:\n  gpu:\n    runs-on: gpu\n    steps:\n      - run: |\n{script}"
    }


def test_a_step_that_demands_a_result_would_notice_a_skip():
    base = {"tests/test_ring.cu": DRIVER}
    assert review(lane_of("build/test_ring"), base, "exit-code-only").findings
    assert not review(lane_of("build/test_ring", "grep -q SEND trace.json"), base, "exit-code-only").findings


def test_programs_that_share_a_driver_make_one_finding():
    build = "".join(f"add_executable(test_{name} driver.cu {name}.cu)\n" for name in ("ring", "tree"))
    base = {"tests/driver.cu": DRIVER, "tests/CMakeLists.txt": build, "tests/ring.cu": "", "tests/tree.cu": ""}
    (found,) = review(lane_of("build/test_ring", "build/test_tree"), base, "exit-code-only").findings
    assert "The same goes for `test_tree`" in found.message


def test_a_renamed_program_is_no_news():
    script = 'if not compare():\n    print("FAILED: results differ")\n'
    base = {"tests/test_ring.py": script} | lane_of("python tests/test_ring.py")
    renamed = {"tests/test_ring.py": None, "tests/test_loop.py": script} | lane_of("python tests/test_loop.py")
    assert review(base, None, "exit-code-only").findings
    assert not review(renamed, base, "exit-code-only").findings


@pytest.mark.parametrize(("needed", "count"), [("shards", 0), ("4", 1)])
def test_a_skip_that_only_the_launchs_own_arguments_can_cause(needed, count):
    worker = f"import sys\nif world_size < {needed}:\n    print('SKIP: too few ranks')\n    sys.exit(0)\nwork()\n"
    test = "import subprocess\ndef test_a():\n    subprocess.run(['python', 'tests/worker.py'], check=True)\n"
    assert len(review({"tests/test_a.py": test}, {"tests/worker.py": worker}, "exit-code-only").findings) == count


@pytest.mark.parametrize(("operator", "count"), [("in", 0), ("not in", 1)])
def test_a_sibling_that_provokes_the_skip_is_no_evidence(operator, count):
    start = (
        "import subprocess\ndef test_it():\n    done = subprocess.run(['/opt/ring'], capture_output=True, text=True)\n"
    )
    base = {"tests/test_a.py": f"{start}    assert 'SKIPPING' {operator} done.stdout\n"}
    files = {"tests/test_b.py": f"{start}    assert done.returncode == 0\n"}
    assert len(review(files, base, "exit-code-only").findings) == count


JUDGES = """
    def by_status(done):
        return done.returncode == 0
"""
PYTHON_DRIVER = """
    import subprocess, sys
    from judges import *
    def by_output(done):
        return "PASS" in done.stdout
    suites = {"tree": by_output, "ring": by_status}
    run = lambda name: subprocess.run([f"build/{name}"], capture_output=True, text=True)
    sys.exit(not all([judge(run(name)) for name, judge in suites.items()]))
"""


def test_a_drivers_judge_is_blamed_and_keeps_its_fingerprint_when_it_moves():
    base = workflow("python ci/run_tests.py") | {"ring.cu": SKIPS, "tree.cu": SKIPS}
    (apart,) = check({"ci/run_tests.py": PYTHON_DRIVER, "ci/judges.py": JUDGES}, base).findings
    (inside,) = check({"ci/run_tests.py": PYTHON_DRIVER.replace("    from judges import *\n", JUDGES)}, base).findings
    assert (str(apart.place), inside.place.path) == ("ci/judges.py:2", "ci/run_tests.py")
    assert apart.fingerprint == inside.fingerprint


@pytest.mark.parametrize(("sibling", "count"), [('"SKIP" not in out', 1), ("out", 0)])
def test_a_sibling_vouches_for_a_skip_whose_status_is_unknown(sibling, count):
    test = f'import subprocess\ndef test_old():\n    out = subprocess.getoutput("build/ring")\n    assert {sibling}\n'
    base = {"ring.cu": SKIPS.replace("return 0", "return lib::finish()"), "tests/test_old.py": test}
    assert len(check({"tests/test_a.py": in_test('subprocess.check_call(["build/ring"])')}, base).findings) == count


def test_a_script_that_counts_the_skips_knows_of_them():
    script = "build/ring > log\nif grep -q SKIP log; then echo skipped; fi"
    assert places(check(lane_of(*script.split("\n")), {"ring.cu": SKIPS})) == []


def test_a_script_that_is_only_parsed_skips_nothing():
    script = {"tests/ring.sh": 'if ! nvidia-smi; then\n  echo "SKIP: no GPU"\n  exit 0\nfi\n./ring\n'}
    tests = in_test('subprocess.run(["bash", "tests/ring.sh"], check=True)')
    tests += 'def test_syntax():\n    subprocess.run(["bash", "-n", "tests/ring.sh"], check=True)\n'
    [finding] = check({"tests/test_ring.py": tests}, script).findings
    assert [place.line for place in (finding.place, *finding.related) if place.path.endswith(".py")] == [4]
