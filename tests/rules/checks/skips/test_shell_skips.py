import pytest

from rules.core.options import Options
from tests.repos import places, review

COUNT = "n=$(nvidia-smi -L | wc -l)"
SKIP = 'if [ "$n" -lt 2 ]; then echo skipping; exit 0; fi'
TESTS = "pytest tests/peer"


def on_script(*lines, base=None, options=None):
    base = {"ring/__init__.py": ""} | (base or {})
    return review({"ci/run.sh": "\n".join(["#!/bin/bash", "set -e", *lines, ""])}, base, "silent-skip", options)


@pytest.mark.parametrize(
    "lines",
    [
        (COUNT, SKIP, TESTS),
        ("n=$(rocminfo | grep -c gfx || true)", SKIP, TESTS),
        ("n=$(rocm-smi --showid | awk '/GPU/{n++} END{print n+0}')", "((n >= 2)) || exit 0", TESTS),
        ("n=$(python -c 'import torch; print(torch.cuda.device_count())' || echo 0)", SKIP, TESTS),
        ("n=$(nvidia-smi --query-gpu=count --format=csv | head -1)", "n=${n:-0}", SKIP, TESTS),
        ("n=${GPUS:-$(nvidia-smi -L | wc -l)}", f"if [[ $n -ge 2 ]]; then {TESTS}; else echo skipped; fi"),
        ("count() { nvidia-smi -L | wc -l; }", "n=$(count)", SKIP, TESTS),
        ("has_gpu() { nvidia-smi > /dev/null; }", "if ! has_gpu; then exit 0; fi", TESTS),
        ("gpu=0; if nvidia-smi; then gpu=1; fi", f"if [ $gpu = 1 ]; then {TESTS}; fi"),
        (COUNT, f"for r in 2 4; do [ $n -lt $r ] && continue; {TESTS} -n $r; done"),
        (COUNT, f"peer() {{ [ $n -ge 2 ] || return 0; {TESTS}; }}", "pytest tests/single", "peer"),
        ("mapfile -t cards < <(nvidia-smi -L)", "[ ${#cards[@]} -ge 2 ] || exit 0", TESTS),
        ("nvidia-smi || exit 0", TESTS),
        ("make -j8 || { echo cannot build; exit 0; }", TESTS),
        ("if cmake --build build; then ctest; else echo skip; fi",),
        ("python -c 'import ring' || exit 0", TESTS),
        (f"{TESTS} || exit 0",),
    ],
)
def test_a_failure_that_ends_green(lines):
    assert places(on_script(*lines)) == ["ci/run.sh:3"]


@pytest.mark.parametrize(
    "lines",
    [
        ("set -o pipefail", COUNT, SKIP, TESTS),
        ("nvidia-smi", COUNT, SKIP, TESTS),
        (COUNT, '[ "$n" -gt 0 ] || exit 1', SKIP, TESTS),
        (COUNT, 'if [ "$n" -lt 2 ]; then exit 77; fi', TESTS),
        (COUNT, f"{TESTS} -n $n"),
        ("command -v nvidia-smi || exit 0", TESTS),
        ("python -c 'import cupy' || exit 0", TESTS),
        ("n=$(python -c 'import torch; print(torch.cuda.device_count())')", SKIP, TESTS),
        ("python -c 'import ring; exit(not ring.has_rdma())' || exit 0", TESTS),
        ("nvidia-smi || true", TESTS),
        ("if nvidia-smi; then pytest cuda; elif rocminfo; then pytest rocm; else exit 1; fi",),
        ("if nvidia-smi | grep -q H100; then pytest fp8; fi", TESTS),
        (f"for t in a b; do make $t || {{ bad=$((bad + 1)); continue; }}; {TESTS}; done", "exit $bad"),
        (f"{TESTS} || rc=$?", '[ "$rc" = 5 ] && exit 0', "exit $rc"),
        (f"{TESTS} && exit 0", "exit 1"),
    ],
)
def test_honest_skips_and_failures(lines):
    assert places(on_script(*lines)) == []


def test_the_repositorys_own_strict_probe_is_named():
    library = {"ci/lib.sh": "gpu_count() {\n  out=$(nvidia-smi -L) || return 1\n  wc -l <<< $out\n}\n"}
    (finding,) = on_script(COUNT, SKIP, TESTS, base=library).findings
    assert "`gpu_count` at `ci/lib.sh:1`" in finding.message


def test_the_probes_option_names_more_probes():
    lines = ("n=$(list-cards | wc -l)", SKIP, TESTS)
    assert places(on_script(*lines)) == []
    assert places(on_script(*lines, options=Options(probes=("list-cards",)))) == ["ci/run.sh:3"]


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        (f"- run: |\n    {COUNT}\n    {SKIP}\n    {TESTS}", 1),
        (f"- run: |\n    {COUNT}\n    {SKIP}\n    {TESTS}\n  shell: bash", 0),
        (
            "- run: |\n    if nvidia-smi; then echo gpu=true; else echo gpu=false; fi >> $GITHUB_OUTPUT\n  id: probe\n"
            f"- if: steps.probe.outputs.gpu == 'true'\n  run: {TESTS}",
            1,
        ),
    ],
)
def test_steps_of_a_workflow(steps, count):
    text = "on: push\njobs:\n gpu:\n  steps:\n" + "".join(f"  {line}\n" for line in steps.split("\n"))
    assert (
        places(review({".github/workflows/ci.yml": text}, rule="silent-skip")) == [".github/workflows/ci.yml:6"] * count
    )


def test_own_server_that_does_not_answer():
    check = "curl -sf http://127.0.0.1:8000/health || exit 0"
    assert places(on_script("python -m ring.serve &", check, TESTS)) == ["ci/run.sh:4"]
    assert places(on_script(check, TESTS)) == []


def test_a_benchmark_counts_only_where_ci_runs_it():
    script = {"benchmarks/run.sh": f"{COUNT}\n{SKIP}\n{TESTS}\n"}
    assert places(review(script, rule="silent-skip")) == []
    lane = {".gitlab-ci.yml": "bench:\n  script: [bash benchmarks/run.sh]\n"}
    assert places(review(script, lane, "silent-skip")) == ["benchmarks/run.sh:1"]


def test_a_count_that_switches_a_later_job_off():
    workflow = f"""
        on: push
        jobs:
          probe:
            outputs:
              cards: ${{{{ steps.count.outputs.cards }}}}
            steps:
              - run: echo "cards=$(nvidia-smi -L | wc -l)" >> $GITHUB_OUTPUT
                id: count
          peer:
            needs: probe
            if: fromJSON(needs.probe.outputs.cards) >= 2
            steps:
              - run: {TESTS}
    """
    [finding] = review({".github/workflows/ci.yml": workflow}, rule="silent-skip").findings
    assert "without running `pytest tests/peer`" in finding.message
