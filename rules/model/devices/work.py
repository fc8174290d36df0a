"""What one operation on arrays does to the device's queue, and to the arrays that it is given."""

import ast
from typing import Any

from rules.core.marks import Gap, gaps_in
from rules.core.prose import code
from rules.core.regex import regex
from rules.model.devices import table
from rules.model.devices.acts import Does, Journal
from rules.model.devices.arrays import Array
from rules.model.devices.residence import Residence, fills
from rules.model.devices.table import Trait
from rules.model.python import effects, finder
from rules.model.python.containers import Namespace
from rules.model.python.objects import Arguments, Function, Scope
from rules.model.python.operations import Form, Operation, maker_of
from rules.model.python.values import NONE, Unknown, Val, marks_of
from rules.model.python.walker import Frame, Walker

_IDEMPOTENT = ("MAX", "MIN", "AVG", "BAND", "BOR")
_COMPOUNDING = ("imul", "itruediv", "ipow")
"""`+=` is left out, since that is how a total is kept."""
_SOUNDS_LIKE_A_WAIT = regex(r"(?i)sync|wait|barrier|block_|finish|flush|^(join|result|generate)$")
_SOUNDS_LIKE_A_LAUNCH = regex(r"multiprocessing|^ray\.|spawn|Process|Pool|launch|Popen")


class Work:
    def __init__(self, it: Walker, journal: Journal, residence: Residence) -> None:
        self._it, self._journal, self._residence = it, journal, residence
        self.backend = ""
        """Of the process group."""

    def of_operator(self, operation: Operation) -> Array | None:
        """Gives the array that comes of it."""
        name, given, residence = operation.name, operation.arguments, self._residence
        operands = residence.arrays(given.values)
        if not operands or name in ("is_", "is_not", "contains", "not_contains"):
            return None
        sure = [one for one in operands if name == "matmul" or not one.is_inferred]
        if name in ("getitem", "setitem"):
            if any(one.on_gpu for one in residence.arrays([given.get(1)])):  # a mask's size is read
                self._journal.add(Does.STALLS, name)
        elif any(one.on_gpu is not False for one in sure):
            self._queue(operation, Trait.QUEUES, "", sure)
        if name == "setitem" or operation.result.data is given.get(0).data:
            traits = Trait.IN_PLACE if name in _COMPOUNDING else Trait.RESETS if name == "setitem" else Trait.NONE
            self._overwrite(name, traits, given.get(0), given)
            return None
        return residence.result(name, "", Trait.QUEUES if sure else Trait.NONE, given)

    def of_call(self, operation: Operation, traits: Trait) -> Array | None:
        """Likewise."""
        callee, residence = operation.callee, self._residence
        assert callee
        given = Arguments(operation.operands, operation.arguments.named, operation.arguments.others)
        library = operation.name.partition(".")[0] if operation.form is Form.CALL else ""
        name, library = operation.name.rpartition(".")[2], library if library in table.LIBRARIES else ""
        operands = residence.arrays(given.values)
        if self._is_a_kernel(callee, operands):
            traits, operands = Trait.QUEUES, [*operands, Array(True)]
            self._journal.add(Does.WRITES, name, arrays=tuple(operands))
        gives_none = traits & Trait.DESCRIBES or (traits & Trait.FETCHES and not library and name != "cpu")
        made = None if gives_none else residence.result(name, library, traits, given)
        if made and made.on_gpu and not any(one.on_gpu for one in operands):
            self._journal.add(Does.STARTS, operation.name)
            if operation.receiver and not operands:
                residence.held[operation.receiver] = made  # a model is moved in place
        self._write(name, traits, given, operands)
        if name in ("to", "cuda", "copy_") and traits:
            self._copy(name, given, made)
        elif self._waits(name, traits, given, operands):
            self._journal.add(Does.WAITS, name)
        elif operands and library == "torch" and all(one.on_gpu is False for one in operands):
            pass
        elif traits & Trait.QUEUES:
            self._queue(operation, traits, library, operands)
        elif not traits:
            self._unlisted(operation, library, operands)
        return made

    def _is_a_kernel(self, callee: Unknown, operands: list[Array]) -> bool:
        """A function that is given a grid, as Triton's and Numba's are, or a model that is on the GPU."""
        if (made := maker_of(Val(callee))) and made.name == "getitem" and type(made.operands[0].data) is Function:
            return True
        model = self._residence.array(Val(callee))
        is_layer = callee.name.startswith("torch.nn.") and callee.name.endswith("()")
        is_model = is_layer or bool(model and model.on_gpu and not model.is_inferred)
        return is_model and any(one.on_gpu for one in operands)

    @staticmethod
    def _waits(name: str, traits: Trait, given: Arguments, operands: list[Array]) -> bool:
        if traits & Trait.FETCHES:
            return any(one.on_gpu is not False for one in operands) if operands else name != "get"
        return bool(traits & Trait.WAITS) or given.get(None, "check_errors", Val(False)).data is not False

    def _copy(self, name: str, given: Arguments, made: Array | None) -> None:
        source = self._residence.array(given.get(name == "copy_"))
        ends = [one and one.on_gpu for one in (source, made)]
        if True in ends and given.get(None, "non_blocking").data is True:
            self._journal.add(Does.QUEUES, name, arrays=(Array(True),))
        elif ends.count(True) == 1:  # a blocking copy ends by waiting for its stream
            self._journal.add(Does.STALLS if ends[1] else Does.WAITS, name)

    def _queue(self, operation: Operation, traits: Trait, library: str, operands: list[Array]) -> None:
        on_gpu, operands_ = tuple(one for one in operands if one.on_gpu), self.identities(operation.arguments)
        is_collective = bool(traits & Trait.COLLECTIVE)
        is_graph = operation.name == "replay" and "CUDAGraph" in getattr(operation.receiver, "name", "")
        if is_collective and self.backend == "gloo":
            self._journal.add(Does.WAITS, operation.name)
        elif on_gpu or is_graph or library in table.LIBRARIES[1:] or (is_collective and "nccl" in self.backend):
            arrays = on_gpu or (Array(True, library or "torch"),)
            self._journal.add(Does.QUEUES, operation.name, arrays=arrays, operands=operands_)
        elif any(one.on_gpu is None for one in operands) or (not operands and (library or operation.name == "replay")):
            gap = Gap(operation.place, "whether this works on a GPU is not known")
            self._journal.add(Does.UNSEEN, operation.name, traits=traits, gaps=(gap,))

    def _unlisted(self, operation: Operation, library: str, operands: list[Array]) -> None:
        dotted = operation.callee.name if operation.callee else ""
        name = operation.name.rpartition(".")[2]
        if _SOUNDS_LIKE_A_LAUNCH.search(dotted or name):
            self._journal.add(Does.LAUNCHES, name)
        may_stall = bool(library or _SOUNDS_LIKE_A_WAIT.search(name))
        if dotted and not may_stall and (finder.is_standard(dotted) or not effects.may_act(dotted)):
            if any(one.on_gpu for one in operands):  # as when NumPy or a log is given a tensor
                self._journal.add(Does.WAITS, name)
            return
        # What is called may be unknown for a reason that stands on another line, or for none but that it is tried out.
        why = gaps_in(operation.result.marks - marks_of(operation.arguments.values))[-1:] if not operation.name else ()
        called = code(operation.name) if operation.name else "this call"
        gaps = why or (
            (Gap(operation.place, f"what {called} does on the GPU is not known"),) if name or operands else ()
        )
        self._journal.add(
            Does.STALLS if may_stall else Does.UNSEEN,
            dotted or name,
            arrays=tuple(operands),
            operands=self.identities(operation.arguments),
            gaps=gaps,
        )

    def _write(self, name: str, traits: Trait, given: Arguments, operands: list[Array]) -> None:
        is_asked = given.get(None, "inplace").data is True and "relu" not in name
        if traits & Trait.QUEUES and (out := given.named.get("out")):
            is_read = self._residence.array(out) in self._residence.arrays(given.positional)
            self._overwrite(name, Trait.IN_PLACE if is_read else Trait.RESETS, out, given)
        elif traits & (Trait.IN_PLACE | Trait.RESETS) or (traits & Trait.QUEUES and is_asked):
            settles = any(getattr(value.data, "attribute", "") in _IDEMPOTENT for value in given.values)
            traits |= Trait.NONE if traits & Trait.RESETS else Trait.IN_PLACE
            self._overwrite(name, Trait.NONE if settles else traits, given.get(0, "tensor"), given)
        elif operands and (traits & Trait.COLLECTIVE or not traits):
            self._journal.add(Does.WRITES, name, arrays=tuple(operands))

    def _overwrite(self, name: str, traits: Trait, target: Val, given: Arguments) -> None:
        if (array := self._residence.array(target)) is None:
            if type(target.data) is not Unknown:
                return
            array = self._residence.held[target.data] = Array(None, is_inferred=True)
        if traits & Trait.RESETS:
            written = [self._residence.plain(one) for one in given.positional]
            array.has_values = array.owner.has_values = fills(name, written)
        if traits & Trait.IN_PLACE and (array.has_values or array.is_inferred):
            names = tuple(self._name_of(array, frame) for frame in self._it.shown_frames())[::-1]
            operands = self.identities(given)
            self._journal.add(Does.CHANGES, name, traits=traits, arrays=(array,), operands=operands, names=names)
        else:
            self._journal.add(Does.WRITES, name, traits=traits | Trait.RESETS, arrays=(array,))

    def identities(self, given: Arguments) -> tuple[Any, ...]:
        held = self._residence.held
        return tuple(held.get(one.data, one.data) if type(one.data) is Unknown else one.data for one in given.values)

    def _name_of(self, array: Array, frame: Frame) -> str:
        """The variable or the attribute by which the frame's call or statement names the array."""
        node = frame.node
        parts = [getattr(node, "target", None)]
        if isinstance(node, ast.Call):
            parts = [*node.args, *(keyword.value for keyword in node.keywords), getattr(node.func, "value", None)]
        naming = (part for part in parts if part and self._residence.array(_looked_up(part, frame.scope)) is array)
        return next(map(ast.unparse, naming), "")


def _looked_up(node: ast.AST, scope: Scope | None) -> Val:
    if isinstance(node, ast.Attribute):
        holder = _looked_up(node.value, scope).data
        return holder.content.get(node.attr, NONE) if isinstance(holder, Namespace) else NONE
    while isinstance(node, ast.Name) and scope:
        if node.id in scope.content:
            return scope.content[node.id]
        scope = scope.outer
    return NONE
