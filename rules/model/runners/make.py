"""What a `make` command runs: each target once, its prerequisites first, and each recipe line in a shell of its own."""

import itertools
import re
from collections.abc import Iterator, Sequence

from rules.core.values import HOLE, Value
from rules.model.native.make.reader import Makefile, MakeRule, RecipeLine, makefile_in, read_makefile
from rules.model.runners.launching import run_below
from rules.model.shell.files import shell_flags
from rules.model.shell.run import Snippet, run_inline
from rules.model.world.context import Context
from rules.model.world.flags import Flags, assignments, flags_anywhere
from rules.model.world.outcome import Outcome
from rules.model.world.programs import Series, unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Environment, Kind, Loss, Node, Order

_VALUED = ("-C", "--directory", "-f", "--file", "--makefile", "-I", "--include-dir", "-o", "-W", "-E", "--eval")
"""From make(1), as are the options below."""
_FAILED = 2
_MAX_TARGETS = 300
_MAX_COMPILES = 2  # enough to show that a compile shares the job


def _arguments(argv: Sequence[Text]) -> tuple[Flags, list[Text]]:
    flags, operands = flags_anywhere(argv[1:], valued=_VALUED, optional=("-j", "-l", "-O"))
    flags.given += (
        ("-j", word) for before, word in itertools.pairwise(argv) if (before.data, word.data) == ("-j", "1")
    )
    return flags, [word for word in operands if not word.data.isdecimal()]


def _located(flags: Flags, context: Context) -> tuple[str | None, Context]:
    for folder in flags.all("-C", "--directory"):
        context = context.within(cwd=context.folder(folder.data))
    named = flags.get("-f", "--file", "--makefile")
    return context.locate(named.data) if named else makefile_in(context.project, context.cwd or ""), context


def makefile_of(node: Node, context: Context, has_toolkit: bool | None) -> tuple[Makefile, list[str]] | None:
    """What the command reads on a machine with or without a GPU toolkit, and its goals."""
    flags, operands = _arguments(node.argv)
    path, context = _located(flags, context)
    if path is None or context.cwd is None:
        return None
    makefile = _read(path, assignments(operands), context, has_toolkit)
    return makefile, [word.data for word in operands if "=" not in word.data] or [makefile.default_goal or ""]


def run_make(node: Node, context: Context) -> Outcome:
    flags, operands = _arguments(node.argv)
    if flags.has("-n", "--dry-run", "--just-print", "--recon", "-q", "--question", "-v", "--version"):
        return unknown_program(node, context)
    path, context = _located(flags, context)
    settings = assignments(operands)
    goals = [word.data for word in operands if "=" not in word.data]
    inner = context.entering(f"{path} {goals}")
    if path is None or context.cwd is None or inner is None:
        if goals == ["test"] and context.project.named("CMakeLists.txt"):
            return run_below(node, [Text("ctest")], context)
        if any(re.search("test|check", goal) for goal in goals):
            node.opaque = "the Makefile is not in the repository"
        return unknown_program(node, context)
    makefile = _read(path, settings, context)
    context.files.update(makefile.files)
    preset = (context.env.get("MAKEFLAGS", Text("")).data, makefile.expand(makefile.variables.get("MAKEFLAGS", "")))
    flags.given[:0] = _arguments([Text(word) for word in " ".join(("make", *preset)).split()])[0].given
    run = _Run(makefile, inner.within(env=settings), flags)
    for goal in goals or filter(None, [makefile.default_goal]):
        if HOLE in goal or makefile.rule_for(goal) is None:
            node.opaque = "the target is unknown"
        node.children += run.target(goal, {})
    if run.is_parallel:
        node.order = Order.PARALLEL
    run.lines.add(unknown_program(node, context))  # for what it builds, and for its echo of each line
    return run.lines.outcome(node, _FAILED)


def _is_built_file(rule: MakeRule) -> bool:
    compiles = any(re.search(r"-o +\S*\$[@(]|\$[({]AR[)}]", line.text) for line in rule.recipe)
    return compiles and len(rule.recipe) < 4 and not any("./" in line.text for line in rule.recipe)


def _read(path: str, settings: Environment, context: Context, has_toolkit: bool | None = None) -> Makefile:
    """Only the variables that its text names are passed in, so that most lanes share one reading."""
    project, folder = context.project, context.cwd or ""
    text = "".join(
        project.text(file, needed=False) or "" for file in project.derived(read_makefile, path, folder).files
    )
    overrides, environment = (
        tuple((name, word.data) for name, word in group.items() if name in text) for group in (settings, context.env)
    )
    return project.derived(read_makefile, path, folder, overrides, environment, has_toolkit)


class _Run:
    def __init__(self, makefile: Makefile, context: Context, flags: Flags) -> None:
        self.is_parallel = any(word.data != "1" for word in flags.all("-j", "--jobs")[-1:])
        self.lines = Series()
        self._keeps_going = flags.has("-k", "--keep-going")
        self._makefile = makefile
        self._context = context
        self._ignores_errors = flags.has("-i", "--ignore-errors")
        self._done: set[str] = set()
        self._compiles = 0

    def target(self, name: str, inherited: dict[str, str]) -> Iterator[Node]:
        if name in self._done or (rule := self._makefile.rule_for(name)) is None:
            return
        self._done.add(name)
        if _is_built_file(rule):
            self._compiles += 1
            if self._compiles > _MAX_COMPILES:
                return
        node = Node(kind=Kind.SCRIPT, name=name, place=rule.place, symbol=name)
        if len(self._done) - self._compiles > _MAX_TARGETS or not self._context.spend(3):
            node.opaque = "too much to follow"
        else:
            local = inherited | self._makefile.own_variables.get(name, {})
            needs = [found for word in rule.prerequisites for found in self.target(word, local)]
            if self.is_parallel and len(needs) > 1:
                needs = [Node(kind=Kind.GROUP, name="jobs", place=rule.place, children=needs, order=Order.PARALLEL)]
            node.children = [*needs, *self._recipe(rule, local)]
            if any(HOLE in word for word in rule.prerequisites) and re.search("test|check", name):
                node.opaque = "a prerequisite is unknown"
        if node.children or node.opaque:
            yield node

    def _recipe(self, rule: MakeRule, local: dict[str, str]) -> Iterator[Node]:
        makefile, needs = self._makefile, " ".join(rule.prerequisites)
        local = local | {"@": rule.target, "<": needs.partition(" ")[0], "^": needs, "?": needs, "*": rule.stem}
        env = {name: Value(makefile.expand(f"$({name})", local)) for name in sorted(makefile.exported)}
        context = self._context.within(env=env, symbol=rule.target)
        shell = makefile.expand(" ".join(makefile.variables.get(name, "") for name in ("SHELL", ".SHELLFLAGS")))
        options = shell_flags([*itertools.dropwhile(lambda word: not word.startswith("-"), shell.split())])[0]
        lines = [self._line(line, local) for line in rule.recipe]
        shells = [lines] if ".ONESHELL" in makefile.rules and lines else [[line] for line in lines]
        for group in shells:
            if not (self.lines.status.may_pass or self._keeps_going):
                return
            outcome = run_inline([snippet for snippet, _ in group], self.lines.after(context), options)
            node = outcome.node
            if group[0][1] or self._ignores_errors or ".IGNORE" in makefile.rules:
                node.loss = Loss("ignored-by-make", group[0][0].place)
            self.lines.add(outcome, counts=node.loss is None)
            if node.children or node.opaque:
                yield node

    def _line(self, line: RecipeLine, local: dict[str, str]) -> tuple[Snippet, bool]:
        """The line as the shell gets it, and whether `-` tells make to ignore its failure."""
        text = self._makefile.expand(line.text, local)
        prefix = text[: len(text) - len(text.lstrip("@-+ \t"))]
        text = re.sub(r"(?<!\\)\n[ \t]*[@+-]*", "\n", text.removeprefix(prefix))
        origins = self._makefile.origins
        used = tuple(origins[name] for name in re.findall(r"\$[({](\w+)", line.text) if name in origins)
        return Snippet(text, line.place, used), "-" in prefix
