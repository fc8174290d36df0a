"""The global rank is used as the index of a device."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from rules.checks.rule import Example, Rule
from rules.core import prose
from rules.core.finding import Defect, Edit, Severity
from rules.core.place import Place
from rules.core.regex import Sign, regex
from rules.facts.view import View
from rules.legacy.devices.ranks import Rank, bare, global_rank
from rules.legacy.devices.ranks_in_text import NATIVE_SUFFIXES, SCRIPT_SUFFIXES, ranks_as_devices
from rules.legacy.devices.residence import harness_and_examples, is_gpu_name
from rules.legacy.libraries import LOCAL_RANK_VARIABLES, VISIBILITY_VARIABLE, Trait
from rules.legacy.python import rewrite
from rules.legacy.python.flow import calls_with, each_judged, modules_with, spelling, traits
from rules.legacy.python.module import Module, dotted, last_name
from rules.repo.project import Project

_JOINS = regex(r"\b(init_process_group|init_distributed|init_device_mesh|distributed\.initialize|hvd\.init)\(")
_SETS_UP = regex(r"init|setup|set_up")
_DEVICE_FROM_RANK = Sign(r"\bdevice *= *[\w.]*rank\b")
_SPAWNS = regex(r"\bspawn\w*\(|\bProcess\(|\bPool\(|start_processes|MultiProc|DistributedTest|ray\.remote")
_ONE_NODE = regex(
    r"--standalone|--nnodes[= ]1\b|tcp://(localhost|127\.0\.0\.1)|file://|FileStore"
    r"|(single|on one|same)[- ](node|host|machine)"
    r"|MASTER_ADDR.\] *= *.(localhost|127\.0\.0\.1)|world_size(\(\))? *(<=|==|>) *[\w.]*device_count\(",
    re.I,
)
_MANY_NODES = regex(
    r"--n?nodes[= ](?!1\b)\S|#SBATCH +-N *(?!1\b)\d|\bsrun .*-N *(?!1\b)\d|--hostfile|multi[- ]node", re.I
)
_LAUNCHES_LOCALLY = regex(r"nproc[-_]per[-_]node|mpi(run|exec) +-np? ")
_MESSAGE = (
    "{} is the rank among all nodes, and here it picks the GPU. From the second node on, that index is past the last "
    "card and the run fails. Use the local rank."
)
_GIST = "the global rank picks the GPU, which works on one node only"
_DEVICE_SETTERS = ("set_device", "setDevice", "set_device_index", "device", "Device", "cuda", "to", "device_name")


def _indices(module: Module) -> Iterator[ast.expr]:
    """Expressions that choose a device by number."""
    source = module.source
    for call in calls_with(module, _DEVICE_SETTERS):
        if call.args and (traits(module, call) & Trait.SELECTS or last_name(call) != "Device"):
            named = is_gpu_name(call.args[0])
            yield from call.args[1:2] if named and last_name(call) == "device" else call.args[:1]
    for keyword in source.nodes(ast.keyword):
        if keyword.arg in ("device", "device_id", "output_device"):
            yield keyword.value
        elif keyword.arg in ("device_ids", "local_device_ids") and isinstance(keyword.value, ast.List):
            yield from keyword.value.elts
    for call in calls_with(module, ["local_devices"]):
        if isinstance(chosen := source.parent(call), ast.Subscript):
            yield chosen.slice
    for text in source.nodes(ast.Constant):
        if isinstance(text.value, str) and text.value.startswith("cuda:"):
            yield from _filled_in(module, text)
        elif isinstance(text.value, str) and VISIBILITY_VARIABLE.fullmatch(text.value):
            statement = source.statement_of(text)
            if isinstance(statement, ast.Assign) and source.parent(text) is statement.targets[0]:
                yield statement.value


def _filled_in(module: Module, text: ast.Constant) -> list[ast.expr]:
    match module.source.parent(text):
        case ast.JoinedStr([first, ast.FormattedValue(index)]) if first is text:
            return [index]
        case ast.BinOp(left, ast.Add() | ast.Mod(), index) if left is text:
            return [index]
        case ast.Attribute(_, "format") as method if isinstance(call := module.source.parent(method), ast.Call):
            return call.args[:1]
    return []


def _launchers(project: Project, launched: str) -> Iterator[tuple[Place, str]]:
    """The other files that name this one, or the program built from it, with their text."""
    name = launched.rpartition("/")[2]
    name = name.rpartition(".")[0] if name.endswith(NATIVE_SUFFIXES) else name
    for path in project.search([name], "*.sh", "*.sbatch", "*.slurm", "*.yml", "*.yaml", "*.py", "*.md")[:20]:
        text = project.text(path, needed=False) or ""
        if path != launched and name in text:
            yield Place.at(path, text.count("\n", 0, text.index(name)) + 1, "launches it"), text


def _inherits_a_spawner(module: Module, node: ast.AST) -> bool:
    owner = module.source.enclosing(node, ast.ClassDef)
    bases = filter(None, map(module.resolve, owner.bases if owner else ()))
    return any(_SPAWNS.search(base.module.source.text) for base in bases)


def _is_single_node(text: str) -> bool:
    return bool(_SPAWNS.search(text) or (_ONE_NODE.search(text) and not _MANY_NODES.search(text)))


def _is_launched_from_outside(module: Module, rank: Rank) -> bool:
    """Whether the file or its helpers join a group that a launcher made, rather than spawn one."""
    texts = [each.source.text for each in (module, rank.module, *module.conftests())]
    helpers = (module.resolve(call) for call in module.source.nodes(ast.Call) if _SETS_UP.search(last_name(call)))
    texts += [helper.module.source.segment(helper.function) for helper in helpers if helper and helper.function]
    if any(map(_is_single_node, texts)):
        return False
    return not rank.asks_the_group or any(map(_JOINS.search, texts))


def check(view: View) -> Iterator[Defect]:
    words = ("_rank(", "RANK", "PROCID", "init_process_group", "process_index", ".rank()", " rank, ", "node_rank")
    yield from each_judged(modules_with(view.project, harness_and_examples(view), *words), _defects)
    for path in view.harness_files(*SCRIPT_SUFFIXES, *NATIVE_SUFFIXES):
        yield from _defects_in_text(view.project, path)


def _defects_in_text(project: Project, path: str) -> Iterator[Defect]:
    """Outside Python, only where the file or what launches it asks for several nodes."""
    text = project.text(path, needed=False) or ""
    for use in ranks_as_devices(path, text):
        spread = [place for place, script in _launchers(project, path) if _MANY_NODES.search(script)]
        if spread or _MANY_NODES.search(text):
            yield Defect(
                place=Place.at(path, use.line),
                symbol="",
                subject=use.rank,
                message=_MESSAGE.format(prose.code(use.rank)),
                gist=_GIST,
                kind="global rank",
                related=tuple(spread[:1]),
                blame=tuple(spread[:1]),
                fix=(Edit(path, use.line, use.line, f"{use.mended}\n"),) if use.mended else (),
            )


def _defects(module: Module) -> Iterator[Defect]:
    uses = defaultdict(list)
    for index in sorted(_indices(module), key=lambda index: index.lineno):
        # Most devices are plain `device` arguments, which are not worth following.
        if last_name(index) == "device" and not _DEVICE_FROM_RANK.is_in(module.source.text):
            continue
        if (rank := global_rank(module, index)) and not _inherits_a_spawner(module, index):
            uses[rank].append(bare(index))
    for rank, indices in uses.items():
        text = module.source.text
        if not rank.counts_nodes and _is_single_node(text):
            continue
        launchers = list(_launchers(module.project, module.path))
        spread = [place for place, script in launchers if _MANY_NODES.search(script)]
        scripts = (text, *(script for _, script in launchers))
        # An example is copied to other clusters, whatever its own launcher does.
        local = module.project.is_harness(module.path) and any(map(_LAUNCHES_LOCALLY.search, scripts))
        surely = rank.counts_nodes or spread or _MANY_NODES.search(text)
        if surely or (not local and _is_launched_from_outside(module, rank)):
            yield _defect(module, rank, indices, spread[:1])


def _defect(module: Module, rank: Rank, indices: list[ast.expr], launchers: list[Place]) -> Defect:
    source, first = module.source, indices[0]
    others = tuple(source.place(source.statement_of(index), "likewise") for index in indices[1:])
    origin = rank.module.source.place(rank.origin, "the global rank")
    edits = [_local_rank(module, rank, index) for index in indices]
    lines = {edit.line for edit in edits if edit}
    return Defect(
        place=Place.at(module.path, first.lineno),
        symbol=source.symbol(first),
        subject=spelling(rank.module.source, rank.origin),
        message=_MESSAGE.format(prose.code(source.segment(first))),
        gist=_GIST,
        kind="global rank",
        related=(*others, origin, *launchers),
        blame=(origin, *others),
        fix=tuple(filter(None, edits)) if len(lines) == len(edits) else (),
    )


def _local_rank(module: Module, rank: Rank, index: ast.expr) -> Edit | None:
    source = module.source
    owner = source.enclosing(index, ast.ClassDef)
    in_text = source.enclosing(index, ast.JoinedStr)
    if in_text and in_text.lineno != in_text.end_lineno:
        return None  # before Python 3.12, positions inside such a string are unreliable
    if module.scopes.lookup("local_rank", index):
        local = "local_rank"
    elif owner and dotted(index).startswith("self.") and module.member(owner, "local_rank"):
        local = "self.local_rank"
    elif rank.variable in LOCAL_RANK_VARIABLES and module.scopes.lookup("os", index):
        quote = "'" if in_text and source.segment(in_text).endswith('"') else '"'
        local = f"os.environ[{quote}{LOCAL_RANK_VARIABLES[rank.variable]}{quote}]"
        local = local if in_text else f"int({local})"
    elif module.scopes.lookup("torch", index) and not VISIBILITY_VARIABLE.search(source.lines[index.lineno - 1]):
        local = f"{source.segment(index)} % torch.cuda.device_count()"
        local = f"({local})" if isinstance(source.parent(index), ast.BinOp) else local
    else:
        return None
    return rewrite.replace(source, index, local)


_TEST = """\
import os

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
torch.cuda.set_device({})
"""

RULE = Rule(
    id="global-rank-device",
    severity=Severity.MEDIUM,
    summary="The global rank is the device index, in code that can run on several nodes.",
    explanation="Ranks count across nodes, and cards within one. With two nodes of eight cards, rank 8 asks for a "
    "card that does not exist. The rule follows the rank from torch, MPI, JAX or the launcher's variables into "
    '`set_device`, `"cuda:N"`, `device=`, `device_ids=` and `*_VISIBLE_DEVICES`, in tests, benchmarks and '
    "examples. Shell scripts, CI files and MPI programs in C count where their launch asks for several nodes."
    "\n\nUse the local rank.",
    stays_quiet="The local rank; the rank modulo the device count; a rank within a subgroup; workers that the file "
    "or its base class spawns; a rendezvous on localhost; a file that says it is for one node; a test or benchmark "
    "whose only known launch is on one node.",
    flagged=Example(files={"tests/run_ring.py": _TEST.format("dist.get_rank()")}, at="tests/run_ring.py:7"),
    quiet=Example(files={"tests/run_ring.py": _TEST.format('int(os.environ["LOCAL_RANK"])')}),
    hidden=Example(files={"tests/run_ring.py": _TEST.format("farm.place(dist.get_rank())").replace(" os", " farm")}),
    check=check,
)
