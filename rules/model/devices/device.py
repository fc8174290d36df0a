"""Follows a play, and lists what it does to the device."""

import ast
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

from rules.core.regex import regex
from rules.model.devices import table
from rules.model.devices.acts import Act, Does, Journal
from rules.model.devices.arrays import COMPARISONS, Array, DType
from rules.model.devices.residence import Residence, Where
from rules.model.devices.table import Trait
from rules.model.devices.work import Work
from rules.model.python.containers import Table
from rules.model.python.objects import Arguments, Class, Function, Module, Native
from rules.model.python.operations import Form, Operation
from rules.model.python.values import ABSENT, NONE, Unknown, Val, present
from rules.model.python.walker import Library, Walker

_RESTATED = str(Path(__file__).parent / "restated" / "stand_ins.py")
_STAND_INS = {
    **{f"timeit.{name}": name for name in ("timeit", "repeat", "Timer")},
    **dict.fromkeys(("triton.testing.do_bench", "triton.testing.do_bench_cudagraph"), "do_bench"),
    **dict.fromkeys(("cupyx.profiler.benchmark", "cupyx.time.repeat"), "cupy_benchmark"),
    **dict.fromkeys(("torch.multiprocessing.spawn", "torch.multiprocessing.start_processes"), "spawn"),
}
_MEASUREMENTS_OF_SWEEP = 6
_BASE_CLASSES = {"Module": "torch.nn", "Function": "torch.autograd"}
_RUN_ELSEWHERE = ("multiprocessing.Process.start", "concurrent.futures.ThreadPoolExecutor.submit")
"""Pools of processes are restated by the latter."""
_NEED_THE_VALUE = frozenset(["float", "int", "bool", "str", "range", "print", "repr", "min", "max", "round"])
_DEVICE_ARGUMENTS = ("device", "device_id", "output_device", "device_ids", "local_device_ids")
_SET_FOR_EACH_PROCESS = regex(r"RANK|rank$|WORLD_SIZE|SLURM_|XDIST_")


class Device:
    """An `Onlooker`. It leaves the harness's switches open, so that a benchmark behind an option is played too."""

    is_hasty = True

    def __init__(self, it: Walker) -> None:
        self.it = it
        self.residence = Residence()
        self.journal = Journal(it)
        self.is_child = False
        """The code runs in a process that the play has started on this machine."""
        self._work = Work(it, self.journal, self.residence)
        self._patched: set[str] = set()
        self._visible: list[Any] = []
        """What the visibility variables have held."""
        it.context = it.context.within(shallow=True)  # what its subprocesses do to the device is their own affair
        it.libraries = {**it.libraries, "_devices": Library({"_in_child": self._in_child}, _RESTATED, _prepare)}

    def picks(self, device: Val, position: int | str | None) -> None:
        """The program chooses a device, by this argument of a call."""

    def allocates(self, array: Array, operation: Operation) -> None:
        """An operation gives an array."""

    def imports(self, name: str, path: str | None, taken: tuple[str, ...]) -> None:
        pass

    def local_rank(self) -> Val:
        return Val(Unknown(kind=int))

    def calls(self, callee: Val, arguments: Arguments) -> Val | None:
        it, data = self.it, callee.data
        if type(data) is Unknown and data.name in _STAND_INS:
            return it.invoke(it.library("_devices", _STAND_INS[data.name]), arguments)
        if type(data) not in (Function, Native, Class):
            return None
        dotted = f"{data.module.name}.{data.symbol}" if type(data) is Function else data.name
        if type(data) is Function and not data.module.is_library:
            return self._enters(data, arguments)
        if dotted == "_pytest.session._built_in" and arguments.get(1).data == "benchmark":
            return it.call(it.library("_devices", "Benchmark"))
        if dotted in _RUN_ELSEWHERE and not self.is_child:
            return self._as_child(callee, arguments)
        if dotted.endswith(".MonkeyPatch.setattr"):
            target = arguments.get(1).data
            self._patched.add(
                target if type(target) is str else f"{getattr(target, 'name', '')}.{arguments.get(2).data}"
            )
        elif dotted.startswith("subprocess."):
            self.journal.add(Does.LAUNCHES, dotted)
        elif dotted.removeprefix("builtins.") in _NEED_THE_VALUE or dotted.startswith("math."):
            for value in arguments.positional:
                self.reads(value)
        return None

    def _enters(self, function: Function, arguments: Arguments) -> Val | None:
        """A sweep repeats one measurement over and over, and the first few show what it does."""
        it, journal = self.it, self.journal
        if not journal.is_timing or it.shown_frame.module.is_distant:
            return None
        if self.is_hasty and journal.measurements_within() >= _MEASUREMENTS_OF_SWEEP:
            journal.add(Does.WAITS, function.name)
            return it.unknown(f"`{function.name}` is not followed again")
        journal.add(Does.ENTERS, function.name, operands=self._work.identities(arguments))
        return None

    def _in_child(self, it: Walker, given: Arguments) -> Val:
        return self._as_child(given.get(0), Arguments([self.local_rank()]))

    def _as_child(self, function: Val, arguments: Arguments) -> Val:
        """A new process has used the device only by its imports, and what it does to it is its own affair."""
        self.journal.add(Does.LAUNCHES, "spawn")
        past = self.journal.past
        was_child, before, self.is_child = self.is_child, past.content, True
        starts = (act for act in self.journal.so_far() if act.does is Does.STARTS and self._is_on_import(act))
        self.it.heap.put(past, sum(1 << act.number for act in islice(starts, 1)))
        try:
            return self.it.invoke(function, arguments)
        finally:
            self.is_child = was_child
            self.it.heap.put(past, before)
            self.journal.add(Does.STALLS, "spawn")

    def _is_on_import(self, act: Act) -> bool:
        site = act.sites[0]
        text = "" if site.symbol else self.it.project.text(site.place.path, needed=False) or ""
        return site.place.line <= text.partition("__main__")[0].count("\n")

    def attribute(self, value: Val, name: str) -> Val | None:
        if _BASE_CLASSES.get(name) == value.data.name:
            return self.it.library("_devices", name)
        return self.residence.attribute(value, name)

    def follows(self, value: Val) -> bool:
        """Distant code is worth its cost only while a clock runs."""
        array = self.residence.array(value) if type(value.data) is Unknown else None
        is_wanted = self.journal.is_timing or isinstance(self.it.frame.node, ast.AugAssign)
        return array is not None and not array.is_inferred and is_wanted

    def reads(self, value: Val) -> None:
        if (array := self.residence.array(value)) and array.on_gpu:
            self.journal.add(Does.WAITS, "")

    def setting(self, name: str, default: Val | None) -> Val | None:
        if name in table.VISIBILITY_VARIABLES:
            self._visible.append(data := Unknown())
            return Val(data)
        if _SET_FOR_EACH_PROCESS.search(name):
            return Val(Unknown(kind=int if name.startswith("--") else None))
        is_off = default is not None and any(default.data is off for off in (None, False, "", "0"))
        return Val(Unknown()) if is_off and not self.it.shown_frame.module.is_distant else None

    def stores(self, holder: Table, key: Val, value: Val) -> None:
        if type(key.data) is str and key.data in table.VISIBILITY_VARIABLES and holder is self.environment():
            self._sets(key.data, value)

    def environment(self) -> Any:
        return (getattr(present(self.it.library("os", "environ")).data, "payload", None) or NONE).data

    def _sets(self, name: str, value: Val) -> None:
        held = [one.data for one in (value, *getattr(value.data, "among", ()))]
        is_old = value is ABSENT or any(one is old for one in held for old in self._visible[-16:])
        self._visible.append(value.data)
        self.journal.add(Does.RESTORES if is_old else Does.SETS, name)
        if not is_old:
            self.picks(value, None)

    def sees(self, operation: Operation) -> Val:
        name, given = operation.name, operation.arguments
        if operation.form is Form.OPERATOR:
            if name == "sub":
                self.journal.measure(self._readings(given.get(1)), self._readings(given.get(0)))
            elif name in ("mul", "truediv") and (readings := self._readings(given.get(0))):  # in another unit
                self.residence.held[operation.result.data] = readings[-1]
            return self._give(self._work.of_operator(operation), operation)
        if operation.callee is None:
            return operation.result
        traits = table.traits_of(operation)
        if traits & Trait.STARTS and name not in self._patched and not self._asks_nvml(name):
            self.journal.add(Does.STARTS, name)
        if traits & Trait.SELECTS or name == "to":
            position = int(name == "torch.device" and len(given.positional) > 1)
            self.picks(given.get(position), position)
        for key in given.named.keys() & _DEVICE_ARGUMENTS:
            self.picks(given.named[key], key)
        self._take_settings(operation, traits)
        return self._answer(operation, traits) or self._give(self._work.of_call(operation, traits), operation)

    def _asks_nvml(self, name: str) -> bool:
        names = getattr(self.environment(), "content", ()) if name == "torch.cuda.is_available" else ()
        return "PYTORCH_NVML_BASED_CUDA_CHECK" in names

    def _take_settings(self, operation: Operation, traits: Trait) -> None:
        name, given, residence = operation.name, operation.arguments, self.residence
        if traits & Trait.JOINS:
            self._work.backend = str(residence.plain(given.get(0, "backend")))
            self.journal.add(Does.JOINS, name)
        elif name == "os.putenv" and given.get(0).data in table.VISIBILITY_VARIABLES:
            self._sets(given.get(0).data, given.get(1))
        elif name == "torch.set_default_device":
            residence.default_is_gpu = given.get(0).data is not None and residence.is_gpu(given.get(0))
        elif name.startswith("torch.set_default_") or name.endswith("autocast"):
            residence.default_dtype = dtype if type(dtype := residence.plain(given.get(0))) is DType else None

    def _answer(self, operation: Operation, traits: Trait) -> Val | None:
        """For the calls that give a time, a device or a size."""
        name, residence, (first, second, *_) = operation.name, self.residence, [*operation.operands, NONE, NONE]
        if traits & Trait.CLOCK or (name == "record" and operation.receiver):
            reading = self.journal.add(Does.CLOCK if traits & Trait.CLOCK else Does.EVENT, name)
            residence.held[operation.receiver or operation.result.data] = reading
            return operation.result
        if name in ("elapsed_time", "cupy.cuda.get_elapsed_time"):
            events = [act for act in self.journal.so_far() if act.does is Does.EVENT][-2:]  # which are the likeliest
            self.journal.measure(self._readings(first) or events[:1], self._readings(second) or events[1:])
        elif name == "torch.device" or traits & Trait.GIVES_DEVICE:
            return self._give(Where(name != "torch.device" or residence.is_gpu(first)), operation)
        elif name in ("size", "numel") and (array := residence.array(first)) and (shape := array.shape) is not None:
            if name == "numel" or not operation.arguments.values:
                return Val(prod(shape)) if name == "numel" else Val(tuple(map(Val, shape)))
            if type(second.data) is int and -len(shape) <= second.data < len(shape):
                return Val(shape[second.data])
        return None

    def _readings(self, value: Val) -> list[Act]:
        return [one for one in self.residence.all_of(value) if type(one) is Act]

    def _give(self, thing: Array | Where | None, operation: Operation) -> Val:
        result = operation.result
        if thing is None:
            return result
        if type(result.data) is not Unknown or operation.name in COMPARISONS:
            result = result.reading(Unknown())
        self.residence.held[result.data] = thing
        if type(thing) is Array:
            thing.made_at = thing.made_at or operation.place
            self.allocates(thing, operation)
        return result


def _prepare(it: Walker, module: Module) -> None:
    module.content["_torch"] = Val(Unknown("torch", object))
