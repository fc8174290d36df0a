"""Whether a value is the rank among all nodes."""

import ast
import re
from collections.abc import Iterator

from msgspec import Struct

from rules.core.regex import regex
from rules.legacy.libraries import GLOBAL_RANK_VARIABLES, Trait
from rules.legacy.python.flow import calls_with, run_by, sources, traits
from rules.legacy.python.module import Module, argument, dotted, last_name
from rules.legacy.python.scopes import How

_MAX_VALUES = 40
_NODE_INDEX = regex(r"node_?(rank|id|index|idx)|machine_rank|^nr$", re.I)


class Rank(Struct, frozen=True):
    module: Module
    origin: ast.expr
    variable: str = ""
    """The environment variable that holds it, if one does."""
    asks_the_group: bool = False
    """It comes from a process group, which something else may have spawned on one node."""
    counts_nodes: bool = False
    """It is computed from the node's index."""


def bare(node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name("int" | "str"), [inner]) | ast.JoinedStr([ast.FormattedValue(inner)]):
            return bare(inner)
    return node


def global_rank(module: Module, node: ast.expr) -> Rank | None:
    """Where the value comes from, if on every path it is the global rank or a constant."""
    ranks: list[Rank] = []
    values = [(module, node)]
    for holder, value in values:
        if isinstance(value, ast.Constant):
            continue
        if rank := _read_directly(holder, bare(value)):
            ranks.append(rank)
            continue
        given = list(_given(holder, bare(value)))
        if not given or len(values) > _MAX_VALUES:
            return None
        values += [each for each in given if each not in values]
    return ranks[0] if ranks else None


def _given(module: Module, node: ast.expr) -> Iterator[tuple[Module, ast.expr]]:
    bindings = module.scopes.reaching(node) if isinstance(node, ast.Name) else []
    if any(binding.how is How.MUTATED for binding in bindings):
        return
    if isinstance(node, ast.IfExp):
        yield from ((module, node.body), (module, node.orelse))
    elif isinstance(node, ast.Call):
        yield from _returned(module, node)
    elif len(bindings) == 1 and bindings[0].position and isinstance(call := bindings[0].value, ast.Call):
        index = bindings[0].position[0]
        for holder, row in _returned(module, call):
            if isinstance(row, ast.Tuple) and 0 <= index < len(row.elts):
                yield holder, row.elts[index]
    else:
        yield from ((module, value) for value in sources(module, node))


def _returned(module: Module, call: ast.Call) -> Iterator[tuple[Module, ast.expr]]:
    helper = module.resolve(call)
    if helper and helper.function and (helper.module is module or module.project.is_harness(helper.module.path)):
        returns = run_by(helper.module.source, helper.node, ast.Return)
        yield from ((helper.module, done.value) for done in returns if done.value)


def _read_directly(module: Module, node: ast.expr) -> Rank | None:
    match node:
        case ast.Subscript(ast.expr() as holder, ast.Constant(str(key))) if last_name(holder) == "environ":
            return Rank(module, node, key) if key in GLOBAL_RANK_VARIABLES else None
        case ast.Call(_, [ast.Constant(str(key)), *_]) if module.qualified(node) in ("os.getenv", "os.environ.get"):
            return Rank(module, node, key) if key in GLOBAL_RANK_VARIABLES else None
        case ast.Call(ast.Attribute(_, "Get_rank"), [], []):
            return None if ".Split" in module.source.text else Rank(module, node)
        case ast.Call(_, [], []) if traits(module, node) & Trait.GLOBAL_RANK:
            by_launcher = module.qualified(node) == "torch.distributed.get_rank" and not _ranks_given(module)
            return Rank(module, node, "RANK" if by_launcher else "", asks_the_group=True)
        case ast.Attribute(holder, _) if last_name(holder) not in ("self", "cls") and "local" not in node.attr:
            return Rank(module, node) if dotted(node) and dotted(node) in map(dotted, _ranks_given(module)) else None
        case ast.BinOp(left, ast.Add(), right):
            products = [side for side in (left, right) if isinstance(getattr(side, "op", None), ast.Mult)]
            if any(_NODE_INDEX.search(last_name(part)) for product in products for part in ast.walk(product)):
                return Rank(module, node, counts_nodes=True)
    return None


def _ranks_given(module: Module) -> list[ast.expr]:
    return [rank for call in calls_with(module, ["init_process_group"]) if (rank := argument(call, None, "rank"))]
