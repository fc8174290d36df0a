import pytest

from tests.repos import places, review

CASE = "TEST(Ring, Sum) { EXPECT_EQ(sum(%d), 1); }\n"
CMAKE = "add_executable(all\n  test_a.cu\n  test_b.cu\n)\n"
BUILT = {"tests/CMakeLists.txt": CMAKE, "tests/test_a.cu": CASE % 1, "tests/test_b.cu": CASE % 2}
NEW = {"tests/test_ring.cu": CASE % 3}
RUNNER = "set -e\nbash tests/e2e/sft.sh\nbash tests/e2e/dpo.sh\n"
SCRIPTED = {"ci/run.sh": RUNNER, "tests/e2e/sft.sh": "python sft.py\n", "tests/e2e/dpo.sh": "python dpo.py\n"}


def check(files, base):
    return review(files, base, "never-run")


@pytest.mark.parametrize(
    ("base", "added", "says"),
    [
        (BUILT, NEW, "Nothing builds `test_ring.cu`. The tests beside it are listed in `tests/CMakeLists.txt:3`"),
        (BUILT, NEW | {"README.md": "See test_ring.cu.\n"}, "Nothing builds"),
        (SCRIPTED, {"tests/e2e/ppo.sh": "torchrun ppo.py\n"}, "Nothing runs `ppo.sh`"),
    ],
)
def test_a_new_test_beside_listed_ones(base, added, says):
    (finding,) = check(added, base).findings
    assert says in finding.message
    assert finding.place.path in added


@pytest.mark.parametrize(
    ("base", "added"),
    [
        (BUILT, NEW | {"tests/CMakeLists.txt": CMAKE + "add_executable(ring test_ring.cu)\n"}),
        (BUILT, NEW | {"tests/CMakeLists.txt": CMAKE + "gpu_test(test_ring)\n"}),
        (BUILT | {"tests/CMakeLists.txt": CMAKE + "file(GLOB more test_r*.cu)\n"}, NEW),
        (BUILT | {"tests/CMakeLists.txt": "add_executable(all test_a.cu)\n"}, NEW),
        (BUILT, {"tests/test_ring.cu": "int ring(int n) { return n; }\n"}),
        (SCRIPTED, {"tests/e2e/setup_data.sh": "curl -O data\n"}),
        (SCRIPTED | {"ci/nightly.sh": "for t in tests/e2e/*; do bash $t; done\n"}, {"tests/e2e/ppo.sh": "./ppo\n"}),
    ],
)
def test_a_new_file_that_is_named_or_is_no_test(base, added):
    assert not check(added, base).findings


@pytest.mark.parametrize("line", ["", "# bash tests/e2e/dpo.sh\n"])
def test_a_test_that_is_taken_off_its_list(line):
    edit = {"ci/run.sh": RUNNER.replace("bash tests/e2e/dpo.sh\n", line)}
    assert places(check(edit, SCRIPTED)) == [f"ci/run.sh:{3 if line else 2}"]
    assert not check(edit | {"tests/e2e/dpo.sh": None}, SCRIPTED).findings
    assert not check(edit | {"ci/nightly.sh": "bash tests/e2e/dpo.sh\n"}, SCRIPTED).findings


def test_a_name_in_a_message_is_no_entry_of_a_list():
    base = {"tests/test_ring.sh": "./ring\n", "ci/run.sh": 'echo "see test_ring.sh"\n'}
    assert not review({"ci/run.sh": "echo done\n"}, base, "never-run").findings
