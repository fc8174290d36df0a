"""Reads a job's log in one pass, whichever test runners wrote to it."""

from typing import IO

from rules.core.regex import regex
from rules.syntax.runs.evidence import Results
from rules.syntax.runs.lines import clipped, texts
from rules.syntax.runs.native_logs import CTestLog, GoogleTestLog, ProgramLog
from rules.syntax.runs.pytest_log import PytestLog
from rules.syntax.runs.unittest_log import UnittestLog

_NUMBERED = regex(r" *(\d{1,6}): (.*)")  # by `ctest --verbose` and `srun --label`
_UPLOAD = regex(r"Artifact .{0,300}Artifact ID is (\d{1,20})")
_STEP = "##[group]Run "
_JOB_ENDS = ("Post job cleanup", "Cleaning up orphan processes")
_MAX_SCRIPT_LINES = 500
_RUNNER_TOTALS = regex(r"\[  PASSED  \]|.* in \d")


def read_log(stream: IO[bytes], skip_patterns: tuple[str, ...] = ()) -> Results:
    """Raises `UnreadableError` for a log that is over a limit."""
    reader = _LogReader(tuple(pattern for pattern in skip_patterns if pattern.strip()))
    for text in texts(stream):
        reader.read(text)
    return reader.finish()


class _LogReader:
    def __init__(self, skip_patterns: tuple[str, ...]) -> None:
        self._results = Results()
        self._ctest = CTestLog(self._results, skip_patterns)
        self._programs = ProgramLog(self._results, skip_patterns)
        kinds = (PytestLog, UnittestLog, GoogleTestLog)
        self._runners = (*(kind(self._results, skip_patterns) for kind in kinds), self._ctest)
        self._script: list[str] | None = None

    def read(self, text: str) -> None:
        for match in _UPLOAD.finditer(text):
            self._results.make_room()
            self._results.uploads.add(int(match[1]))
        # Most of a long log is the build's, or one runner's, so only those with a stake in this part read it.
        runners = [each for each in self._runners if each.is_testing or any(hint in text for hint in each.HINTS)]
        programs = self._programs.is_testing or any(hint in text for hint in self._programs.HINTS)
        if not (runners or programs or self._script is not None or _STEP in text):
            return
        for raw in text.split("\n"):
            line = self._output_in(clipped(raw).rstrip())
            if not line:
                continue
            if programs and not any(each.is_testing for each in runners) and not _RUNNER_TOTALS.match(line):
                self._programs.feed(line)
            for runner in runners:
                runner.feed(line)

    def _output_in(self, line: str) -> str:
        """Leaves out the text of each step, which GitHub Actions echoes with its comments and all."""
        if self._script is not None:
            if line.startswith("##[endgroup]") or len(self._script) > _MAX_SCRIPT_LINES:
                self._programs.script(self._script)
                self._script = None
            elif line:
                self._script.append(line)
            return ""
        if line.startswith((_STEP, *_JOB_ENDS)):
            self._abandon_sessions()
            self._script = [line] if line.startswith(_STEP) else None
            return ""
        if ": " in line[:12] and (match := _NUMBERED.match(line)):
            self._ctest.output_of(match[1], match[2])
            return match[2]
        return line

    def _abandon_sessions(self) -> None:
        for runner in self._runners:
            if runner.is_open:
                runner.abandon()

    def finish(self) -> Results:
        self._programs.finish()
        self._results.cut_short = any(runner.is_open for runner in self._runners)
        self._abandon_sessions()
        return self._results
