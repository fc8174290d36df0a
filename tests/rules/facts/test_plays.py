from textwrap import dedent, indent

import pytest

from rules.core.place import Place
from rules.core.prose import printable
from rules.core.traces import trace_text
from rules.core.watch import watching
from rules.facts.lanes import ci_lanes
from rules.facts.plays import Colour, play_command, play_lane
from rules.model.ci.github.progress import SkippedStep
from rules.model.ci.scripts import script_lane
from rules.model.runners.ctest_verdicts import CTestResult
from rules.model.world.faults import ProgramFault
from rules.model.world.tree import Node
from tests.lanes import WORKFLOW
from tests.repos import project_of

HERE = Place.at("here", 1)
GREEN, RED, UNKNOWN = Colour


def failing(name, **how):
    return ProgramFault(what=f"{name} fails", hits=lambda node: node.name == name, **how)


def steps(text):
    return {WORKFLOW: "on: push\njobs:\n  gpu:\n    steps:\n" + indent(dedent(text).strip(), "      ") + "\n"}


def lane_played(files, fault=None):
    with project_of(files) as project:
        return play_lane(project, ci_lanes(project)[0], healthy=True, fault=fault)


def command_played(line, files, fault=None):
    with project_of(files) as project:
        return play_command(project, ["bash", "-c", line], HERE, healthy=True, fault=fault)


def printed(played):
    return [printable(line.data) for line in played.stdout]


def ran(played, name="job"):
    return [
        printable(" ".join(word.data for word in node.argv[1:])) for node in played.all_seen(Node) if node.name == name
    ]


@pytest.mark.parametrize(
    ("wrapper", "code"),
    [
        ("", 3),
        ("timeout 5 env A=1", 3),
        ("mpirun -np 1", 3),
        ("srun -n1", 3),
        ("docker run --rm -v $PWD:/src -w /src image", 3),
        ("echo a | xargs", 123),
    ],
)
def test_status_output_and_files_come_back_from_a_script(wrapper, code):
    files = {"a.sh": "echo said; echo hidden >&2; echo kept > out.txt; exit 3\n"}
    played = command_played(f"x=$({wrapper} bash a.sh); echo $? $x $(cat out.txt)", files)
    assert printed(played) == [f"{code} said kept"]


@pytest.mark.parametrize(
    ("line", "files", "code"),
    [
        ("make check", {"Makefile": "check:\n\tjob\n"}, 2),
        ("make check", {"Makefile": "check:\n\t-job\n"}, 0),
        ("tox", {"tox.ini": "[testenv]\ncommands = job\n"}, 1),
        ("sbatch --wait a.sbatch", {"a.sbatch": "#!/bin/bash\njob\n"}, 1),
        ("sbatch a.sbatch", {"a.sbatch": "#!/bin/bash\njob\n"}, 0),
        ("torchrun --no-python job", {}, 1),
    ],
)
def test_a_runner_ends_as_its_manual_says(line, files, code):
    assert command_played(line, files, failing("job")).status.code == code


def test_a_missing_program_is_not_found():
    played = command_played("command -v job || echo none; job; echo $?", {}, failing("job", missing=True))
    assert printed(played) == ["none", "127"]


def test_the_trace_leads_from_the_fault_to_the_green_exit():
    script = "set -e\nn=$(probe | wc -l)\nif [ $n -lt 2 ]; then\n  exit 0\nfi\njob\n"
    with project_of({"ci/a.sh": script}) as project:
        played = play_lane(project, script_lane(project, "ci/a.sh"), healthy=True, fault=failing("probe"))
    assert (played.colour, ran(played)) == (GREEN, [])
    assert trace_text(played.trace).split("\n") == [
        "probe fails                  ci/a.sh:2",
        "the pipe drops its status    ci/a.sh:2",
        "n becomes 0                  ci/a.sh:2",
        "[ 0 -lt 2 ] holds            ci/a.sh:3",
        "exit 0                       ci/a.sh:4",
    ]


@pytest.mark.parametrize(
    ("text", "colour"),
    [
        ("- run: job", RED),
        ("- run: job | tee log", GREEN),
        ("- run: job | tee log\n  shell: bash", RED),
        ("- run: job\n  continue-on-error: true", GREEN),
        ("- run: job\n  continue-on-error: ${{ vars.LAX }}", UNKNOWN),
        ("- run: job\n  if: vars.GPU", RED),
        ('- run: if [ "$GPU" = 1 ]; then job; fi', RED),
        ("- run: test -f built; job || true", GREEN),
        ('- run: job || [ "$LAX" = 1 ]', UNKNOWN),
        ("- {id: a, run: job, continue-on-error: true}\n- {run: exit 1, if: steps.a.outcome != 'success'}", RED),
        ("- {id: a, run: job, continue-on-error: true}\n- {run: exit 1, if: failure()}", GREEN),
        ("- run: job || echo BAD=1 >> $GITHUB_ENV\n- run: exit ${BAD:-0}", RED),
        ("- id: a\n  run: job || echo rc=4 >> $GITHUB_OUTPUT\n- run: exit ${{ steps.a.outputs.rc }}", RED),
        ("- run: job > log || true\n- run: grep -q passed log", RED),
    ],
)
def test_what_a_failure_does_to_a_job(text, colour):
    played = lane_played(steps(text), failing("job"))
    assert (played.colour, bool(played.gaps)) == (colour, colour is UNKNOWN)


def test_an_output_that_a_fault_leaves_unset_skips_a_step():
    text = "- id: a\n  run: if probe; then echo gpu=yes >> $GITHUB_OUTPUT; fi"
    text += "\n- {run: job, if: steps.a.outputs.gpu == 'yes'}"
    assert ran(lane_played(steps(text))) == [""]
    played = lane_played(steps(text), fault := failing("probe"))
    assert (ran(played), [fault in step.marks for step in played.all_seen(SkippedStep)]) == ([], [True])


def test_later_steps_see_the_variables_that_a_step_sets():
    text = '- run: echo "C=2" >> "$GITHUB_ENV"; [ -f x ] && echo D=4 >> $GITHUB_ENV; export E=1'
    text += "\n- run: job $C ${D:-0} ${E:-0}"
    assert ran(lane_played(steps(text))) == ["2 … 0"]


@pytest.mark.parametrize(
    ("properties", "code", "says", "skipped", "colour"),
    [
        ("TIMEOUT 5", 0, "SKIP", False, GREEN),
        ("SKIP_REGULAR_EXPRESSION ^SKIP", 0, "SKIP", True, GREEN),
        ("SKIP_RETURN_CODE 77", 77, "", True, GREEN),
        ("SKIP_RETURN_CODE 77", 1, "", False, RED),
        ("FAIL_REGULAR_EXPRESSION wrong", 0, "3 wrong", False, RED),
        ("PASS_REGULAR_EXPRESSION fine", 0, "SKIP", False, RED),
        ("PASS_REGULAR_EXPRESSION fine", 1, "fine", False, GREEN),
        ("WILL_FAIL ON", 1, "", False, GREEN),
    ],
)
def test_ctest_judges_by_a_tests_properties(properties, code, says, skipped, colour):
    cmake = f"project(a)\nadd_test(NAME t COMMAND job)\nset_tests_properties(t PROPERTIES {properties})\n"
    played = command_played(
        "ctest --test-dir build", {"CMakeLists.txt": cmake}, failing("job", code=code, prints=(says,))
    )
    assert ([result.skipped for result in played.all_seen(CTestResult)], played.colour) == ([skipped], colour)


def test_an_awk_program_that_is_not_worked_out_may_go_either_way():
    status = command_played("awk -v rate=$RATE 'BEGIN { exit (rate >= 80) }'", {}).status
    assert (status.may_pass, status.may_fail) == (True, True)


def test_a_plays_time_is_held_against_no_file_that_was_read_before():
    heard = []
    with project_of({"ci/a.sh": "true"}) as project, watching(heard.append, {}):
        project.text("ci/a.sh")
        play_command(project, ["true"], HERE)
    assert heard == ["ci/a.sh", ""]
