"""What a file says in words: its comments, docstrings and messages."""

import ast
from collections.abc import Iterator

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.repo.project import Project
from rules.syntax.python.source import Source
from rules.syntax.python.spelling import last_name

COMMENT = regex(r"(?:^|\s)(?:#(?!SBATCH|PBS|!|define)|//)(.*)")
_MESSAGE = regex(r"""(?:\b(?:echo|printf|log\w*|die|fail|warn\w*|error)\b[ (]+|\b(?:name|label|description): )(.*)""")
_SAYS = regex(r"(?i)print|skip|fail|warn|info|error|log|assert")
_MAX_LINE = 400


class Remark(Struct, frozen=True):
    """One line of a comment, a docstring or a message."""

    place: Place
    text: str
    trailing: bool = False
    """Code stands before it on its line."""
    is_comment: bool = True


def remarks_in(project: Project, path: str) -> list[Remark]:
    """In the order of their lines."""
    return project.derived(_remarks_in, path)


def _remarks_in(project: Project, path: str) -> list[Remark]:
    if path.endswith(".py"):
        source = project.parsed(path, Source, needed=False)
        return sorted(_in_python(source), key=lambda remark: remark.place) if source else []
    found = []
    for line, text in enumerate(project.lines(path, needed=False), 1):
        comment = COMMENT.search(text[:_MAX_LINE])
        if len(text) <= _MAX_LINE and (match := comment or _MESSAGE.search(text)):
            found.append(Remark(Place.at(path, line), match[1], bool(text[: match.start()].strip()), bool(comment)))
    return found


def _in_python(source: Source) -> Iterator[Remark]:
    path = source.path
    for comment in source.comments.values():
        yield Remark(Place.at(path, comment.line), comment.text[:_MAX_LINE], comment.trailing)
    for node in source.nodes(ast.Constant):
        if not isinstance(node.value, str) or " " not in node.value:
            continue
        if isinstance(source.parent(node), ast.Expr):
            for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                text = "".join(source.lines[line - 1 : line])[:_MAX_LINE].strip().strip("\"'")
                yield Remark(Place.at(path, line), text, is_comment=False)
        elif len(node.value) <= _MAX_LINE and not _is_data(source, node):
            yield Remark(Place.at(path, node.lineno), node.value, trailing=True, is_comment=False)


def _is_data(source: Source, text: ast.Constant) -> bool:
    """A row of a table, a test's own input, or code with its comments."""
    holder, function = source.parent(text), source.function_of(text)
    is_said = isinstance(source.statement_of(text), ast.Assert | ast.Raise) or bool(
        _SAYS.search(last_name(source.enclosing(text, ast.Call)))
    )
    is_input = function is not None and function.name.startswith("test") and not is_said
    return is_input or isinstance(holder, ast.Tuple | ast.List | ast.Set) or bool(COMMENT.search(str(text.value)))


def comments_at(project: Project, place: Place) -> list[Remark]:
    """The comments on these lines, and the block of them right above."""
    comments, start = project.derived(_comments_by_line, place.path), place.line
    while start - 1 in comments and not comments[start - 1].trailing:
        start -= 1
    return [comments[line] for line in range(start, place.end_line + 1) if line in comments]


def _comments_by_line(project: Project, path: str) -> dict[int, Remark]:
    return {remark.place.line: remark for remark in remarks_in(project, path) if remark.is_comment}
