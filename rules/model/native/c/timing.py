"""Host clocks around kernels that nothing waits for. Source: "Asynchronous Concurrent Execution" in the CUDA guide."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from rules.core.regex import regex
from rules.syntax.c_statements import Body, Branch, Repeat, Simple, simples_in
from rules.syntax.c_tokens import Token, Tokens

_CLOCKS = ("now", "clock_gettime", "gettimeofday", "MPI_Wtime", "omp_get_wtime")
_QUEUES = regex(r"(cuda|hip)(LaunchKernel\w*|GraphLaunch|LaunchCooperativeKernel)|cuLaunchKernel")
_DOES_NOT_WAIT = regex(r"(cuda|hip)(GetLastError|PeekAtLastError)|dim3|size|data|get|sizeof|\w*CHECK\w*|\w+_cast")
_OF_THE_LAUNCH = regex(r"(?i)launch|overhead|enqueue|submit|dispatch|warm|cpu|host")


class Unwaited(Struct, frozen=True):
    start: Tokens
    launch: Token
    stop: Tokens


class _Queue:
    """What has happened since the last reading of a clock."""

    def __init__(self) -> None:
        self.start: Tokens = ()
        self.launch: Token | None = None

    def follow(self, body: Body) -> Iterator[Unwaited]:
        for item in body:
            match item:
                case Simple(tokens):
                    yield from self._simple(tokens)
                case Branch(_, test, then, otherwise):
                    self._condition(test)
                    yield from self.follow(then + otherwise)
                case Repeat(head, inner):
                    self._condition(head)
                    if self.launch and not any(token.text in (";", ":") for token in head):
                        self.start, self.launch = (), None  # a `while` may spin on what the kernel writes
                    yield from self.follow(inner)

    def _condition(self, tokens: Tokens) -> None:
        """A clock that is read there serves a deadline."""
        if not any(token.text in _CLOCKS for token in tokens):
            self._work(tokens)

    def _simple(self, tokens: Tokens) -> Iterator[Unwaited]:
        if not any(call.text in _CLOCKS for call in _calls(tokens)) or any(token.text == "{" for token in tokens):
            self._work(tokens)
            return
        if self.start and self.launch and not any(_OF_THE_LAUNCH.search(each.text) for each in (*self.start, *tokens)):
            yield Unwaited(self.start, self.launch, tokens)
        self.start, self.launch = tokens, None

    def _work(self, tokens: Tokens) -> None:
        words, calls = {token.text for token in tokens}, _calls(tokens)
        queued = tokens[0] if "<<<" in words else next((call for call in calls if _QUEUES.fullmatch(call.text)), None)
        if queued and "{" not in words:
            self.launch = queued
        elif "{" in words or not all(_DOES_NOT_WAIT.fullmatch(call.text) for call in calls):
            self.start, self.launch = (), None  # any other call may wait


def _calls(tokens: Tokens) -> list[Token]:
    return [token for token, after in pairwise(tokens) if after.text == "(" and token.text.isidentifier()]


def _holder(reading: Tokens) -> str:
    """The variable that takes the clock's value."""
    words = [token.text for token in reading]
    return words[words.index("=") - 1] if "=" in words else words[words.index("&") + 1] if "&" in words[:-1] else ""


def unwaited_launches(body: Body) -> Iterator[Unwaited]:
    """Only between two readings of which one is taken from the other."""
    for found in _Queue().follow(body):
        names = {_holder(found.start), _holder(found.stop)} - {""}
        words = ({token.text for token in tokens} for tokens in simples_in(body))
        if _holder(found.start) and any(names <= each and "-" in each for each in words):
            yield found
