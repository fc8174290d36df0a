"""`--junit JOB=FILE` and `--log JOB=FILE`: the output of CI jobs that ran outside GitHub Actions."""

import argparse
from collections import defaultdict
from pathlib import Path

from rules.api import InputError, JobRun, Output, Results, RunEvidence, UnreadableError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, what in (("--junit", "a JUnit report, or a zip of them,"), ("--log", "the log")):
        parser.add_argument(
            flag, action="append", default=[], metavar="JOB=FILE", help=f"{what} of a green CI job; may be repeated"
        )


def read(arguments: argparse.Namespace, skip_patterns: tuple[str, ...]) -> RunEvidence | None:
    logs: dict[str, Results] = defaultdict(Results)
    reports: dict[str, list[Results]] = defaultdict(list)
    unread = []
    for flag, values in (("--log", arguments.log), ("--junit", arguments.junit)):
        for job, path in (_job_and_file(flag, value) for value in values):
            try:
                if flag == "--log":
                    [log] = Output("log", path, skip_patterns).read_strictly()
                    logs[job].include(log)
                else:
                    reports[job] += Output("artifact", path, skip_patterns).read_strictly()
            except UnreadableError as error:
                unread.append((str(path), str(error)))
            except OSError as error:
                raise InputError(f"{flag}: cannot read {path}: {error.strerror}") from None
    jobs = tuple(JobRun(name=job, log=logs[job], reports=tuple(reports[job])) for job in {**logs, **reports})
    return RunEvidence(jobs=jobs, unread=tuple(unread)) if jobs or unread else None


def _job_and_file(flag: str, value: str) -> tuple[str, Path]:
    """A matrix job's name may hold `=` too, so the split is where the rest names a file."""
    splits = [(value[:at].strip(), value[at + 1 :].strip()) for at, char in enumerate(value) if char == "="]
    choices = [(job, Path(file).expanduser()) for job, file in splits if job and file]
    if not choices:
        raise InputError(f"{flag} takes JOB=FILE, such as gpu=results/output, not {value!r}")
    return next((choice for choice in choices if choice[1].exists()), choices[0])
