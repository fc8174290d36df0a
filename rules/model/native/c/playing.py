"""Plays `main` or a test case, with every distance between two results set to one number.

Unknown checks hold, and each loop runs once. Only the harness's own functions are entered.
"""

import math
import re
from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE
from rules.model.native.c import frameworks
from rules.model.native.c.expressions import ASSIGNMENTS, declared_at, number_in, plain, position_of, weakest_operator
from rules.model.native.c.macros import RUNTIME
from rules.model.native.c.program import CProgram
from rules.model.native.c.values import COMPARISONS, NO_ROOTS, Roots, Value, combined, greater, mixed
from rules.syntax.c_statements import Body, Branch, Repeat, Simple, is_string, place_of, simples_in
from rules.syntax.c_tokens import Definition, Tokens, closing, outermost, split

NEAR, FAR, NAN = 0.0, 1e30, math.nan
_FUEL = 200_000
_MAX_DEPTH = 5
_REALS = ("float", "double", "half", "__half", "__nv_bfloat16")
_WHOLE = regex(r"u?int(\d+_t)?|unsigned|long|short|char|size_t")
_CASTS = regex(r"\w+_cast|float|double|__\w+2float|l?l?round|sqrtf?")
_MAGNITUDES = ("abs", "fabs", "fabsf", "fabsl")
_MINDS_NAN = regex(r"(?i)nan|finite|isinf|isnormal|fpclassify")
_SHAPES = ("size", "length", "empty", "numel", "sizeof", "atoi", "atol", "atof", "stoi", "stod", "strcmp", "getenv")
_PRINTS = regex(r"f?printf|print(ln)?|f?puts|c(out|err|log)|INFO|CAPTURE|WARN")
_OF_TIME = regex(r"(?i)time|elapsed|clock|latenc|durat")


class Verdict(Struct, frozen=True):
    """A place where the program may fail on what it has computed."""

    name: str
    place: Place
    roots: Roots
    struck: bool


class Printed(Struct, frozen=True):
    text: str
    place: Place
    struck: bool
    always: bool
    verdicts: int
    """How many came before."""


class Run(Struct):
    failed: bool = False
    """The fault makes it fail."""
    unsure: bool = False
    """What follows from the fault goes where it cannot be followed."""
    lingers: bool = False
    """It is left in a global or a member, where code that is not followed may find it."""
    cut_short: bool = False
    compared: Roots = NO_ROOTS
    """The data between which distances are taken."""
    minds_nan: bool = False
    drops_nan: Tokens = ()
    """The first expression that makes something else of a NaN."""
    verdicts: list[Verdict] = field(default_factory=list)
    printed: list[Printed] = field(default_factory=list)
    dropped: list[Tokens] = field(default_factory=list)
    """The calls of the harness's predicates whose answer nothing takes."""

    @property
    def judges_otherwise(self) -> bool:
        """Whether the compared data is also checked in some other way."""
        return any(verdict.roots & self.compared for verdict in self.verdicts)


class _Leaves(Exception):  # noqa: N818 - it is control flow, not an error
    def __init__(self, how: str, value: Value = Value()) -> None:  # noqa: B008 - immutable
        self.how, self.value = how, value


class _EndError(Exception):
    """The run is over."""


class _Frame(Struct):
    variables: dict[str, Value]
    pointers: set[str] = field(default_factory=set)
    control: Value = Value()
    """What the way here depends on."""
    passed: Roots = NO_ROOTS
    """What the early returns that were not taken depend on."""


def play(program: CProgram, entry: Definition, distance: float) -> Run:
    player = _Player(program, distance)
    try:
        player.enter(entry, [Value()] * len(entry.parameters))
    except _Leaves as leaving:
        player.run.cut_short = leaving.value.number != 0
    except (_EndError, RecursionError):
        player.run.cut_short = not player.run.failed
    return player.run


def _is_real(tokens: Tokens) -> bool:
    return any(token.text in _REALS for token in tokens)


def _typed(value: Value, declaration: Tokens) -> Value:
    is_real = _is_real(declaration)
    is_whole = not is_real and any(_WHOLE.fullmatch(token.text) for token in declaration)
    return replace(value, real=not is_whole and (is_real or value.real), whole=is_whole or value.whole)


def _assigned(body: Body) -> Iterator[tuple[str, bool]]:
    """Each name, and whether it counts up, and so has started at 0."""
    for tokens in simples_in(body):
        if (at := position_of(tokens, *ASSIGNMENTS, "++", "--")) is not None and declared_at(plain(tokens)) is None:
            yield (
                next((token.text for token in tokens if token.text.isidentifier()), ""),
                tokens[at].text in ("++", "+="),
            )


def _may_end(body: Body) -> bool:
    words = (token.text for tokens in simples_in(body) for token in tokens[:3])
    return any(
        word in ("return", "throw", "goto", *frameworks.EXITS) or frameworks.MAY_CHECK.search(word) for word in words
    )


class _Player:
    def __init__(self, program: CProgram, distance: float) -> None:
        self.run = Run()
        self._program, self._distance = program, distance
        self._frames: list[_Frame] = []
        self._globals: dict[str, Value] = {}
        self._guesses = 0
        self._fuel = _FUEL

    @property
    def _frame(self) -> _Frame:
        return self._frames[-1]

    def enter(self, function: Definition, given: list[Value]) -> tuple[Value, _Frame]:
        frame = _Frame({}, control=self._frame.control if self._frames else Value())
        for parameter, value in zip(function.parameters, given, strict=False):
            if (at := declared_at(words := plain(parameter))) is not None:
                frame.variables[words[at].text] = _typed(value, parameter)
                frame.pointers.update(words[at].text for token in words if token.text in ("*", "["))
        self._frames.append(frame)
        try:
            self._body(self._program.body_of(function))
        except _Leaves as leaving:
            if leaving.how == "exit":
                raise
            return replace(leaving.value, roots=leaving.value.roots | frame.passed), frame
        finally:
            self._frames.pop()
        return Value(), frame

    def _body(self, body: Body) -> None:
        for item in body:
            match item:
                case Simple(tokens):
                    self._simple(tokens)
                case Branch():
                    self._branch(item)
                case Repeat():
                    self._loop(item)

    def _branch(self, branch: Branch) -> None:
        frame, words = self._frame, [token.text for token in branch.test if token.text != "!"]
        is_null_check = len(words) == 1 and words[0] in frame.pointers
        test = Value() if is_null_check else self._value(plain(branch.test))
        if not test.struck and (test.number is None or test.roots):
            self._guess(branch, test)
            return
        self.run.unsure |= test.number is None
        outer, arms = frame.control, branch.then + branch.otherwise
        ends = test.struck and _may_end(arms)
        if ends:
            self._note("if", branch.test, test)
        frame.control = mixed((outer, test))
        self._body(branch.then if test.number else branch.otherwise)
        for name, is_counter in _assigned(arms) if test.struck else ():
            self._store(name, frame.variables.get(name) or self._globals.get(name, Value(0 if is_counter else None)))
        frame.control = replace(outer, struck=outer.struck or ends)

    def _guess(self, branch: Branch, test: Value) -> None:
        """Takes both ways. One that leaves is given up for one that goes on, unless the fault has a part in it."""
        frame = self._frame
        before, outer = frame.variables, frame.control
        states: list[dict[str, Value]] = []
        left: list[_Leaves] = []
        self._guesses += 1
        for arm in (branch.then, branch.otherwise):
            frame.variables, frame.control = dict(before), Value(roots=outer.roots | test.roots)
            try:
                self._body(arm)
                states.append(frame.variables)
            except _Leaves as leaving:
                left.append(leaving)
                frame.passed |= test.roots | leaving.value.roots
        self._guesses -= 1
        frame.control, self._fuel = outer, self._fuel - len(before) // 8
        left.sort(key=lambda leaving: (not leaving.value.struck, leaving.how == "exit"))
        if left and (not states or left[0].value.struck):
            raise left[0]
        frame.variables = states[-1]
        for name, value in states[0].items():
            if (other := frame.variables.get(name, value)) != value:
                kept = value if value.struck and (not other.struck or other == before.get(name)) else other
                frame.variables[name] = replace(kept, roots=value.roots | other.roots)

    def _loop(self, loop: Repeat) -> None:
        frame, head = self._frame, plain(loop.head)
        if (at := declared_at(head)) is not None:
            colon = position_of(head, ":")
            frame.variables[head[at].text] = Value() if colon is None else self._value(head[colon + 1 :])
        before = dict(frame.variables)
        try:
            self._body(loop.body)
        except _Leaves as leaving:
            if leaving.how not in ("break", "continue"):
                raise
        # A loop that goes on until a distance is small is a solver's.
        self.run.unsure |= any(frame.variables.get(token.text, Value()).struck for token in head)
        for name, value in frame.variables.items():
            if not value.struck and value.number is not None and value.number != before.get(name, value).number:
                frame.variables[name] = self._data(name, value)

    def _simple(self, written: Tokens) -> None:
        tokens = plain(written)
        first = tokens[0].text if tokens else ""
        if first in ("break", "continue"):
            raise _Leaves(first)
        if first == "goto":
            raise _Leaves("return", Value(struck=self._frame.control.struck, roots=self._frame.control.roots))
        if first == "return":
            value = self._controlled(self._value(tokens[1:]))
            if len(self._frames) == 1 and tokens[1:]:
                self._exit("return", tokens, value)
            raise _Leaves("return", value)
        if first == "throw":
            self._exit(first, tokens, Value(1))
        elif _PRINTS.fullmatch(first):
            self._print(tokens)
        elif (at := declared_at(tokens)) is not None:
            self._frame.pointers.update(tokens[at].text for token in tokens[:at] if token.text == "*")
            for declarator in filter(None, split(tokens[at:])):
                self._declare(declarator, written[: written.index(tokens[at]) + 1])
        elif tokens:
            self._effect(tokens)

    def _declare(self, declarator: Tokens, kind: Tokens) -> None:
        name, cut = next((t.text for t in declarator if t.text.isidentifier()), ""), position_of(declarator, "=")
        value = self._value(declarator[cut + 1 :]) if cut else self._unknown(declarator[1:], name)
        if not (value.struck or value.between) and value.number is None and value.roots:
            value = self._data(name, value)
        self._frame.variables[name] = _typed(value, kind)

    def _data(self, name: str, value: Value) -> Value:
        label = f"{name} {len(self._frames)}"
        return replace(value, number=None, own=value.own or label, roots=value.roots | {label}, between=NO_ROOTS)

    def _effect(self, tokens: Tokens) -> None:
        cut = position_of(tokens, *ASSIGNMENTS, "++", "--")
        if cut is None:
            stream = position_of(tokens, "<<")
            if stream and not frameworks.MAY_CHECK.search(tokens[0].text):
                self._print(tokens)
            elif weakest_operator(tokens[:stream]):  # what is left of a macro of the project's own
                self._note("check", tokens, self._unknown(tokens))
            else:
                self._value(tokens[:stream], is_used=False)
            return
        symbol, target = tokens[cut].text, tokens[:cut] or tokens[1:]
        value = Value(1) if symbol in ("++", "--") else self._value(tokens[cut + 1 :])
        if symbol in ("++", "+=") and len(target) == 1:
            self._globals.setdefault(target[0].text, Value(0))
        if symbol != "=":
            value = combined(symbol[0], self._value(target), value)
        if len(target) == 1:
            self._store(target[0].text, value)
        else:
            self.run.unsure |= self._controlled(value).struck
            self._forget(target[:1] if target and target[0].text != "*" else target[1:2], self._controlled(value))

    def _store(self, name: str, value: Value) -> None:
        frame, value = self._frame, self._controlled(value)
        if name not in frame.variables:
            held = self._globals.get(name, Value())
            self.run.lingers |= value.struck
            self._globals[name] = value if value.struck else replace(held, roots=held.roots | value.roots | {name})
            return
        frame.variables[name] = replace(value, real=value.real or frame.variables.get(name, value).real)

    def _forget(self, tokens: Tokens, source: Value) -> None:
        """The variables among these tokens may have been written."""
        variables = self._frame.variables
        for name in (token.text for token in tokens if not variables.get(token.text, Value(struck=True)).struck):
            variables[name] = self._data(name, replace(variables[name], roots=variables[name].roots | source.roots))

    def _controlled(self, value: Value) -> Value:
        control = self._frame.control
        return replace(value, struck=value.struck or control.struck, roots=value.roots | control.roots)

    def _note(self, name: str, tokens: Tokens, value: Value) -> None:
        value = self._controlled(value)
        if value.roots or value.struck or name == "assert":
            self.run.verdicts.append(Verdict(name, place_of(tokens), value.roots, value.struck))

    def _exit(self, name: str, tokens: Tokens, status: Value) -> None:
        if status.number != 0 or status.struck or status.roots:
            self._note(name, tokens, status)
        self._fail_if(status, self._controlled(status).struck)
        raise _Leaves("exit", replace(status, number=status.number or 0, struck=self._controlled(status).struck))

    def _fail_if(self, failure: Value, is_struck: bool) -> None:
        self.run.unsure |= failure.struck and failure.number is None
        if is_struck and failure.number:
            self.run.failed = True
            raise _EndError

    def _print(self, tokens: Tokens) -> None:
        parts = split(tokens, "<<")[1:] or split(tokens[2:-1])
        is_struck = any([self._value(part).struck for part in parts])  # noqa: C419 - each may take a distance
        texts = (re.sub(r"\\.", " ", token.text.strip('"')) if is_string(token) else HOLE for token in tokens)
        text = " ".join(re.sub(f"{HOLE}+", HOLE, "".join(texts)).strip(HOLE).split())
        always = not (self._guesses or self._frame.control.struck or any(token.text == "?" for token in tokens))
        self.run.printed.append(Printed(text, place_of(tokens), is_struck, always, len(self.run.verdicts)))

    def _value(self, tokens: Tokens, *, is_used: bool = True) -> Value:
        self._fuel -= len(tokens) + 1
        if self._fuel < 0:
            raise _EndError
        if not tokens:
            return Value()
        if position_of(tokens, *ASSIGNMENTS, ";", "{", "<<<") is not None:
            return self._unknown(tokens)
        if (ask := position_of(tokens, "?")) and (colon := position_of(tokens[ask:], ":")):
            return self._chosen(tokens[:ask], tokens[ask + 1 : ask + colon], tokens[ask + colon + 1 :])
        if at := weakest_operator(tokens):
            return self._binary(tokens, at)
        first, last = tokens[0].text, [*outermost(tokens)][-1]
        if first == "!":
            return combined("==", self._value(tokens[1:]), Value(0))
        if first == "-":
            inner = self._value(tokens[1:])
            return inner if inner.number is None else replace(inner, number=-inner.number)
        if first in ("*", "&", "+"):
            return self._value(tokens[1:])
        if first == "(" and (end := closing(tokens, 0)) + 1 >= len(tokens):
            return self._value(tokens[1:end])
        if first == "(" and all(re.fullmatch(r"\w+|\*", token.text) for token in tokens[1:end]):
            inner = self._value(tokens[end + 1 :])
            return replace(inner, real=inner.real or _is_real(tokens[1:end]))
        if len(tokens) == 1:
            return self._atom(first)
        if last == 1 and tokens[1].text == "(":
            return self._call(tokens, is_used)
        return self._part(tokens)

    def _atom(self, word: str) -> Value:
        if not word.isidentifier():
            return Value(number_in(word), real=word[0] in ".0123456789" and "." in word)
        if held := self._frame.variables.get(word) or self._globals.get(word):
            return held
        if (constant := self._program.constant(word)) is not None or word.isupper() or RUNTIME.match(word):
            return Value(constant)
        return Value(own=word, roots=frozenset([word]))

    def _part(self, tokens: Tokens) -> Value:
        """An element, a member, or what a method returns."""
        tops = [tokens[at].text for at in outermost(tokens)]
        if tops[-2:-1] and tops[-2] in _SHAPES:
            return Value()
        whole = self._atom(tokens[0].text)
        rest = self._unknown(tokens[1:]) if "(" in tops else Value()
        self.run.unsure |= whole.struck
        return replace(whole, number=None, roots=whole.roots | rest.roots)

    def _chosen(self, test: Tokens, then: Tokens, otherwise: Tokens) -> Value:
        holds, first, second = map(self._value, (test, then, otherwise))
        everything = mixed((holds, first, second))
        if holds.number is not None and (holds.struck or not holds.roots):
            return replace(first if holds.number else second, struck=everything.struck, roots=everything.roots)
        if not holds.struck and first.struck and second.struck:
            return first
        return everything

    def _binary(self, tokens: Tokens, at: int) -> Value:
        symbol, left, right = tokens[at].text, self._value(tokens[:at]), self._value(tokens[at + 1 :])
        if symbol == "*" and left.between and left.between == right.between:
            return self._distance_of(left) or mixed((left, right))
        if symbol in COMPARISONS:
            if tokens[-1].text in ("NULL", "nullptr"):
                return Value()
            self.run.minds_nan |= [t.text for t in tokens[:at]] == [t.text for t in tokens[at + 1 :]]
            self._may_drop_nan(tokens, left, right)
        return combined(symbol, left, right)

    def _may_drop_nan(self, tokens: Tokens, *operands: Value) -> None:
        if not self.run.drops_nan and any(operand.is_nan for operand in operands):
            self.run.drops_nan = tokens

    def _distance_of(self, difference: Value) -> Value | None:
        if not (difference.between and difference.real) or any(map(_OF_TIME.search, difference.roots)):
            return None
        self.run.compared |= difference.between
        return Value(self._distance, struck=True, real=True)

    def _call(self, tokens: Tokens, is_used: bool) -> Value:
        name, arguments = tokens[0].text, split(tokens[2:-1])
        given = [self._value(argument) for argument in arguments]
        if name in frameworks.EXITS or name in frameworks.FAILS:
            self._exit(name, tokens, given[0] if given and name in frameworks.EXITS else Value(1))
        if given and (known := self._library(name, tokens, given)):
            return known
        if function := self._program.own_function(name) if len(self._frames) < _MAX_DEPTH else None:
            result, callee = self.enter(function, given)
            if not is_used and function.result == "bool" and (result.roots or result.struck):
                self.run.dropped.append(tokens)
            for parameter, argument in zip(function.parameters, arguments, strict=False):
                self._write_back(plain(parameter), argument, callee)
            return result
        everything = mixed(given)
        self.run.unsure |= everything.struck
        is_status = bool(RUNTIME.match(name))
        for argument in (each for each in arguments if len(each) == 1 or (len(each) == 2 and each[0].text == "&")):
            if is_status and len(argument) == 2 and "Get" in name:
                self._frame.variables[argument[1].text] = Value()  # it tells of the machine
            else:
                self._forget(argument, Value())
        result = Value() if is_status else self._data(f"{name}:{tokens[0].line}", everything)
        if not is_used and frameworks.MAY_CHECK.search(name) and not (is_status or (given and not everything.roots)):
            self._note(name, tokens, result)
        return result

    def _write_back(self, parameter: Tokens, argument: Tokens, callee: _Frame) -> None:
        words, at = [token.text for token in parameter], declared_at(parameter)
        if at is None or "const" in words or not {"*", "&"} & set(words):
            return
        left = callee.variables.get(words[at], Value())
        if left.struck and len(argument) == 1:
            self._store(argument[0].text, left)
        else:
            self.run.unsure |= left.struck
            self._forget(argument[-1:], Value())

    def _library(self, name: str, tokens: Tokens, given: list[Value]) -> Value | None:
        first = given[0]
        if _MINDS_NAN.search(name):
            self.run.minds_nan = True
        elif name in _SHAPES:
            return Value()
        elif _CASTS.fullmatch(name):
            return replace(first, real=True)
        elif name in _MAGNITUDES or name in ("pow", "powf"):
            return self._distance_of(replace(first, real=first.real or name != "abs")) or first
        elif name in ("max", "fmax", "fmaxf") and len(given) == 2:
            result = greater(name, *given) if mixed(given).struck else mixed(given)
            self._may_drop_nan(tokens, *(() if result.is_nan else given))
            return result
        elif (failure := _failure(name, given)) is not None:
            self._note(name, tokens, failure)
            self._fail_if(failure, failure.struck)
            if failure.number and not failure.roots:  # as `assert(false)` is
                self._exit(name, tokens, failure)
            return Value()
        return None

    def _unknown(self, tokens: Tokens, name: str = "") -> Value:
        """Code that is not followed, such as a lambda, may read and write whatever it names."""
        words = [token for token in tokens if token.text.isidentifier()]
        everything = mixed(self._frame.variables.get(word.text, Value()) for word in words)
        self.run.unsure |= everything.struck
        self.run.minds_nan |= any(_MINDS_NAN.search(word.text) for word in words)
        result = (
            self._data(name or f"code:{tokens[0].line}", Value() if name else everything) if tokens or name else Value()
        )
        if any(frameworks.MAY_CHECK.search(word.text) or word.text in ("throw", "exit") for word in words):
            self._note("check", tokens, result)
        if not name:
            self._forget(words, Value())
        return result


def _failure(name: str, given: list[Value]) -> Value | None:
    """Whether this check fails; None for what is no known check."""
    if relation := frameworks.COMPARES.fullmatch(name) if len(given) == 2 else None:
        return combined("==", combined(frameworks.RELATIONS[relation[1]], *given), Value(0))
    if frameworks.HOLDS.fullmatch(name):
        return combined("==", given[0], Value(0))
    return combined("!=", given[0], Value(0)) if frameworks.DOES_NOT_HOLD.fullmatch(name) else None
