"""Test cases that leave before any check, for want of something in the machine."""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from rules.core.regex import regex
from rules.model.native.c.frameworks import Case
from rules.model.native.c.macros import RUNTIME
from rules.model.native.c.program import CProgram
from rules.syntax.c_statements import Body, Branch, Repeat, Simple, is_string, simples_in
from rules.syntax.c_tokens import Token, Tokens

_CHECK = regex(r"(EXPECT|ASSERT|REQUIRE|CHECK|FAIL)(_|$)|ADD_FAILURE|GTEST_FAIL|throw$")
_LACKS = regex(
    r"(num|count|n|has|have)\w*(gpu|device)|(gpu|device)\w*count|support|capab|availab|peer|p2p|(?<!se)arch", re.I
)
_MAX_STATEMENTS = 40
_SAYS_SKIP = regex(r"\bskip", re.I)


class EarlyReturn(Struct, frozen=True):
    branch: Branch
    leave: Token
    """The `return`; or the `if`, for a case that checks nothing outside it."""


def early_return(program: CProgram, case: Case) -> EarlyReturn | None:
    body = program.body_of(case.definition)
    set_up = [tokens for each in program.definitions("SetUp")[:4] for tokens in simples_in(program.body_of(each))]
    before = [] if case.definition.name.text == "TEST" else set_up
    return next(_exits(program, body, before), None) or _all_inside(program, body, before)


def _all_inside(program: CProgram, body: Body, before: list[Tokens]) -> EarlyReturn | None:
    """To fall off the end is the same as to return."""
    match body:
        case (*start, Branch(opener, _, then, ()) as last) if all(isinstance(item, Simple) for item in start):
            earlier = list(simples_in(tuple(start)))
            words = [[token.text for token in tokens] for tokens in earlier]
            only_asks = all("(" not in each or any(map(_asks_for_device, each)) for each in words)
            checks = any(_CHECK.match(tokens[0].text) for tokens in simples_in(then))
            if only_asks and checks and _is_for_want(program, last, [*before, *earlier]):
                return EarlyReturn(last, opener)
    return None


def _exits(program: CProgram, body: Body, before: list[Tokens]) -> Iterator[EarlyReturn]:
    for item in body[:_MAX_STATEMENTS]:
        if isinstance(item, Branch) and not _judges(item.then):
            match item.then:
                case (*_, Simple([Token("return") as leave])) if _is_for_want(program, item, before):
                    yield EarlyReturn(item, leave)
            yield from _exits(program, item.then, before)
        elif isinstance(item, Branch) and item.opener.text == "SECTION":
            yield from _exits(program, item.then, before)
        if isinstance(item, Repeat) or _judges((item,)):
            return
        before = [*before, *simples_in((item,))]


def _judges(body: Body) -> bool:
    """It checks, skips, or holds a lambda that may. A check of a device query's status tests nothing yet."""
    for tokens in simples_in(body):
        words = [token.text for token in tokens]
        is_query = any(map(_asks_for_device, words[1:8]))
        is_lambda = "[" in words and "{" in words
        called = (word for word, after in pairwise([*words, "("]) if after == "(")
        if (
            is_lambda
            or (not is_query and any(map(_CHECK.match, words)))
            or any("skip" in w.lower() for w in called if w.isidentifier())
        ):
            return True
    return False


def _asks_for_device(word: str) -> bool:
    return bool(RUNTIME.match(word)) and "Get" in word and "Device" in word


def _is_for_want(program: CProgram, branch: Branch, before: list[Tokens]) -> bool:
    """By the condition, by what has set its variables, by the helpers that it calls, or by what the test says."""
    names = {token.text for token in branch.test if token.text.isidentifier()}
    if not names or any("rank" in name.lower() for name in names):
        return False
    said = (token.text for tokens in simples_in(branch.then) for token in tokens if is_string(token))
    if any(map(_LACKS.search, names)) or any(map(_SAYS_SKIP.search, said)):
        return True
    sources = [tokens for tokens in before if not names.isdisjoint(token.text for token in tokens)]
    sources += [helper.body for name in names if (helper := program.own_function(name))]
    words = (token.text for tokens in (branch.test, *sources) for token in tokens)
    return any(map(_asks_for_device, words))
