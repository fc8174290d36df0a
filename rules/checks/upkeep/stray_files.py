"""Files that were committed by accident."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core.finding import Defect, Severity, Undecided
from rules.core.place import Place
from rules.core.prose import code, counted
from rules.core.regex import regex
from rules.facts.ignores import ignore_rule_for, unread_ignore_rules
from rules.facts.view import Change, View

_DEBRIS = {
    "a core dump": r"(gpu)?core\.\d+|core\.[\w-]+\.\d+(\.\w+)*|.*\.nvcudmp",
    "a scheduler's log": r"slurm[-_].*\d.*\.(out|err)|nohup\.out",
    "a profiler's output": r".*\.(nsys-rep|ncu-rep|qdrep|qdstrm|nvvp|nvprof|rpd|pftrace|xplane\.pb|trace\.json(\.gz)?)|"
    r"perf\.data|results\.(hip_|hsa_|copy_)?stats\.csv",
    "left over from an editor, a merge or a run": r"\.DS_Store|.*\.(pyc|swp|rej)|.*\.\w+\.orig",
}
# Ignore patterns such as `*test*` or `lib/` catch written files too, and those were added with intent.
_WRITTEN = regex(
    r".*\.(py|pyi|c|cc|cpp|cu|cuh|h|hpp|hip|inl|sh|cmake|md|rst|ya?ml|toml|cfg|ini|patch|jinja|rs|js|ts)|\.git\w+|CMakeLists\.txt"
)
_FIXTURES = regex(r"(^|/)(\w*data|fixtures?|golden|assets|docs?)/")
_KEPT_ON_PURPOSE = regex(r"(^|/)(samples?|fixtures?|golden|assets?|\w*(reference|baseline)\w*)/")
_TRACE_HEADER = 20_000
_OUTPUT_FOLDER = regex(r"(^|/)(build|dist|_build|[^/]*\.egg-info|\.?venv|\.[\w-]*cache|__pycache__|wandb|htmlcov)/")


def check(view: View) -> Iterator[Defect | Undecided]:
    if view.change is None:
        return
    groups: dict[tuple[str, str], list[tuple[str, Place | None]]] = defaultdict(list)
    for path in view.change.diff.added:
        if (reason := _reason(view, path)) and not _has_kin(view.change, path):
            groups[reason[0], reason[1]].append((path, reason[2]))
        elif not _WRITTEN.fullmatch(posixpath.basename(path)) and (gaps := unread_ignore_rules(view, path)):
            yield Undecided(path=path, reason=gaps[0].reason, gaps=gaps, places=(gaps[0].place,))
    for (subject, why), files in groups.items():
        if files[0][1] and _is_used(view, files[0][0]):
            continue
        (first, rule), others = files[0], [path for path, _ in files[1:]]
        which = f"{code(first)} and {counted(len(others), 'more file')} are" if others else f"{code(first)} is"
        yield Defect(
            place=Place.at(first, 1),
            symbol="",
            subject=subject,
            message=f"{which} {why}. Committed by accident?",
            gist=f"{which} {why}",
            related=(
                *([rule.noted("the ignore rule")] if rule else []),
                *(Place.at(path, 1, "likewise") for path in others),
            ),
        )


def _is_used(view: View, path: str) -> bool:
    """Whether it is an ignored file that the change's own tests name, such as a reference video."""
    texts = (view.project.text(user, needed=False) or "" for user in view.harness_files(".py", ".json", ".yaml"))
    is_kept = view.project.is_harness(path) and not path.endswith((".log", ".out", ".xml"))
    return is_kept and not _OUTPUT_FOLDER.search(path) and any(posixpath.basename(path) in text for text in texts)


def _reason(view: View, path: str) -> tuple[str, str, Place | None] | None:
    name = posixpath.basename(path)
    for kind, pattern in _DEBRIS.items():
        if re.fullmatch(pattern, name):
            return kind, kind, None
    if name.endswith(".json") and re.search("trace|prof", name) and not _FIXTURES.search(path):
        text = view.project.text(path, needed=False) or ""
        if '"traceEvents"' in text[:_TRACE_HEADER]:
            return "a profiler's output", "a profiler's output", None
    if (_WRITTEN.fullmatch(name) or _KEPT_ON_PURPOSE.search(path)) and not _OUTPUT_FOLDER.search(path):
        return None
    rule = ignore_rule_for(view, path)
    return (rule.pattern, f"excluded by {code(rule.pattern)} at {code(rule.place)}", rule.place) if rule else None


def _has_kin(change: Change, path: str) -> bool:
    """Whether files of its kind are already tracked beside it, or in the folders next to its own."""
    folder, ending = posixpath.dirname(path), posixpath.splitext(path)[1].lower()
    while folder not in change.base.snapshot.folders:
        folder = posixpath.dirname(folder)
    is_old = folder == posixpath.dirname(path)
    near = posixpath.dirname(folder) if is_old and "/" in folder else folder
    return any(
        other.lower().endswith(ending)
        and (other.startswith(f"{near}/") if near else "/" not in other)
        and ((is_old and posixpath.dirname(other) == folder) or _reason(View(change.head), other) is not None)
        for other in (change.base.paths if ending else ())
    )


RULE = Rule(
    id="stray-files",
    severity=Severity.LOW,
    summary="The change adds files that the repository ignores, or plain debris from a run",
    explanation="""
        Core dumps, profiler traces, `slurm-*.out` and whatever `.gitignore` excludes get swept into commits, and then
        stay in every clone. Files that one ignore rule excludes make one finding. Remove them, or except them in
        `.gitignore` if they are meant to stay.
    """,
    stays_quiet="""
        - Files beside tracked ones of their kind.
        - Source code, documents and configuration that a broad ignore pattern happens to match, outside build folders.
        - `scan`, which has no change to look at.
    """,
    flagged=Example(base={".gitignore": "*.log\n"}, files={"run.log": "step 1\n"}, at="run.log:1"),
    quiet=Example(
        base={".gitignore": "*.log\n", "tests/golden/a.log": "step 1\n"}, files={"tests/golden/b.log": "step 2\n"}
    ),
    hidden=Example(files={".gitignore": "*r*u*n*.*l*og*\n"}),
    check=check,
    compares=True,
)
