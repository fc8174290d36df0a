"""A device on the second of two nodes. The process has a rank there, and whatever is computed from it is known."""

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Gap, gaps_in
from rules.core.place import Place
from rules.model.devices import table
from rules.model.devices.acts import Site
from rules.model.devices.device import Device
from rules.model.devices.table import Trait
from rules.model.python import effects
from rules.model.python.objects import builtin_class
from rules.model.python.operations import Operation, ancestry, maker_of
from rules.model.python.values import Unknown, Val, leaves, present
from rules.model.python.walker import Walker

CARDS, NODE, LOCAL_RANK = 8, 1, 5
RANK, WORLD_SIZE = NODE * CARDS + LOCAL_RANK, 2 * CARDS
VARIABLES = {
    **dict.fromkeys(table.LOCAL_RANK_VARIABLES, RANK),
    **dict.fromkeys(filter(None, table.LOCAL_RANK_VARIABLES.values()), LOCAL_RANK),
    **dict.fromkeys(table.WORLD_SIZE_VARIABLES, WORLD_SIZE),
    **dict.fromkeys(table.NODE_SIZE_VARIABLES, CARDS),
    **dict.fromkeys(table.NODE_VARIABLES, NODE),
}
_OPTIONS = {"rank": RANK, "global_rank": RANK, "local_rank": LOCAL_RANK, "world_size": WORLD_SIZE}
_OPTIONS |= dict.fromkeys(("node_rank", "node_id", "node_index", "machine_rank", "nr"), NODE)
"""What is tried for a setting of this name."""


class Rank(Struct, eq=False):
    """Where the program learns of its place among the nodes."""

    site: Site
    number: int
    variable: str = ""
    """The environment variable that holds it, if one does."""
    asks_the_group: bool = False
    is_guessed: bool = False
    """Only its name says so, and no process group has been given it."""


class Pick(Struct, frozen=True):
    """A device that this node does not have, or one that is unknown."""

    site: Site
    position: int | str | None
    """Which argument of the call it is."""
    rank: Rank | None
    origins: tuple[Place, ...] = ()
    gaps: tuple[Gap, ...] = ()


class SecondNode(Device):
    def __init__(self, it: Walker) -> None:
        super().__init__(it)
        self._ranks: dict[Place, Rank] = {}
        self._joined_as: Val | None = None

    def _known(self, number: int, variable: str = "", *, asks_the_group: bool = False, is_guessed: bool = False) -> Val:
        if number not in (RANK, NODE):
            return Val(number)
        site = self.journal.site()
        origin = Place(f"{site.place.path} {variable}{number}", site.place.line, site.place.end_line)
        self._ranks.setdefault(origin, Rank(site, number, variable, asks_the_group, is_guessed))
        return Val(number, (origin,))

    def local_rank(self) -> Val:
        return Val(LOCAL_RANK)

    def setting(self, name: str, default: Val | None) -> Val | None:
        if name in VARIABLES:
            value = self._known(VARIABLES[name], name)
            return value.reading(str(value.data))
        if name.startswith("--") and name[2:] in _OPTIONS:
            return self._known(_OPTIONS[name[2:]], name, is_guessed=True)
        return super().setting(name, default)

    def attribute(self, value: Val, name: str) -> Val | None:
        if name in _OPTIONS and not (value.data.name or value.data.made or value.data.of):
            found: Val = value.data.derived.setdefault(name, self._known(_OPTIONS[name], f"--{name}", is_guessed=True))
            return found
        return super().attribute(value, name)

    def sees(self, operation: Operation) -> Val:
        given, traits = operation.arguments, table.traits_of(operation)
        if traits & Trait.JOINS:
            self._joined_as = given.named.get("rank") or self._own_variable("RANK")
            if self._joined_as and (found := self._rank_in(self._joined_as)):
                found.is_guessed = False
        elif traits & (Trait.GLOBAL_RANK | Trait.WORLD_SIZE):
            return self._of_group(operation, traits)
        elif operation.name in (*effects.COUNTS_DEVICES, "jax.local_device_count"):
            return Val(CARDS)
        elif operation.name == "mod" and self._rank_in(given.get(0)):
            return Val(LOCAL_RANK)
        elif operation.name == "getitem" and getattr(given.get(0).data, "name", "") == "jax.local_devices()":
            self.picks(given.get(1), None)
        return super().sees(operation)

    def _own_variable(self, name: str) -> Val | None:
        """The number that the process has set it to."""
        _, value = getattr(self.environment(), "content", {}).get(name, (None, None))
        return value and self.it.call(Val(builtin_class(int)), present(value))

    def _of_group(self, operation: Operation, traits: Trait) -> Val:
        makers = ancestry([Val(operation.receiver)]) if operation.receiver else ()
        is_part = any(one.data is not None for one in operation.arguments.values)
        if self._joined_as and traits & Trait.GLOBAL_RANK and not is_part:
            return self._joined_as
        if self.is_child or is_part or any("Split" in one.name or "Create" in one.name for one in makers):
            return Val(LOCAL_RANK) if traits & Trait.GLOBAL_RANK else Val(Unknown(kind=int))
        if traits & Trait.WORLD_SIZE:
            return Val(WORLD_SIZE)
        is_torch = operation.name == "torch.distributed.get_rank"
        return self._known(RANK, "RANK" if is_torch else "", asks_the_group=not operation.name.endswith("Get_rank"))

    def _rank_in(self, value: Val) -> Rank | None:
        return next((self._ranks[origin] for origin in value.origins if origin in self._ranks), None)

    def picks(self, device: Val, position: int | str | None) -> None:
        if type(device.data) is tuple and device.data:
            device = device.data[0]
        pick = Pick(self.journal.site(), position, None)
        for leaf in leaves(device):
            index = leaf.data.removeprefix("cuda:") if type(leaf.data) is str else leaf.data
            if str(index) == str(RANK) and (rank := self._rank_in(leaf)):
                self.it.play.seen.append(replace(pick, rank=rank, origins=leaf.origins))
            elif type(index) is Unknown and not self.residence.all_of(leaf) and (gaps := gaps_in(leaf.marks)):
                given = (value for maker in ancestry([leaf], 20) for value in maker.arguments.values)
                is_asked = position == 0 and maker_of(leaf) is not None
                if (rank := next(filter(None, map(self._rank_in, given)), None)) or is_asked:
                    self.it.play.seen.append(replace(pick, rank=rank, gaps=gaps))
