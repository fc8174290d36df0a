"""Switches that a run must turn on for a test not to be skipped: environment variables and pytest options."""

import ast
import posixpath
import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import Value
from rules.legacy.python.module import Definition, dotted, last_name, load
from rules.legacy.python.values import condition
from rules.legacy.suites.conditions import definition_of
from rules.legacy.suites.formulas import Atom, truth_in, truth_of
from rules.legacy.suites.guards import Guard, guards_of
from rules.legacy.suites.model import Test
from rules.model.runners.pytest.configuration import folders_above
from rules.model.world.tree import Environment
from rules.repo.project import Project

# Launchers, CI systems, images and secrets provide these, whatever the repository says.
_AMBIENT = regex(
    r"(CI|HOME|USER|PATH|DISPLAY|RANK|(GITHUB|GITLAB|BUILDKITE|CI|SLURM|OMPI|PMIX?|MASTER|LOCAL|WORLD|TORCHELASTIC|PYTEST"
    r"|CUDA|HIP|ROCM|ROCR|NVIDIA|NCCL|AWS)_\w*|\w*_(TOKEN|KEY|SECRET|PASSWORD|HOME|PATH|DIR|ROOT|URL|VERSION|ARCH\w*))"
)
OF_LAUNCHERS = ("RANK", "LOCAL_RANK", "WORLD_SIZE")


class Gate(Struct, frozen=True):
    switch: str
    """An environment variable's name, or an option with its dashes."""
    place: Place
    guard: Guard | None = None

    def shuts_out(self, env: Environment) -> bool | None:
        """Whether the test is skipped in an environment where nothing else is set."""
        return None if self.guard is None else _skips(self.guard, _Watched(env))


class _Watched(dict[str, Value[str]]):
    """An environment that remembers what it was asked for."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self.asked: list[str] = []

    def get(self, key: str, default: object = None) -> Value[str] | None:  # type: ignore[override]
        self.asked.append(key)
        return super().get(key)

    def __contains__(self, key: object) -> bool:
        self.asked.append(str(key))
        return super().__contains__(key)


def _skips(guard: Guard, env: _Watched) -> bool | None:
    def judge(atom: Atom) -> bool | None:
        if atom.fixed is not None or not isinstance(atom.node, ast.expr) or not _reads_environment(atom):
            return atom.fixed
        return condition(atom.module, atom.node, replace(atom.frame, env=env, assume=None))

    return truth_of(guard.formula, judge)


def _reads_environment(atom: Atom) -> bool:
    names = atom.module.source.within(atom.node, ast.Name, ast.Attribute, ast.Call)
    for module, node, _ in (definition_of(atom.module, name) for name in names):
        if re.search("env|flag", module.source.segment(node), re.IGNORECASE):
            return True
    return False


def gates_of(test: Test) -> list[Gate]:
    project = test.module.project
    gates = [gate for guard in guards_of(test) for gate in project.derived(_variables_of, guard)]
    for folder in folders_above(test.path):
        if wanted := project.derived(_option_gate, posixpath.join(folder, "conftest.py")):
            gates += [Gate(wanted[0], mark.place) for mark in test.marks if mark.name == wanted[1]]
    return gates


def _variables_of(project: Project, guard: Guard) -> list[Gate]:
    empty = _Watched({})
    if truth_in(guard.formula, {}) is not None or not _skips(guard, empty):
        return []
    names = list(dict.fromkeys(empty.asked))
    if len(names) != 1 or (_AMBIENT.fullmatch(names[0]) and names[0] not in OF_LAUNCHERS):
        return []
    return [Gate(names[0], guard.place, guard)]


def _option_gate(project: Project, path: str) -> tuple[str, str] | None:
    """The option and the mark of a hook that skips marked tests unless the option is given."""
    if "getoption" not in (project.text(path, needed=False) or "") or not (module := load(project, path)):
        return None
    hooks = (
        module.member(module.source.tree, name) for name in ("pytest_collection_modifyitems", "pytest_runtest_setup")
    )
    return next((gate for hook in hooks if hook for gate in _option_gates_in(hook)), None)


def _option_gates_in(hook: Definition) -> Iterator[tuple[str, str]]:
    source = hook.module.source
    calls = source.within(hook.node, ast.Call)
    options = [call for call in calls if last_name(call) == "getoption"]
    marks = [node.left for node in source.within(hook.node, ast.Compare) if _asks_for_keyword(node)]
    marks += [call.args[0] for call in calls if last_name(call) == "get_closest_marker" and call.args]
    skips = any(last_name(call) == "skip" for call in calls)
    if len(options) != 1 or len(marks) != 1 or not skips or not options[0].args:
        return
    option, mark, user = options[0].args[0], marks[0], source.parent(options[0])
    leaves_early = isinstance(user, ast.If) and isinstance(user.body[-1], ast.Return)
    is_negated = isinstance(user, ast.UnaryOp) and not source.within(hook.node, ast.Return)
    conditions = len(source.within(hook.node, ast.If)) + sum(
        len(each.values) - 1 for each in source.within(hook.node, ast.BoolOp)
    )
    if (
        (leaves_early or is_negated)
        and conditions == 2
        and isinstance(option, ast.Constant)
        and isinstance(mark, ast.Constant)
    ):
        yield f"--{str(option.value).lstrip('-').replace('_', '-')}", str(mark.value)


def _asks_for_keyword(node: ast.Compare) -> bool:
    return isinstance(node.ops[0], ast.In) and dotted(node.comparators[0]).endswith(".keywords")
