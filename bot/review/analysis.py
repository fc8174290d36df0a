"""How a review asks for an analysis, wherever that runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rules.engine.report import Report
from rules.syntax.runs.evidence import Results, RunEvidence
from rules.syntax.runs.files import Output


@dataclass(frozen=True, kw_only=True)
class AnalysisRequest:
    """It can be pickled. The folder is a git repository that holds all three commits."""

    folder: Path
    merge_base: str
    head: str
    config_commit: str
    """The tip of the default branch, so that a pull request cannot switch off its own review."""
    description: str = ""
    runs: RunEvidence | None = None


class Analyser(Protocol):
    async def __call__(self, request: AnalysisRequest, /) -> Report:
        """Usually `analyse(request)`, in another process. Raises `InputError` where no retry would help."""

    async def read_output(self, output: Output, /) -> list[Results]:
        """Usually `output.read()`, in another process. Raises `UnreadableError`."""


def analyse(request: AnalysisRequest) -> Report:
    from rules.engine.analysis import review
    from rules.engine.config import load_options
    from rules.repo.git import Repository

    with Repository(request.folder) as repo:
        options, problems = load_options(repo, request.config_commit)
        report = review(repo, request.merge_base, request.head, options, request.description, request.runs)
    report.config_problems = list(problems)
    return report
