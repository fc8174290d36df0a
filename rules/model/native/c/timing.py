"""Host clocks around kernels that nothing waits for. Source: "Asynchronous Concurrent Execution" in the CUDA guide."""

from collections.abc import Iterator

from msgspec import Struct

from rules.core.regex import regex
from rules.syntax.c_statements import Body, Branch, Repeat, Simple
from rules.syntax.c_tokens import Token, Tokens

_CLOCKS = ("now", "clock_gettime", "gettimeofday", "MPI_Wtime", "omp_get_wtime")
_QUEUES = regex(r"(cuda|hip)(LaunchKernel\w*|GraphLaunch|LaunchCooperativeKernel)|cuLaunchKernel")
_DOES_NOT_WAIT = regex(r"(cuda|hip)(GetLastError|PeekAtLastError)|dim3|size|data|get|sizeof|\w*CHECK\w*|\w+_cast")
_OF_THE_LAUNCH = regex(r"(?i)launch|overhead|enqueue|submit|dispatch|warm|cpu|host")


class Unwaited(Struct, frozen=True):
    start: Token
    launch: Token
    stop: Token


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
                    yield from self._simple(test)
                    yield from self.follow(then + otherwise)
                case Repeat(head, inner):
                    yield from self._simple(head) if not any(token.text in _CLOCKS for token in head) else ()
                    yield from self.follow(inner)

    def _simple(self, tokens: Tokens) -> Iterator[Unwaited]:
        words = [token.text for token in tokens]
        calls = [
            token for token, after in zip(tokens, words[1:], strict=False) if after == "(" and token.text.isidentifier()
        ]
        clock = next((call for call in calls if call.text in _CLOCKS), None)
        if clock and "{" not in words:
            named = (token.text for token in (*self.start, *tokens))
            if self.start and self.launch and not any(map(_OF_THE_LAUNCH.search, named)):
                yield Unwaited(self.start[0], self.launch, clock)
            self.start, self.launch = tokens, None
        elif "<<<" in words and "{" not in words:
            self.launch = tokens[0]
        elif queued := next((call for call in calls if _QUEUES.fullmatch(call.text)), None):
            self.launch = queued
        elif not all(_DOES_NOT_WAIT.fullmatch(call.text) for call in calls) or "{" in words:
            self.start, self.launch = (), None  # any other call may wait


def unwaited_launches(body: Body) -> Iterator[Unwaited]:
    return _Queue().follow(body)
