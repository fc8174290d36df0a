"""Hostile scripts end soon, with an unknown value or with the file listed as unread."""

import pytest

from rules.model.world.budget import worst_case
from tests.repos import project_of
from tests.shell_trees import arguments, launch, named, tree_of


@pytest.mark.parametrize(
    "loop", ["for i in {1..1000000000}", "for i in $(seq 1000000000)", "for ((i = 0; i < 1000000000; i++))"]
)
def test_a_long_loop_is_multiplied(loop):
    assert worst_case(tree_of(f"{loop}; do timeout 2 job; done")).seconds == 2e9


@pytest.mark.parametrize("loop", ["while true", "until probe", "n=0; while ((n++ < 1000000000))", "for x in $LIST"])
def test_a_loop_without_a_known_end_has_no_budget(loop):
    budget = worst_case(tree_of(f"{loop}; do timeout 2 job; done"))
    assert budget.unknown
    assert budget.seconds == 0


@pytest.mark.parametrize(
    "script",
    [
        "x=aaaaaaaa; " + "x=$x$x; " * 60 + "job $x",
        "job " + "{a,b}" * 40,
        "job $((" + "(" * 5000 + "1" + ")" * 5000 + "))",
        "job $(echo 1 | jq '" + "[.,.]|" * 20 + ".')",
    ],
    ids=["doubling", "braces", "brackets", "jq doubling"],
)
def test_a_value_that_would_explode_is_unknown(script):
    assert arguments(script) == ["…"]


@pytest.mark.parametrize("pattern", ["(a+)+$", "a*" * 30 + "c"])
def test_a_pattern_that_would_backtrack_is_matched(pattern):
    assert arguments(f"job $(echo {'a' * 200}b | grep -cE '{pattern}')") == ["0"]


def test_a_huge_power_wraps_around():
    assert arguments("job $((9**9**9))") == [str((pow(9, 9**9, 2**64) + 2**63) % 2**64 - 2**63)]


def test_scripts_that_source_and_call_each_other_are_cut_off():
    files = {"a.sh": ". b.sh\nbash b.sh\njob\n", "b.sh": "source a.sh\n"}
    tree = tree_of("bash a.sh", files)
    assert named(tree, "job")
    assert any(node.opaque for node, _ in tree.walk())


@pytest.mark.parametrize(
    "script",
    [
        "( " * 5000 + "job" + " )" * 5000,
        "job " + "$(" * 5000 + ")" * 5000,
        "if then fi done )\n",
        "f() { f; f; f; f; }; f",
    ],
    ids=["subshells", "substitutions", "nonsense", "recursion"],
)
def test_what_cannot_be_followed_is_unread(script):
    with project_of({"ci/run.sh": script}) as project:
        launch(project, "bash ci/run.sh")
        assert list(project.unread) == ["ci/run.sh"]
