"""Whether a file may work out a time from a count, going by its words. It only decides what is worth playing."""

from collections import defaultdict

from rules.checks.budgets.figures.counts import may_count_work
from rules.core.regex import Sign, regex

SETS_TIME = Sign(r"(?i)timeout|deadline|--time|(_s|secs?|seconds|minutes|cap|budget) ?=")
_PRODUCT = regex(r"(?:\(\(|\blet\b)(.{0,200}[*/].{0,80})")
_NAME = regex(r"[A-Za-z_]\w*")
_WORD = regex(r"[\w-]+")
_ASSIGNED = regex(r"(?<![\w-])(\w+)(?:\[[^]]{0,40}\])? ?[-+*/:]?=")
_COPY = regex(r"""(?<!\w)(\w+)="?\$(?!\(\()""")
_FUNCTION = regex(r"(?m)^\s*(?:function +([\w-]+)|([\w-]+) *\(\))")
_HANDS_ON = regex(r"""\b(echo|printf \S+) +"?\$[^>]*$|GITHUB_(ENV|OUTPUT)|\.sh\b|\b(srun|sbatch|salloc)\b""")


def script_may_compute_time(text: str) -> bool:
    """A product of a count, or a variable that it flows into, sets a time or is handed on to other code."""
    if not SETS_TIME.is_in(text):
        return False
    lines = text.replace("\\\n", " ").split("\n")
    products = ((line, _PRODUCT.search(line)) for line in lines)
    copies = set(_COPY.findall(text))
    factors = ((line, name) for line, found in products if found for name in _NAME.findall(found[1]))
    pending = list(dict.fromkeys(line for line, name in factors if name in copies or may_count_work(name)))
    users = defaultdict(list)
    for line in lines if pending else ():
        for name in set(_NAME.findall(line)):
            users[name].append(line)
    functions = {name for names in _FUNCTION.findall(text) for name in names}
    seen = set(pending)
    for line in pending:
        if SETS_TIME.is_in(line) or _HANDS_ON.search(line) or not functions.isdisjoint(_WORD.findall(line)):
            return True
        further = {user for name in _ASSIGNED.findall(line) for user in users.pop(name, ())} - seen
        seen |= further
        pending += further
    return False
