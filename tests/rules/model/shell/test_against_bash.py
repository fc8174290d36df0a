"""Generated scripts are interpreted, and run by real bash with stand-ins for their commands."""

import itertools

import pytest

from rules.model.world.budget import worst_case
from tests.shell_scripts import CHOICES, Writer, bash, status_script
from tests.shell_trees import named, tree_of

SCRIPTS = 120
TIME_FORMS = (
    *("{job}",) * 3,
    "{job} || true",
    "{job} || exit 1",
    "{job} && {job}",
    "{job} || {{ {job}; exit 1; }}",
    "if {job}; then {job}; else sleep 7; fi",
    "for try in 1 2 3; do {job} && break; sleep 5; done",
    "n=0; until {job}; do n=$((n + 1)); [ $n -ge 3 ] && break; sleep $((2 ** n)); done",
    "n=2; while ((n-- > 0)); do {job} || true; done",
    "for ((k = 0; k < 30; k += 10)); do {job} || continue; done",
    "retry 2 {job}",
    "{job} & {job} & wait",
    "{job} & {job} || true; wait",
    "for k in a b c; do {job} & done; wait",
    "for k in $(seq 30); do sleep 2; done",
    "sleep 3",
)
TIME_BLOCKS = (
    'if [ "$A" = 1 ]; then {body}; else {body}; fi',
    "if [[ $B == 1 ]]; then {body}; exit 0; fi",
    "for i in x y; do {body}; done",
    'list=(a b c); for i in "${{list[@]:1}}"; do {body}; done',
    "f() {{ {body}; }}; f; f",
    "while read -r i; do {body}; done <<< $'a\\nb'",
)
RETRY = 'retry() { local left=$1; shift; while [ $left -gt 0 ]; do "$@" && return; left=$((left - 1)); done; false; }'

# The clock is a variable, which a background job takes along. Every reading goes to a file, for `wait` to find.
VIRTUAL_TIME = """
tick() { ((clock += $1)); echo $clock >> "$readings"; }
sleep() { tick $1; }
timeout() { tick $1; (( (failing >> $3 & 1) == 0 )); }
wait() { builtin wait; local seen; while read -r seen; do ((seen > clock)) && clock=$seen; done < "$readings"; true; }
"""


def failures_that_count(script, jobs, folder):
    """The jobs that make the script fail, for some choice, when they alone fail."""
    (folder / "script.sh").write_text(script)
    trials = list(itertools.product(jobs, CHOICES))
    runs = (f"{choice} failing={job}; (. ./script.sh) > /dev/null; echo $?" for job, choice in trials)
    statuses = bash("\n".join(['job() { [ "$1" != "$failing" ]; }', *runs]), folder)
    return {job for (job, _), status in zip(trials, statuses, strict=True) if status != "0"}


def test_a_failure_is_called_lost_only_when_bash_loses_it(tmp_path):
    lost_in_bash = found = 0
    for seed in range(SCRIPTS):
        script = status_script(seed)
        nodes = named(tree_of(script), "job")
        jobs = sorted({node.argv[1].data for node in nodes if node.argv[1].data.isascii()})
        counted = failures_that_count(script, jobs, tmp_path)
        lost = set(jobs) - {node.argv[1].data for node in nodes if node.loss is None}
        assert not lost & counted, f"seed {seed}:\n{script}"
        lost_in_bash, found = lost_in_bash + len(set(jobs) - counted), found + len(lost)
    print(f"found {found} of the {lost_in_bash} failures that bash loses")
    assert found >= 0.9 * lost_in_bash > 100


def time_script(seed):
    attempt = 0
    while True:
        writer = Writer(f"{seed}.{attempt}", TIME_FORMS, TIME_BLOCKS, "timeout {cap} job {id}")
        lines = [writer.statement() for _ in range(writer.random.randint(1, 3))]
        script = "\n".join([RETRY, *lines, ""])
        if writer.jobs <= 4 and script.count("$A") < 2 and script.count("$B") < 2:
            return script, writer.jobs
        attempt += 1


def slowest_run(script, jobs, folder):
    """The most time that it takes, over every choice and every set of jobs that fail."""
    (folder / "script.sh").write_text(script)
    choices = CHOICES if "$A" in script or "$B" in script else CHOICES[:1]
    runs = (
        f"{choice} failing={failing} clock=0 readings=readings; : > readings; (. ./script.sh); echo $(< readings)"
        for choice in choices
        for failing in range(2**jobs)
    )
    return max(map(int, " ".join(["0", *bash("\n".join([VIRTUAL_TIME, *runs]), folder)]).split()))


@pytest.mark.parametrize("first_seed", [0, SCRIPTS // 4])
def test_the_worst_case_is_what_bash_takes_at_worst(tmp_path, first_seed):
    seeds, exact = range(first_seed, first_seed + SCRIPTS // 4), 0
    for seed in seeds:
        script, jobs = time_script(seed)
        budget, real = worst_case(tree_of(script)), slowest_run(script, jobs, tmp_path)
        assert not budget.unknown, f"seed {seed}:\n{script}"
        assert budget.seconds >= real, f"seed {seed}:\n{script}"
        exact += budget.seconds == real
    # A job that bash runs twice ends the same way both times, while the model lets it pass first and fail later.
    print(f"exact for {exact} of {len(seeds)} scripts")
    assert exact >= 0.9 * len(seeds)
