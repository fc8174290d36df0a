"""Time limits and attempts as CI files state them."""

from rules.core.place import Place
from rules.core.values import Value, merged
from rules.model.ci.data import Datum, as_number, as_text
from rules.model.world.tree import Limit

MINUTE = 60
HOUR = 3600


def limit_from(datum: Datum, place: Place, name: str, unit: float) -> Limit | None:
    """None where nothing is set, or zero, which means no limit."""
    if as_text(datum) in ("", "0"):
        return None
    number = as_number(datum)
    return Limit(number and Value(number.data * unit, merged(number.origins, [place])), place, name)


def platform_default(seconds: float | None, job: Place, name: str) -> Limit:
    return Limit(None if seconds is None else Value(seconds, (job,)), job, name, platform_default=True)


def held_to(limit: Limit, ceiling: float, machine: Place, name: str) -> Limit:
    """A hosted machine ends a job at its own ceiling, whatever the job asks for."""
    is_over = limit.seconds is not None and limit.seconds.data > ceiling
    return Limit(Value(ceiling, (machine,)), machine, name) if is_over else limit


def attempts(datum: Datum, default: int = 1, extra: int = 0) -> Value[int] | None:
    """`extra` is 1 where the figure counts retries, which come after the first attempt."""
    if as_text(datum) == "":
        return Value(default)
    number = as_number(datum)
    return Value(int(number.data) + extra, number.origins) if number else None
