import pytest

from tests.repos import review

IGNORES = {".gitignore": "# output\n.trace/\n*.csv\n!keep.csv\n*local*\n", "tools/.gitignore": "*.json\n"}


def found(*paths):
    return review({path: path for path in paths}, IGNORES, "stray-files").findings


def test_one_ignore_rule_makes_one_finding():
    [finding] = found(".trace/a/1.txt", ".trace/b/2.txt")
    assert "`.trace/` at `.gitignore:2`" in finding.message


@pytest.mark.parametrize("path", ["slurm-1234.out", "tests/core.4242", "run.nsys-rep", "tools/out.json", "a/b.csv"])
def test_flagged(path):
    assert len(found(path)) == 1


@pytest.mark.parametrize("path", ["keep.csv", "out.json", "lib/core.py", "tests/test_local_rank.py", "local.cfg"])
def test_quiet(path):
    assert found(path) == []


@pytest.mark.parametrize(("path", "count"), [("trace_rank0.json", 1), ("tests/data/trace_rank0.json", 0)])
def test_a_trace_is_known_by_its_content(path, count):
    assert len(review({path: '{"traceEvents": []}'}, IGNORES, "stray-files").findings) == count


def test_an_ignored_file_that_a_test_loads():
    files, base = {"tests/clips/wave.mp4": "x"}, {".gitignore": "*.mp4\n"}
    assert review(files, base, "stray-files").findings
    assert not review(files | {"tests/test_a.py": "CLIP = 'wave.mp4'\n"}, base, "stray-files").findings
