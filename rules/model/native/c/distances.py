"""What a test makes of the distance between a result and its reference."""

from rules.core.prose import code
from rules.core.regex import regex
from rules.model.native.c.playing import FAR, NAN, NEAR, play
from rules.model.native.c.program import CProgram
from rules.model.native.outcomes.notices import FalsePass, Notice, Topic
from rules.syntax.c_tokens import Definition, Tokens

_OF_AN_ERROR = regex(r"(?i)\b\w*(err(or)?s?|diff(erence)?|residual|r?mse)(\b|_)")


def blind_to_nan(program: CProgram, entry: Definition) -> Tokens:
    """The expression through which a test that fails on wrong values passes on NaN; empty if there is none."""
    far = play(program, entry, FAR)
    if not far.failed or play(program, entry, NEAR).failed:
        return ()
    nan = play(program, entry, NAN)
    is_noticed = nan.failed or nan.unsure or nan.cut_short or nan.minds_nan or nan.judges_otherwise
    return () if is_noticed else nan.drops_nan


def only_printed(program: CProgram) -> list[FalsePass]:
    """The program says how wrong its result is, and nothing else comes of that."""
    far = play(program, program.definitions("main")[0], FAR)
    may_count = far.failed or far.unsure or far.lingers or any(verdict.struck for verdict in far.verdicts)
    if may_count or far.cut_short or far.judges_otherwise:
        return []
    for line in far.printed:
        if line.struck and line.always and (word := _OF_AN_ERROR.search(line.text)):
            clause = f"prints its error ({code(line.place)}) and exits 0 however large that is"
            return [FalsePass(Notice(Topic.MISMATCH, line.text, word[0], line.place), known_as=clause)]
    return []
