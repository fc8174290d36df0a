"""What a file says in words: its comments, docstrings and messages."""

import ast
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.regex import regex
from rules.legacy.budgets.figures.claims import DURATION, Remark, in_digits
from rules.legacy.python.module import Module, load
from rules.repo.project import Project

COMMENT = regex(r"(?:^|\s)(?:#(?!SBATCH|PBS|!|define)|//)(.*)")
_MESSAGE = regex(r"""(?:\b(?:echo|printf|log\w*|die|fail|warn\w*|error)\b[ (]+|\b(?:name|label|description): )(.*)""")
_MAY_STATE_TIME = regex(r"\d[ -]?(?:m?s|m|h)\b|[\d -](?:sec|min|hour|hr|day)(?:ond|ute)?s?\b(?![(_])")
_MAX_LINE = 400


def python_remarks(module: Module, first: int, last: int) -> tuple[Remark, ...]:
    """The comments on these lines, and the block of them right above."""
    comments = module.source.comments
    start = first
    while start - 1 in comments and not comments[start - 1].trailing:
        start -= 1
    found = (comments[line] for line in range(start, last + 1) if line in comments)
    return tuple(Remark(Place.at(module.path, each.line), in_digits(each.text), each.trailing) for each in found)


def text_remarks(lines: list[str], path: str, line: int) -> tuple[Remark, ...]:
    """The comment on a line of a script or of a configuration file, and the block of them right above."""
    start = line
    while start > 1 and COMMENT.match(lines[start - 2].lstrip()):
        start -= 1
    found = ((n, COMMENT.search(lines[n - 1])) for n in range(start, line + 1))
    return tuple(Remark(Place.at(path, n), in_digits(match[1]), n == line) for n, match in found if match)


def timed_passages(project: Project, path: str) -> list[list[Remark]]:
    """Each run of neighbouring remarks in which one gives a duration."""
    return project.derived(_timed_passages, path)


def may_state_time(project: Project, path: str) -> bool:
    return project.derived(_may_state_time, path)


def _may_state_time(project: Project, path: str) -> bool:
    return bool(_MAY_STATE_TIME.search(project.text(path) or ""))


def _timed_passages(project: Project, path: str) -> list[list[Remark]]:
    passages: list[list[Remark]] = []
    for remark in sorted(_remarks(project, path), key=lambda remark: remark.place):
        last = passages[-1][-1] if passages else None
        if last and remark.place.line - last.place.line <= 1 and not (remark.trailing or last.trailing):
            passages[-1].append(remark)
        else:
            passages.append([remark])
    return [passage for passage in passages if any(DURATION.search(remark.text) for remark in passage)]


def _remarks(project: Project, path: str) -> Iterator[Remark]:
    if not may_state_time(project, path):
        return
    if path.endswith(".py"):
        yield from _in_python(module) if (module := load(project, path)) else ()
        return
    for line, text in enumerate(project.lines(path), 1):
        if len(text) <= _MAX_LINE and (match := COMMENT.search(text) or _MESSAGE.search(text)):
            yield Remark(Place.at(path, line), in_digits(match[1]), trailing=bool(text[: match.start()].strip()))


def _in_python(module: Module) -> Iterator[Remark]:
    source = module.source
    for comment in source.comments.values():
        yield Remark(Place.at(module.path, comment.line), in_digits(comment.text), comment.trailing)
    for node in source.nodes(ast.Constant):
        if not isinstance(node.value, str) or " " not in node.value:
            continue
        if isinstance(source.parent(node), ast.Expr):
            for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                yield Remark(Place.at(module.path, line), in_digits(source.lines[line - 1].strip().strip("\"'")))
        elif len(node.value) <= _MAX_LINE and not COMMENT.search(node.value):  # with a comment, it is code as data
            yield Remark(Place.at(module.path, node.lineno), in_digits(node.value), trailing=True)
