import pytest

from rules.core.announcements import Step, is_announced
from rules.core.finding import Severity
from rules.core.options import Options
from tests.repos import review


@pytest.mark.parametrize(
    ("step", "description", "expected"),
    [
        (Step.LOOSENS_BOUND, "Faster scan\n\n- slightly loosen the fp16 atol", True),
        (Step.LOOSENS_BOUND, "Faster scan, without relaxing any tolerance", False),
        (Step.LOOSENS_BOUND, "<!-- Say so if you relax a tolerance -->", False),
        (Step.RETIRES_TEST, "Comment out test_ring for now", True),
        (Step.RETIRES_TEST, "Disable the flaky multi-node tests", True),
        (Step.RETIRES_TEST, "Remove the old allocator. Add tests.", False),
        (Step.RETIRES_CHECK, "Drop the gradient assertion", True),
        (Step.TOLERATES_FAILURE, "Make the GPU job optional", True),
        (Step.TOLERATES_FAILURE, "This is an optional section", False),
    ],
)
def test_what_counts_as_saying_so(step, description, expected):
    assert is_announced(step, description) is expected


JOB = "on: push\njobs:\n  gpu:\n    runs-on: gpu\n    steps:\n      - run: pytest tests\n"
BASE = {".github/workflows/gpu.yml": JOB}
TOLERANT = {".github/workflows/gpu.yml": f"{JOB}        continue-on-error: true\n"}


def test_an_announced_step_is_not_reported_and_resolves_no_thread():
    report = review(TOLERANT, BASE, "lost-exit-status", description="Make the GPU tests non-blocking")
    assert (report.findings, [doubt.subject for doubt in report.undecided]) == ([], ["continue-on-error"])


def test_the_authors_words_lift_no_finding_that_blocks():
    options = Options(fail_on=Severity.MEDIUM)
    assert review(TOLERANT, BASE, "lost-exit-status", options, "Make the GPU tests non-blocking").findings


def test_a_merge_from_upstream_gets_only_what_is_grave():
    files = TOLERANT | {"slurm-123.out": "x\n"}
    report = review(files, BASE, description="Merge v2.1 from upstream")
    assert [finding.rule for finding in report.findings] == ["lost-exit-status"]
    assert len(review(files, BASE).findings) == 2


@pytest.mark.parametrize(("size", "count"), [(300, 0), (30, 1)])
def test_a_wholesale_import_gets_no_small_findings(size, count):
    files = {f"lib/part_{number}.h": "" for number in range(size)} | {"slurm-123.out": "x\n"}
    assert len(review(files, BASE, "stray-files").findings) == count
