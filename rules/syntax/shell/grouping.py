"""Groups words, operators and compound commands into statements, with the shell's precedence."""

import re
from collections import deque
from collections.abc import Iterator

from rules.core.place import Place
from rules.core.regex import regex
from rules.syntax.shell import tree as sh

Token = sh.Statement | sh.Phrase | sh.Redirect | str
DECLARATIONS = ("local", "export", "declare", "readonly", "typeset")
_ASSIGNMENT = regex(r"([A-Za-z_]\w*)(\[.*?\])?(\+?)=", re.ASCII)
_REDIRECTION = regex(r"(\d*)(&?[<>].*)")


def statements(tokens: deque[Token]) -> Iterator[sh.Statement]:
    while tokens:
        statement = _and_or(tokens)
        if statement and _take(tokens, "&"):
            statement = sh.Background(statement.place, statement)
        if statement:
            yield statement
        elif tokens:
            tokens.popleft()


def _take(tokens: deque[Token], *operators: str) -> str | None:
    if tokens and isinstance(first := tokens[0], str) and first in operators:
        tokens.popleft()
        return first
    return None


def _across(first: Place, last: Place) -> Place:
    return Place(first.path, first.line, max(first.end_line, last.end_line))


def _and_or(tokens: deque[Token]) -> sh.Statement | None:
    left = _pipeline(tokens)
    while left and (operator := _take(tokens, "&&", "||")):
        if right := _pipeline(tokens):
            left = sh.AndOr(_across(left.place, right.place), left, operator, right)
    return left


def _pipeline(tokens: deque[Token]) -> sh.Statement | None:
    while _take(tokens, "\n"):
        pass
    negated = _take(tokens, "!")
    stages = []
    while stage := _command(tokens):
        pipe = _take(tokens, "|", "|&")
        stages.append(_with_errors(stage) if pipe == "|&" else stage)
        if not pipe:
            break
    if not stages:
        return None
    whole = stages[0] if len(stages) == 1 else sh.Pipeline(_across(stages[0].place, stages[-1].place), tuple(stages))
    return sh.Not(whole.place, whole) if negated else whole


def _with_errors(stage: sh.Statement) -> sh.Statement:
    output = sh.Phrase((sh.Literal("1", quoted=False),), "1", stage.place)
    return sh.Redirected(stage.place, stage, (sh.Redirect("2", ">&", output),))


def _command(tokens: deque[Token]) -> sh.Statement | None:
    words: list[sh.Phrase] = []
    redirects: list[sh.Redirect] = []
    body: sh.Statement | None = None
    while tokens:
        token = tokens[0]
        if isinstance(token, str):
            redirection = _REDIRECTION.fullmatch(token)
            if not redirection or len(tokens) < 2 or not isinstance(target := tokens[1], sh.Phrase):
                break
            # In `exec {lock}>file`, bash picks the descriptor. The word is no program.
            is_named = len(words) == 2 and words[0].text == "exec" and re.fullmatch(r"\{\w+\}", words[1].text)
            redirects.append(sh.Redirect(words.pop().text if is_named else redirection[1], redirection[2], target))
            tokens.popleft()
        elif isinstance(token, sh.Redirect):
            redirects.append(token)
        elif isinstance(token, sh.Phrase) and body is None:
            words.append(token)
        elif isinstance(token, sh.Phrase) or words or body:
            break
        else:
            body = token
        tokens.popleft()
    if words:
        body = _simple(words)
    elif redirects and body is None:
        body = sh.Block(redirects[0].target.place, ())
    return sh.Redirected(body.place, body, tuple(redirects)) if body and redirects else body


def _simple(words: list[sh.Phrase]) -> sh.Simple:
    place = _across(words[0].place, words[-1].place)
    if words[0].text == "time" and len(words) > 1 and not words[1].text.startswith("-"):
        words = words[1:]
    leading: list[sh.Assign] = []
    while len(leading) < len(words) and (assign := _assignment(words[len(leading)])):
        leading.append(assign)
    rest = words[len(leading) :]
    declares = bool(rest) and rest[0].text in DECLARATIONS
    return sh.Simple(place, tuple(leading), tuple((declares and _assignment(word)) or word for word in rest))


def _assignment(word: sh.Phrase) -> sh.Assign | None:
    match = _ASSIGNMENT.match(word.text)
    if not match:
        return None
    target, value = split_at(word, "]" + match[3] + "=" if match[2] else match[3] + "=")
    if value is None:
        return None
    index = split_at(target, "[")[1] if match[2] else None
    return sh.Assign(match[1], index, bool(match[3]), value, word.place)


def split_at(word: sh.Phrase, separator: str) -> tuple[sh.Phrase, sh.Phrase | None]:
    """The word before and after the first separator that is not quoted."""
    for index, part in enumerate(word.parts):
        if isinstance(part, sh.Literal) and not part.quoted and separator in part.text:
            before, _, after = part.text.partition(separator)
            text_before, _, text_after = word.text.partition(separator)
            head = (*word.parts[:index], *([sh.Literal(before, quoted=False)] if before else []))
            tail = (*([sh.Literal(after, quoted=False)] if after else []), *word.parts[index + 1 :])
            return sh.Phrase(head, text_before, word.place), sh.Phrase(tail, text_after, word.place)
    return word, None
