"""What `vacuous-check` says of each flaw. Numbered blanks are the code that a flaw quotes."""

from msgspec import Struct

from rules.facts.vacuities import Flaw


class Wording(Struct, frozen=True):
    subject: str
    gist: str
    message: str
    is_medium: bool = False


def _misuse(subject: str, message: str) -> Wording:
    return Wording(subject, "a check has no effect", message, is_medium=True)


_DROPPED = "dropped comparison", "a comparison's result is thrown away"
_UNASSERTED = "unasserted verdict", "a mismatch does not fail the test"
_OF_HELPER = "result of {0}", "{0} does not raise, and a mismatch passes"
_SWALLOWED = "swallowed assertion", "a failed assertion is caught and the test passes"
_AS_MESSAGE = "expected value as message", "an assertion is given an expected value, and ignores it"
_ITSELF = "compared with itself", "a value is compared with itself"
_COMMENTED = "commented-out assertion", "an assertion is commented out"
_ONE_SIDE = (
    "so a wrong value cannot fail this check. Should one side be the reference, or a copy taken before the call?"
)

ALWAYS_TRUE = {
    "tuple": "a tuple, which is true whatever it holds",
    "list": "a list, which is true whatever its items are",
    "generator": "a generator, which is true whatever it would yield",
    "string": "a string, which is always true",
    "method": "a method that is never called, which is always true",
    "or": "an `or` with a constant, which is always true",
}
WORDING = {
    Flaw.DROPPED: Wording(
        *_DROPPED, "{0} is worked out and thrown away, so a mismatch passes. Put `assert` before it."
    ),
    Flaw.NEVER_RAISED: Wording(*_DROPPED, "{0} is made and thrown away, so a mismatch passes. Put `raise` before it."),
    Flaw.UNASSERTED: Wording(*_UNASSERTED, "The result of {0} is never asserted, so a mismatch passes. Assert it?"),
    Flaw.OVERWRITTEN: Wording(
        "overwritten verdict",
        "only the last round's comparison counts",
        "Each round overwrites {0}, so a mismatch in any round but the last passes. Assert it inside the loop?",
        is_medium=True,
    ),
    Flaw.RETURNED: Wording(
        *_UNASSERTED,
        "The result of {0} is returned, and pytest does not fail a test for what it returns, so a mismatch passes. "
        "Assert it?",
    ),
    Flaw.PRINTED: Wording(
        "printed failure",
        "a mismatch is only printed",
        "{0} decides only what is printed, so the test passes while its log reports a failure. Assert it instead?",
    ),
    Flaw.HELPER_RETURNS: Wording(
        *_OF_HELPER,
        "{0} ({other}) only returns what it finds, and nothing acts on the result of {calls}. Wrong values pass. "
        "Assert on the result?",
        is_medium=True,
    ),
    Flaw.HELPER_PRINTS: Wording(
        *_OF_HELPER,
        "{0} ({other}) only prints the difference, and nothing else judges the values of {calls}. Wrong values pass. "
        "Assert that they are close?",
        is_medium=True,
    ),
    Flaw.SWALLOWED: Wording(
        *_SWALLOWED,
        "This catches the error from the check at {other} and goes on, so a failed check passes. Re-raise it, or move "
        "the check out of this block?",
    ),
    Flaw.IN_THREAD: Wording(
        "assertion in a worker",
        "a failed assertion in a worker does not fail the test",
        "The check at {other} runs in a worker that is started here, and nothing collects its error, so a failed check "
        "passes. Raise it here, as `Future.result()` does?",
    ),
    Flaw.BLIND_TO_NAN: Wording(
        "blind to NaN",
        "a NaN result passes the comparison",
        "{0} is false for NaN, so a result full of NaN counts as a match and passes. Test that the error is within "
        "the tolerance instead.",
        is_medium=True,
    ),
    Flaw.ALWAYS_TRUE: Wording(
        "always true: {kind}", "an assertion is always true", "This asserts {what}, so it cannot fail. {remedy}"
    ),
    Flaw.COMMA_FOR_EQUALS: Wording(
        *_AS_MESSAGE,
        "{0} is only the message of this assertion, and nothing is compared with it. Was `==` meant in place of the "
        "comma?",
    ),
    Flaw.TRUE_FOR_EQUAL: Wording(
        *_AS_MESSAGE,
        "`assertTrue` takes {0} as its message and compares nothing with it, so any value but zero or an empty one "
        "passes. Use `assertEqual`.",
    ),
    Flaw.ITSELF: Wording(*_ITSELF, f"{{0}} is compared with itself, {_ONE_SIDE}"),
    Flaw.ALIAS: Wording(*_ITSELF, f"{{0}} and {{1}} are the same tensor, {_ONE_SIDE}"),
    Flaw.COMMENTED_OUT: Wording(
        *_COMMENTED,
        "This assertion is commented out, and nothing else checks {names}, so wrong results pass. Restore it, or mark "
        "the test `xfail` until it holds?",
    ),
    Flaw.SWITCHED_OFF: Wording(
        *_COMMENTED,
        "This change comments out an assertion, and the test goes on passing without it. Restore it, or move it to a "
        "test that is marked `xfail` until it holds?",
        is_medium=True,
    ),
    Flaw.UNCALLED_METHOD: _misuse("idle {0}", "{0} is never called, so it checks nothing. Add the parentheses."),
    Flaw.IDLE_CONTEXT: _misuse(
        "idle {0}", "{0} only makes a context manager here, so no error is expected of anything. Put it in a `with`."
    ),
    Flaw.IDLE_APPROX: _misuse("idle {0}", "{0} compares nothing by itself. Assert that the result equals it."),
    Flaw.NOT_JOINED: _misuse(
        "idle {0}", "{0} with `join=False` returns at once, and nothing joins it, so a failing rank goes unnoticed."
    ),
    Flaw.MADE_UP_METHOD: _misuse(
        "made-up method of a mock", "A mock has no {0}: it makes one up, which checks nothing. Use {1}."
    ),
    Flaw.AFTER_THE_ERROR: _misuse(
        "check after the error", "The expected error leaves the block before this line, so it never runs. Dedent it."
    ),
    Flaw.RETURNED_FALSE: _misuse(
        "returned failure",
        "pytest does not fail a test for what it returns, so this path passes. Fail it, or skip it?",
    ),
    Flaw.UNCALLED_BODY: _misuse("uncalled body", "{0} is never called, so its checks do not run. Call it?"),
}
