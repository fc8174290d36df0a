"""Conditions that compare one variable with one word. Two of them on a variable that stays as it is must agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase

from rules.syntax.shell import tree as sh

Guard = tuple[str, str]
"""A variable, and the word that it is."""
_EQUALS = {"==": True, "=": True, "!=": False}


def guarded_in(body: sh.Statement) -> dict[Guard, set[sh.Assign]]:
    """The assignments that run only under a guard whose variable is tested again, and is not set in between."""
    nodes = list(sh.walk(body))
    arms = [arm for node in nodes for arm in _arms_of(node)]
    tests = Counter(name for name, _ in {(guard[0], test) for guard, test, _ in arms})
    setters = (node for node in nodes if isinstance(node, sh.Simple | sh.Assign | sh.For))
    last_set = {name: node.place.line for node in setters for name in _set_by(node)}
    found: dict[Guard, set[sh.Assign]] = defaultdict(set)
    for (name, word), test, arm in arms:
        if tests[name] > 1 and last_set.get(name, 0) < test.place.line:
            found[name, word] |= {node for node in sh.walk(arm) if isinstance(node, sh.Assign)}
    return found


def _set_by(node: sh.Simple | sh.Assign | sh.For) -> list[str]:
    if not isinstance(node, sh.Simple):
        return [node.name]
    sets = node.program in ("read", "unset", "printf", "getopts", "mapfile")
    return [word.text for word in node.words if sets and isinstance(word, sh.Phrase)]


def _arms_of(node: sh.Syntax) -> Iterator[tuple[Guard, sh.Statement, sh.Statement]]:
    if isinstance(node, sh.Case) and (name := _variable(node.word)):
        words = ((_word(arm.patterns[0]), arm.body) for arm in node.arms if len(arm.patterns) == 1)
        yield from (((name, word), node, body) for word, body in words if word)
    elif isinstance(node, sh.If):
        for guard, equals in filter(None, _comparisons(node.condition)):
            yield guard, node, node.then if equals else sh.Block(node.place, ())


def holds(condition: sh.Statement, assumed: Guard) -> bool | None:
    answers = [
        (one[0] == assumed) == one[1] if one and one[0][0] == assumed[0] else None for one in _comparisons(condition)
    ]
    return False if False in answers else None if None in answers else True


def arms_taken(case: sh.Case, assumed: Guard) -> tuple[sh.CaseArm, ...] | None:
    """The one that matches, or none. None where that is not known."""
    patterns = [(arm, pattern) for arm in case.arms for pattern in arm.patterns]
    if _variable(case.word) != assumed[0] or not all(_word(one) or one.text == "*" for _, one in patterns):
        return None
    return tuple(arm for arm, one in patterns if fnmatchcase(assumed[1], _word(one) or "*"))[:1]


def _comparisons(condition: sh.Statement) -> list[tuple[Guard, bool] | None]:
    """The parts that must all hold, each with whether it asks for equality. None for any other."""
    match condition:
        case sh.Block(items=(only,)):
            return _comparisons(only)
        case sh.AndOr(operator="&&"):
            return _comparisons(condition.left) + _comparisons(condition.right)
        case sh.Conditional() if not any(word.text in ("||", "(") for word in condition.words):
            ends = [index for index, word in enumerate(condition.words) if word.text == "&&"]
            spans = zip([-1, *ends], [*ends, len(condition.words)], strict=True)
            return [_comparison(condition.words[start + 1 : end]) for start, end in spans]
        case sh.Simple(program="["):
            return [_comparison(condition.words[1:-1])]
    return [None]


def _comparison(words: tuple[sh.Phrase | sh.Assign, ...]) -> tuple[Guard, bool] | None:
    match words:
        case (sh.Phrase() as left, sh.Phrase(text=operator), sh.Phrase() as right) if operator in _EQUALS:
            name, word = _variable(left), _word(right)
            return ((name, word), _EQUALS[operator]) if name and word else None
    return None


def _variable(word: sh.Phrase) -> str:
    match [part for part in word.parts if not isinstance(part, sh.Literal) or part.text]:
        case [sh.Parameter(prefix="", index=None, operator="", name=name)] if name.isidentifier():
            return name
    return ""


def _word(word: sh.Phrase) -> str:
    """Empty unless it is plain text, and no pattern."""
    text = "".join(part.text if isinstance(part, sh.Literal) else "*" for part in word.parts)
    return "" if any(sign in text for sign in "*?[(") else text
