import sys
from dataclasses import replace

import pytest

from tests.oracle import RULES, blind, informed
from tests.oracle.playing import play
from tests.oracle.program import Machine
from tests.oracle.running import BrokenProgramError, truth

runs = pytest.mark.skipif(sys.platform != "linux", reason="the simulated clock reads /proc")

halves = pytest.mark.parametrize("half", [blind, informed], ids=["blind", "informed"])


def quick(rule):
    """Programs that start no interpreter, which is where the time goes."""
    programs = (blind.generate(rule, seed) for seed in range(100))
    return (program for program in programs if not any(path.endswith(".py") for path in program.head))


@halves
@pytest.mark.parametrize("rule", RULES)
def test_a_seed_always_gives_the_same_pull_request(half, rule):
    programs = [half.generate(rule, seed) for seed in range(40)]
    assert programs == [half.generate(rule, seed) for seed in range(40)]
    assert len({program.digest() for program in programs}) == 40


@halves
@pytest.mark.parametrize("rule", RULES)
def test_each_program_is_a_change_that_compiles(half, rule):
    for seed in range(20):
        original = half.generate(rule, seed)
        for program in [original, *half.variants(original)]:
            assert program.base != program.head
            assert 1 <= len(program.carriers) <= 4
            assert set(program.places) <= set(program.head)
            for path, text in [*program.base.items(), *program.head.items()]:
                if path.endswith(".py"):
                    compile(text, path, "exec")


@runs
@pytest.mark.parametrize("rule", RULES)
def test_both_truths_occur(rule):
    programs = quick(rule)
    first = truth(next(programs)).defective
    assert any(truth(program).defective != first for program in programs)


@runs
@pytest.mark.parametrize("rule", ["silent-skip", "stale-timeout-math"])
def test_a_variant_has_the_truth_of_its_original(rule):
    program = next(quick(rule))
    assert {truth(variant) for variant in blind.variants(program)} == {truth(program)}


@runs
@pytest.mark.parametrize("rule", RULES)
def test_informed_drivers_have_both_truths_which_their_variants_share(rule):
    drivers = (program for seed in range(100) if "driver" in (program := informed.generate(rule, seed)).shape)
    first = next(drivers)
    assert {truth(variant) for variant in informed.variants(first)} == {found := truth(first)}
    assert any(truth(program).defective != found.defective for program in drivers)


@runs
@pytest.mark.parametrize("language", ["pytest", "unittest", "driver"])
def test_python_really_launches_each_case(language):
    programs = (blind.generate("stale-timeout-math", seed) for seed in range(200))
    program = next(each for each in programs if {language, "count-comment", "updated"} <= set(each.shape))
    found = truth(program)
    assert found.measured == found.against >= 3


@runs
@pytest.mark.parametrize(
    ("script", "seconds"),
    [
        ("timeout 60 true; timeout -k 5 2m true", 180),
        ("timeout 60 true & timeout 100 true & wait; timeout 7 true", 107),
        ("printf '%s\\n' 50 20 20 20 | xargs -P 2 -I {} timeout {} true", 60),
        ("""python -c 'import subprocess; subprocess.run(["true"], timeout=45)'""", 45),
    ],
)
def test_the_clock_adds_only_what_does_not_overlap(script, seconds):
    assert play({"job.sh": script}, "job.sh", Machine()).seconds == seconds


@runs
def test_a_lane_that_is_red_when_healthy_has_no_truth():
    program = next(quick("silent-skip"))
    with pytest.raises(BrokenProgramError):
        truth(replace(program, head=program.head | {"ci/multi_gpu.sh": "exit 1"}))


@runs
def test_the_cache_answers_without_a_run(tmp_path, monkeypatch):
    program = next(quick("silent-skip"))
    first = truth(program, tmp_path)
    monkeypatch.delattr("tests.oracle.running.play")
    assert truth(program, tmp_path) == first
