import pytest

from tests.repos import places, review

SED = "n=$(sed -n 's/^N = //p' cases.txt)"
USE = "timeout $((n * 60)) job"


def on_script(*lines):
    files = {"ci/run.sh": "\n".join(["#!/bin/bash", "set -eo pipefail", *lines, ""])}
    return review(files, {"cases.txt": "N = 4\n"}, "unchecked-budget-input")


@pytest.mark.parametrize(
    "lines",
    [
        (SED, USE),
        (SED, "export LAUNCH_SECONDS=$((600 / (n > 0 ? n : 1)))", "pytest"),
        (SED, "cap=$((600 / ${n:-1}))", "pytest --timeout=$cap"),
        (SED, 'if [ -z "$n" ]; then n=1; fi', USE),
        ("n=$(pytest --collect-only -q | grep -c :: || echo 1)", USE, "echo done"),
        ("n=$(jq .cases plan.json)", "srun --time $((n + 5)) job"),
        ("export n=$(grep -c case list.txt)", USE),
    ],
)
def test_unchecked(lines):
    assert places(on_script(*lines)) == ["ci/run.sh:3"]


@pytest.mark.parametrize(
    "lines",
    [
        (SED, '[ "$n" -gt 0 ] || exit 1', USE),
        (SED, "[[ $n =~ ^[0-9]+$ ]]", USE),
        (SED, ': "${n:?}"', USE),
        (SED, "case $n in ''|*[!0-9]*) exit 1;; esac", USE),
        (SED, 'if [ -z "$n" ]; then echo "no count, using 9" >&2; n=9; fi', USE),
        ("n=$(grep -c case list.txt)", USE),
        (SED, "pytest -n $((n * 2))"),
        ("n=$(nproc)", USE),
    ],
)
def test_checked_or_harmless(lines):
    assert places(on_script(*lines)) == []


def test_a_check_is_suggested():
    (finding,) = on_script(SED, USE).findings
    assert finding.suggestion.text.startswith(f'{SED}\n[[ "${{n}}" =~ ^[1-9][0-9]*$ ]] ||')


def test_a_figure_that_only_picks_a_constant_is_no_input():
    assert places(on_script(SED, 'if [ "$n" = 4 ]; then k=2; else k=3; fi', "timeout $((k * 60)) job")) == []


@pytest.mark.parametrize(
    ("listing", "guard", "count"),
    [
        ("", "", 1),
        (", check=True", "", 0),
        ("", "assert cases", 0),
        ("", "if not cases: print('no cases were listed')", 0),
    ],
)
def test_python_that_counts_a_listing(listing, guard, count):
    driver = f"""
        import subprocess
        listed = subprocess.run(["build/ring", "--list"], capture_output=True, text=True{listing})
        cases = len(listed.stdout.splitlines())
        {guard}
        subprocess.run(["build/ring"], timeout=60 + 30 * cases, check=True)
    """
    assert places(review({"ci/run_tests.py": driver}, rule="unchecked-budget-input")) == ["ci/run_tests.py:2"] * count


LISTING = (
    'import pytest, subprocess\nout = subprocess.run(["./a", "--list"], capture_output=True{}).stdout'
    "\nn = len(out.split())\n{}"
    "@pytest.mark.timeout(60 + n * 60)\ndef test_all():\n    pass\n"
)


@pytest.mark.parametrize(
    ("path", "text", "count"),
    [
        ("ci/run.sh", "set -e\nn=$(./a --list | wc -l)\ntimeout $((n * 60)) ./a", 1),
        ("ci/run.sh", "set -eo pipefail\nn=$(./a --list | wc -l)\ntimeout $((n * 60)) ./a", 0),
        ("ci/run.sh", "set -e\nn=$(jq length ci/suite.json)\ntimeout $((n * 60)) ./a", 0),
        ("tests/test_a.py", LISTING.format("", ""), 1),
        ("tests/test_a.py", LISTING.format(", check=True", ""), 0),
        ("tests/test_a.py", LISTING.format("", "assert n\n"), 0),
    ],
)
def test_counted_output(path, text, count):
    assert len(review({path: text}, rule="unchecked-budget-input").findings) == count
