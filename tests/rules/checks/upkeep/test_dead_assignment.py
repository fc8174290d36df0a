import pytest

from tests.repos import places, review


def on_script(text, base=None):
    return review({"ci/run.sh": f"#!/bin/bash\n{text}\n"}, base, "dead-assignment")


@pytest.mark.parametrize(
    "script",
    [
        "cap=600\ncap=900\ntimeout $cap job",
        "cap=600\nif probe; then cap=10; else cap=20; fi\ntimeout $cap job",
        'cap=600\ncap=900\njob $cap\neval "$1"',
        "CUDA_VISIBLE_DEVICES=0,1\npytest",
        "run() { local cap=600; timeout 5 job; }\nrun",
        "for t in a b; do cap=600; job $t; done",
    ],
)
def test_dead_on_every_path(script):
    assert places(on_script(script)) == ["ci/run.sh:2"]


@pytest.mark.parametrize(
    "script",
    [
        "cap=600\nif probe; then cap=10; fi\ntimeout $cap job",
        "cap=600\nprobe && cap=10\ntimeout $((cap * 2)) job",
        "CAP=600\nexport CAP\njob",
        "export CAP\nCAP=600\njob",
        "set -a\nCAP=600\njob",
        "CAP=600 job",
        "run() { timeout $cap job; }\ncap=600\nrun\ncap=900\nrun",
        "setup() { cap=600; }\nsetup\ntimeout $cap job",
        "for t in a b; do job $last; last=$t; done",
        "trap 'rm -r $tmp' EXIT\ntmp=/tmp/x\njob",
        "cap_a=600\nname=cap_$1\njob ${!name}",
        "cap=600\nsource $OTHER",
        'cap=""\ncap=600\njob $cap',
        "PYTHONPATH=src\njob",
        "cap=600\n(cap=900; job $cap)\njob $cap",
        "cap=600\ncat <<EOF\n$cap\nEOF",
    ],
)
def test_possibly_read(script):
    assert places(on_script(script)) == []


@pytest.mark.parametrize(
    ("script", "other"),
    [
        ("cap=600\nsource ci/other.sh\njob", "echo $cap\n"),
        ("cap=600\njob", "source ci/run.sh\necho $cap\n"),
        ("CAP=600\njob", "export CAP=5\nbash ci/run.sh\n"),
    ],
)
def test_read_through_another_script(script, other):
    assert places(on_script(script, {"ci/other.sh": other})) == []


def test_it_is_reported_at_the_dead_line_outside_the_diff():
    start = "cap=600\n" + "echo\n" * 8
    report = on_script(f"{start}cap=900\njob $cap", {"ci/run.sh": f"#!/bin/bash\n{start}job $cap\n"})
    assert [(finding.place.line, finding.inline) for finding in report.findings] == [(2, False)]


@pytest.mark.parametrize(("last", "count"), [("*", 1), ("b", 0)])
def test_a_case_replaces_the_value_only_if_some_arm_always_runs(last, count):
    assert len(on_script(f"cap=600\ncase $1 in a) cap=5;; {last}) cap=9;; esac\njob $cap").findings) == count


@pytest.mark.parametrize("line", ["CAP=${CAP:-600}", "CAP=$1"])
def test_an_input_is_reported_only_when_it_loses_its_last_reader(line):
    assert places(on_script(f"{line}\njob 5", {"ci/run.sh": f"#!/bin/bash\n{line}\njob $CAP\n"})) == ["ci/run.sh:2"]
    assert places(on_script(f"{line}\njob 5")) == []


def test_a_called_script_may_read_it():
    assert places(on_script("cap=600\nbash ci/other.sh", {"ci/other.sh": "job $cap\n"})) == []


@pytest.mark.parametrize(
    ("env", "script", "count"),
    [
        ("{}", "JOBS=4; job", 1),
        ("{}", "n=4; n=5; job $n", 1),
        ("{JOBS: 2}", "JOBS=4; job", 0),
        ("{}", "n=4; job $n", 0),
    ],
)
def test_in_a_step(env, script, count):
    text = f"on: push\nenv: {env}\njobs:\n  gpu:\n    steps:\n      - run: |\n          {script}\n"
    assert len(review({".github/workflows/ci.yml": text}, rule="dead-assignment").findings) == count


def test_a_variable_that_other_scripts_leave_unread_too():
    script = "#!/bin/bash\nNODES=4\n./train\n"
    assert review({"tests/c.sh": script}, {"tests/a.sh": script}, "dead-assignment").findings
    assert not review({"tests/c.sh": script}, {"tests/a.sh": script, "tests/b.sh": script}, "dead-assignment").findings


def test_two_unread_variables_are_one_finding():
    assert len(review({"tests/a.sh": "#!/bin/bash\nRATE=4\nSIZE=8\n./train\n"}, None, "dead-assignment").findings) == 1


def test_a_variable_that_a_commented_out_command_uses():
    assert not review(
        {"tests/a.sh": "#!/bin/bash\nRATE=4\n./train\n# ./serve $RATE\n"}, None, "dead-assignment"
    ).findings


def test_an_address_that_is_kept_at_hand():
    assert not on_script("NIGHTLY=https://example.org/nightly\npytest").findings


@pytest.mark.parametrize(
    ("between", "test", "count"),
    [
        ("", '[[ "$kind" == long && -n "$kind" ]]', 0),
        ("", '[[ "$kind" == long ]]', 1),
        ("", '[ "$kind" != short ]', 1),
        ("", '[[ "$kind" == short ]]', 0),
        ("kind=$2", '[[ "$kind" == long ]]', 0),
        ("pick() { kind=$1; }; pick a", '[[ "$kind" == long ]]', 0),
    ],
)
def test_two_tests_of_one_variable_agree(between, test, count):
    script = f"kind=$1\ncase $kind in long) cap=600;; esac\n{between}\nif {test}; then cap=900; fi\njob $cap"
    assert len(on_script(script).findings) == count
