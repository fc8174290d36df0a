"""Finds the assignments whose value no path reads. Any mention of a name that could be a read counts as one."""

from functools import lru_cache
from itertools import islice

from msgspec import Struct, field
from msgspec.structs import replace

from rules.core.marks import Gap
from rules.core.regex import regex
from rules.model.shell import guards
from rules.syntax.shell import tree as sh
from rules.syntax.shell.grouping import DECLARATIONS

Names = frozenset[str]
_WORD = regex(r"[A-Za-z_]\w*")
_QUOTED_READ = regex(r"\$\{?[#!]?([A-Za-z_]\w*)")
_READS_ANYTHING = ("eval", "source", ".", "envsubst", "compgen")
_ONLY_PRINT = ("echo", "printf")
EVERYTHING = "<everything>"
"""A sourced file or an `eval` may read any name."""
_VEIL = "?"
"""Before a live name, it says that only such a command may read it."""
_EXPORTED = "<exported>"
_MAX_GUARDS = 12


class Dead(Struct, frozen=True):
    assign: sh.Assign
    function: str
    is_local: bool
    overwritten_by: sh.Assign | None
    """None where nothing reads the variable again."""
    gaps: tuple[Gap, ...] = ()
    """The commands that might read it unseen."""


class _Scope(Struct):
    function: str
    locals: Names
    at_end: Names
    in_loops: Names = frozenset()
    assumed: guards.Guard | None = None
    assigns: list[sh.Assign] = field(default_factory=list)
    dead: dict[sh.Assign, Dead] = field(default_factory=dict)


class Liveness:
    def __init__(self, script: sh.Script, read_by_source: dict[sh.Simple, Names]) -> None:
        """`read_by_source` holds the names that each `source` command may read, where that is known."""
        self._nodes = list(sh.walk(script.body))
        self._read_by_source = read_by_source
        self._functions = {node.name: node for node in self._nodes if isinstance(node, sh.Function)}
        self._veiled = frozenset(_VEIL + node.name for node in self._nodes if isinstance(node, sh.Assign))
        self._in_function = {name: self._mentions(node.body) for name, node in self._functions.items()}
        self._set_by_functions = {
            node.name
            for function in self._functions.values()
            for node in sh.walk(function)
            if isinstance(node, sh.Assign) and node.name not in _locals(function)
        }
        self._always = self._read_at_any_time()
        self.dead: list[Dead] = []
        self.live: set[tuple[str, str]] = set()
        """The function and the name of each assignment whose value may be read."""
        self._gaps = tuple(
            Gap(node.place, "which variables this command reads is not known")
            for node in self._nodes
            if isinstance(node, sh.Simple | sh.Unparsed | sh.Conditional | sh.Calculate | sh.Phrase)
            and EVERYTHING in self._mentions(node)
        )
        self._follow(script.body, _Scope("", frozenset(), frozenset()))
        anywhere = self._reads(script.body)
        for name, function in self._functions.items():
            own = _locals(function)
            self._follow(function.body, _Scope(name, own, anywhere - own))
        # A value is not lost to a later one if nothing reads that either.
        self.dead = [
            dead if (dead.function, dead.assign.name) in self.live else replace(dead, overwritten_by=None)
            for dead in self.dead
        ]

    def _follow(self, body: sh.Statement, scope: _Scope) -> None:
        """Once for all paths, and once more for those of each guard, on which its own assignments lie."""
        self._scope = scope
        self._before(body, scope.at_end)
        shared = self._set_by_functions - scope.locals
        steady = ((guard, own) for guard, own in guards.guarded_in(body).items() if own and guard[0] not in shared)
        for guard, own in islice(steady, _MAX_GUARDS):
            self._scope = replace(scope, assumed=guard, assigns=[], dead={})
            self._before(body, scope.at_end)
            scope.dead = {assign: dead for assign, dead in self._scope.dead.items() if assign in own} | scope.dead
        self.dead += scope.dead.values()

    def _mentions(self, root: sh.Syntax) -> Names:
        names: set[str] = set()
        prose: set[sh.Part] = set()
        for node in sh.walk(root):
            if isinstance(node, sh.Parameter):
                names |= {node.name, EVERYTHING} if node.prefix == "!" and not node.index else {node.name}
            elif isinstance(node, sh.Literal) and node not in prose:
                names |= {*_WORD.findall(node.text), node.text}
            elif isinstance(node, sh.Assign) and (node.appends or node.index):
                names.add(node.name)
            elif isinstance(node, sh.Unparsed):
                names.add(EVERYTHING)
            elif isinstance(node, sh.Simple):
                if node.program in _ONLY_PRINT:
                    prose.update(part for word in node.words if isinstance(word, sh.Phrase) for part in word.parts)
                names |= self._read_unseen(node)
        return self._veiled.union(names) if EVERYTHING in names else frozenset(names)

    def _read_unseen(self, node: sh.Simple) -> Names:
        lists_variables = node.program in ("set", "declare") and all(_text(word) == "-p" for word in node.words[1:])
        if node.program in _READS_ANYTHING or lists_variables:
            return self._read_by_source.get(node, frozenset([EVERYTHING]))
        calls_unknown = "$" in node.program and "/" not in node.program
        return frozenset(self._functions) if calls_unknown else frozenset()

    def _reads(self, root: sh.Syntax) -> Names:
        """What it mentions, and what the functions that it names mention."""
        names, followed = set(self._mentions(root)), set[str]()
        while pending := (names & self._functions.keys()) - followed:
            followed |= pending
            names = names.union(*(self._in_function[name] - _locals(self._functions[name]) for name in pending))
        return frozenset(names)

    def _read_at_any_time(self) -> Names:
        """By traps and quoted code, and by every program once they are exported."""
        names: set[str] = set()
        for node in self._nodes:
            if isinstance(node, sh.Literal):
                names.update(_QUOTED_READ.findall(node.text))
            elif isinstance(node, sh.Simple) and node.program == "trap":
                names |= self._reads(node)
            elif isinstance(node, sh.Simple) and node.program in (*DECLARATIONS, "set"):
                flags = "".join(text for word in node.words if (text := _text(word)).startswith("-"))
                if node.program == "set":
                    names |= {_EXPORTED} if "a" in flags or "allexport" in map(_text, node.words) else set()
                elif node.program == "export" or "x" in flags or "n" in flags:
                    names |= {word.name if isinstance(word, sh.Assign) else word.text for word in node.words}
        return frozenset(names)

    def _before(self, node: sh.Statement | None, after: Names) -> Names:
        """The names that are live before the statement, given those that are live after it."""
        assumed = self._scope.assumed
        match node:
            case None | sh.Function():
                return after
            case sh.Simple():
                return self._before_simple(node, after)
            case sh.Block():
                for item in reversed(node.items):
                    after = self._before(item, after)
                return after
            case sh.If() if assumed and (holds := guards.holds(node.condition, assumed)) is not None:
                return self._before(node.condition, self._before(node.then if holds else node.otherwise, after))
            case sh.If():
                return self._before(
                    node.condition, self._before(node.then, after) | self._before(node.otherwise, after)
                )
            case sh.AndOr():
                return self._before(node.left, after | self._before(node.right, after))
            case sh.Case() if not any(arm.ending != ";;" for arm in node.arms):
                tested = (self._reads(word) for word in (node.word, *(p for arm in node.arms for p in arm.patterns)))
                taken = guards.arms_taken(node, assumed) if assumed else None
                has_default = any(pattern.text == "*" for arm in node.arms for pattern in arm.patterns)
                unmatched = frozenset() if has_default or taken else after
                arms = node.arms if taken is None else taken
                return unmatched.union(*tested, *(self._before(arm.body, after) for arm in arms))
            case sh.For() | sh.While():
                return self._before_loop(node, after)
            case sh.Redirected():
                return self._before(node.body, after).union(*map(self._reads, node.redirects))
        return after | self._reads(node)

    def _before_loop(self, node: sh.For | sh.While, after: Names) -> Names:
        outer, around = self._scope.in_loops, after | self._reads(node)
        self._scope.in_loops = outer | around
        self._before(node.body, around)
        self._scope.in_loops = outer
        return around

    def _before_simple(self, node: sh.Simple, after: Names) -> Names:
        scope = self._scope
        if node.program in ("break", "continue"):
            return after | scope.in_loops
        if node.program in ("exit", "return"):
            return scope.at_end | self._reads(node)
        if node.words and node.program not in DECLARATIONS:
            return after | self._reads(node)
        for assign in reversed([item for item in (*node.assignments, *node.words) if isinstance(item, sh.Assign)]):
            if not (assign.appends or assign.index):
                if {assign.name, _EXPORTED}.isdisjoint(live := after | self._always):
                    later = next((other for other in reversed(scope.assigns) if other.name == assign.name), None)
                    gaps = self._gaps if _VEIL + assign.name in live else ()
                    scope.dead[assign] = Dead(assign, scope.function, assign.name in scope.locals, later, gaps)
                else:
                    self.live.add((scope.function, assign.name))
                after -= {assign.name, _VEIL + assign.name}
                scope.assigns.append(assign)
            after |= self._reads(assign)
        return after


def _text(word: sh.Phrase | sh.Assign) -> str:
    return word.text if isinstance(word, sh.Phrase) else ""


@lru_cache(maxsize=1024)
def _locals(function: sh.Function) -> Names:
    declarations = (node for node in sh.walk(function) if isinstance(node, sh.Simple) and node.program == "local")
    names = [w.name if isinstance(w, sh.Assign) else w.text for node in declarations for w in node.words[1:]]
    return frozenset([*names, *(_VEIL + name for name in names)])
