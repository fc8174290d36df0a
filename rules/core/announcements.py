"""Steps that a pull request may say it takes. Its reviewers then know, and a comment would only repeat it."""

from enum import Enum, auto

from rules.core.regex import regex

_MAX_DESCRIPTION = 10_000
_HIDDEN = regex(r"(?s)<!--.*?(?:-->|\Z)")
_SAME_SENTENCE = r"(?:[^.\n]|\.(?=\w)){0,60}?"
_DENIAL = regex(r"(?i)\b(no|not|never|without|nor|stop|un)\b[\w -]{0,20}$|n't[\w ]{0,20}$")
_SWITCHES_OFF = (
    r"\b(disabl|comment\w* out|(turn|switch)\w* off|deactivat|remov|drop|exclud|skip|(not|stop) run)\w* +"
    r"(\S*[^\s.,;] +){0,4}?\S{0,80}"
)


class Step(Enum):
    LOOSENS_BOUND = auto()
    RETIRES_TEST = auto()
    RETIRES_CHECK = auto()
    TOLERATES_FAILURE = auto()


def _either_order(verbs: str, objects: str) -> str:
    return rf"(?i)\b({verbs})\w*{_SAME_SENTENCE}({objects})|({objects}){_SAME_SENTENCE}\b({verbs})"


_WORDS = {
    Step.LOOSENS_BOUND: regex(
        _either_order(
            r"relax|loos|widen|wider|increas|bump|rais|larger|higher|adjust|updat|tun(e|ing)|lower|reduc"
            r"|fix|improv|chang",
            r"toleran|[ar]tols?\b|\btols?\b|threshold",
        )
    ),
    Step.RETIRES_TEST: regex(rf"(?i){_SWITCHES_OFF}(tests?(?![a-z])|suite|\bci\b|\bjob)|\bstop installing"),
    Step.RETIRES_CHECK: regex(rf"(?i){_SWITCHES_OFF}(assert|check|comparison)"),
    Step.TOLERATES_FAILURE: regex(
        rf"(?i)\bmake{_SAME_SENTENCE}\b(ci|tests?|jobs?)\b{_SAME_SENTENCE}\boptional|non[- ]?(blocking|gating|fatal)"
        rf"|continue[-_ ]on[-_ ]error|soft[-_ ]fail|\ballow\w*{_SAME_SENTENCE}(to fail|[ _]failure)"
    ),
}


_SYNC = regex(rf"(?i)\b(merg|sync|upgrad|updat|rebas|integrat)\w*{_SAME_SENTENCE}\bupstream\b")
_IS_OFF = regex(
    r"(?i)\b(until|temporar|for now|disabled|known (issue|bug|failure))"
    rf"|\b(not|never){_SAME_SENTENCE}\b(in|during|for) CI\b"
)
_OPENING = 400


def _start_and_title(description: str, length: int) -> str:
    """A pull request's title is the last line of its description."""
    title = description.rpartition("\n")[2]
    return f"{title[:_OPENING]}\n{description[:length]}"


def merges_upstream(description: str) -> bool:
    """A fork takes over another project's work, whose small matters are not its own to settle."""
    return bool(_SYNC.search(_start_and_title(description, _OPENING)))


def says_it_is_off(words: str) -> bool:
    """Whether a skip's reason or a docstring tells its readers that the test is switched off, or not for CI."""
    return bool(_IS_OFF.search(words[:_MAX_DESCRIPTION]))


def is_announced(step: Step, description: str) -> bool:
    text = _HIDDEN.sub("", _start_and_title(description, _MAX_DESCRIPTION))
    return any(not _DENIAL.search(text[: found.start()][-40:]) for found in _WORDS[step].finditer(text))
