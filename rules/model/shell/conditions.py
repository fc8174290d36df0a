"""`test`, `[ ]` and `[[ ]]`. An outcome that is unknown is None."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rules.core.values import HOLE
from rules.model.shell import arithmetic, expansion, parameters, programs, streams
from rules.model.shell.patterns import Regex, TooHardError, glob_matches
from rules.model.shell.variables import Variable
from rules.model.world.texts import MANY, Status, Text, marks_of
from rules.syntax.shell import tree as sh

if TYPE_CHECKING:
    from rules.model.shell.interpreter import Shell

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_BINARY = (*_NUMERIC, "=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef")
_MAX_WORDS = 100
_MALFORMED = 2


def conditional(shell: "Shell", node: sh.Conditional) -> Status:
    words, options = [], shell.state.options
    for before, word in zip((None, *node.words), node.words, strict=False):
        if before and before.text in ("&&", "||"):
            shell.state.options = options - {"nounset"}  # bash may never expand what follows
        if before and before.text in ("=", "==", "!=", "=~"):
            words.append(expansion.pattern_of(shell, word, regex=before.text == "=~"))
        else:
            words.append(expansion.text_of(shell, word))
    shell.state.options = options
    return _Test(shell, words, is_modern=True).status()


def test(shell: "Shell", words: Sequence[Text]) -> Status:
    return _Test(shell, words, is_modern=False).status()


def _combined(outcomes: list[bool | None], deciding: bool) -> bool | None:
    return deciding if deciding in outcomes else None if None in outcomes else not deciding


class _Test:
    def __init__(self, shell: "Shell", words: Sequence[Text], *, is_modern: bool) -> None:
        self._shell, self._is_modern = shell, is_modern
        self._words = list(words)
        self._marks = marks_of(words)
        self._is_malformed = False

    def status(self) -> Status:
        if len(self._words) > _MAX_WORDS:
            return Status.of(None, self._marks)
        is_certain = not any(MANY in word.marks for word in self._words)
        compared = " ".join(word.data for word in self._words)
        shown = " ".join(word.data or '""' for word in self._words)[:80]
        outcome = self._any() if self._words else False
        if self._words or self._is_malformed:
            outcome = False if is_certain and not self._is_modern else None
        status = self._shell.verdict(outcome, self._marks, compared, f"[ {shown} ]")
        return status.failing_as(_MALFORMED) if self._words or self._is_malformed else status

    def _take(self, *wanted: str) -> bool:
        if self._words and self._words[0].data in wanted:
            del self._words[0]
            return True
        return False

    def _any(self) -> bool | None:
        outcomes = [self._all()]
        while self._take("||", "-o"):
            outcomes.append(self._all())
        return _combined(outcomes, deciding=True)

    def _all(self) -> bool | None:
        outcomes = [self._primary()]
        while self._take("&&", "-a"):
            outcomes.append(self._primary())
        return _combined(outcomes, deciding=False)

    def _primary(self) -> bool | None:
        words = self._words
        if not words:
            self._is_malformed = True
            return None
        if len(words) > 2 and words[1].data in _BINARY:
            left, how, right = (words.pop(0) for _ in range(3))
            return self._unless_doubted(self._binary(left, how.data, right), left, right)
        if len(words) > 1 and self._take("!"):
            outcome = self._primary()
            return None if outcome is None else not outcome
        if len(words) > 1 and self._take("("):
            outcome = self._any()
            self._take(")")
            return outcome
        has_flag = len(words) > 1 and len(words[0].data) == 2 and words[0].data[0] == "-"
        flag = words.pop(0).data if has_flag else "-n"
        word = words.pop(0)
        return self._unless_doubted(self._unary(flag, word), word)

    def _unless_doubted(self, outcome: bool | None, *operands: Text) -> bool | None:
        return None if self._shell.doubts(marks_of(operands)) else outcome

    def _unary(self, flag: str, word: Text) -> bool | None:
        if flag in ("-n", "-z"):
            return None if word.data and not word.data.strip(HOLE) else bool(word.data) == (flag == "-n")
        if flag == "-v":
            variable = self._shell.variable(word.data)
            return None if variable is None or not variable.text.known else bool(variable.items)
        written = self._shell.written(word)
        self._marks |= marks_of(written or ()) - {streams.NO_LINE, streams.UNENDED}
        if written is not None and word.known and flag in ("-e", "-f", "-r", "-s"):
            is_sure = not written or any(MANY not in line.marks for line in written)
            lines = streams.said(written)
            return (
                None
                if not is_sure or (flag == "-s" and lines and MANY in lines[0].marks)
                else flag != "-s" or bool(lines)
            )
        if flag == "-x" and self._shell.play.healthy:
            return self._is_installed(word)
        path, project = self._shell.here.path(word.data), self._shell.context.project
        is_file, is_folder = path in project, path in project.snapshot.folders
        if flag in ("-e", "-r", "-f", "-d") and (is_file or is_folder):
            return {"-f": is_file, "-d": is_folder}.get(flag, True)
        return None  # what the repository lacks may be built or installed

    def _is_installed(self, word: Text) -> bool | None:
        """In a healthy play a program is there, unless that is the fault."""
        missing = programs.missing(self._shell, word)
        self._marks |= missing
        return None if self._shell.play.fault in word.marks and word.data else bool(word.data) and not missing

    def _binary(self, left: Text, how: str, right: Text) -> bool | None:
        if how in _NUMERIC:
            first, second = self._number(left), self._number(right)
            if first is not None and second is not None:
                return _NUMERIC[how](first, second)
            self._is_malformed |= (
                not self._is_modern and left.known and right.known and not self._shell.doubts(self._marks)
            )
            return None
        if self._is_modern and "nocasematch" in self._shell.state.options:
            return None
        if how == "=~":
            return self._search(left, right)
        if how in ("<", ">") and not self._is_modern and left.known and right.known:
            return left.data < right.data if how == "<" else left.data > right.data
        if how not in ("=", "==", "!="):
            return None
        if self._is_modern:
            same = glob_matches(left.data, right.data)
        else:
            same = left.data == right.data if left.known and right.known else None
        return None if same is None else same != (how == "!=")

    def _number(self, text: Text) -> int | None:
        if self._is_modern and text.data.isidentifier():
            text = parameters.element(self._shell, text.data)
            self._marks |= text.marks
        if self._is_modern and text.data.startswith("0"):
            return arithmetic.literal(text.data)
        return 0 if self._is_modern and not text.data else text.number

    def _search(self, text: Text, pattern: Text) -> bool | None:
        variables = self._shell.state.variables
        try:
            match = Regex(pattern.data).search(text.data)
        except TooHardError:
            variables["BASH_REMATCH"] = Variable({"0": text}, is_array=True).blurred()
            return None
        groups = (match[0], *match.groups("")) if match else ()
        variables["BASH_REMATCH"] = Variable({str(i): text.reading(g) for i, g in enumerate(groups)}, is_array=True)
        return match is not None
