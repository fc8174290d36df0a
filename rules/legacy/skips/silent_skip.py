"""A failure that becomes a skip or a success."""

from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.facts.view import View
from rules.legacy.skips.python_skips import python_skips
from rules.legacy.skips.shell_skips import shell_skips


def check(view: View) -> Iterator[Defect | Undecided]:
    yield from python_skips(view)
    yield from shell_skips(view)


RULE = Rule(
    id="silent-skip",
    severity=Severity.MEDIUM,
    summary="A failed probe, build, import or call under test becomes a skip or a success",
    explanation="""
        A skip should mean that the machine lacks something. When a failure can cause it too, the run in which the
        driver died or the kernel broke is as green as any other. The rule reports:

        - a broad `except` that skips, returns or exits with 0 around a GPU probe, a build, a launch, a call of the
          project's code or an import of it, also in a decorator or context manager;
        - a catch-all that just goes on, around the launch that is all of a test;
        - `pytest.importorskip` of the project's own compiled extension, or of a module that is gone;
        - a GPU count or flag that falls back to 0 on failure, also through a pipeline, and feeds a skip;
        - a fixture that skips when the project's own server does not start, and a skip on any bad exit status;
        - `probe || exit 0` and its relatives in shell.

        Let the failure fail, and skip on the one condition that means "not on this machine". Where the repository
        has a probe that raises, the finding names it. The `probes` option names the project's own probes.
    """,
    stays_quiet="""
        - An honest capability test, such as `torch.cuda.device_count() < 2`.
        - An optional third-party import, however broadly it is caught. The import of one of the project's modules
          counts as one where that module needs a package which the test has not already imported.
        - A guarded import of the project's own code that another test makes with no guard, since that one fails; or
          of a part that is optional: the build has a switch for it, it is installed apart, it has an `is_available`
          of its own, or a comment or the reason blames a dependency or the machine.
        - `pytest.importorskip` of a Python module that the project has: that is the idiom for what the module needs.
        - A question to the project about the machine whose error counts as "no", and a fallback on which tests run.
        - `nvidia-smi nvlink` and other queries that fail on a healthy card without the feature.
        - A probe in a file whose CI step asserts the number of GPUs by itself.
        - A call that only selects a backend or a device, or whose skip blames a download.
        - A skip that CI turns off with a variable such as `FAIL_WITHOUT_CODEC`.
        - A guard around a call or an import that three older files have too: `scan` reports those.
        - Tests in a folder such as `manual` or `local_tests`.
        - A handler that skips on one named error, code or message and re-raises the rest.
        - JAX's `RuntimeError` for a missing backend, and a fallback inside the library under test.
        - A benchmark's shell script that no CI file names: whoever starts it reads that it skipped.
    """,
    flagged=Example(
        files={
            "tests/test_peer.py": """
                import subprocess

                import pytest

                try:
                    GPUS = len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines())
                except Exception:
                    GPUS = 0

                pytestmark = pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
            """
        },
        at="tests/test_peer.py:7",
    ),
    quiet=Example(
        files={
            "tests/test_peer.py": """
                import subprocess

                import pytest

                GPUS = len(subprocess.check_output(["nvidia-smi", "-L"]).splitlines())

                pytestmark = pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
            """
        }
    ),
    check=check,
)
