"""Splits a wrapper's own options from the command that follows them."""

from collections.abc import Collection, Sequence

from msgspec import Struct, field

from rules.core.values import HOLE, Value
from rules.model.world.texts import Text
from rules.model.world.tree import Word


class Flags(Struct):
    given: list[tuple[str, Text]] = field(default_factory=list)
    rest: tuple[Text, ...] = ()
    incomplete: bool = False
    """An unknown word stood among the options."""

    def all(self, *names: str) -> list[Text]:
        return [value for name, value in self.given if name in names]

    def get(self, *names: str) -> Text | None:
        """The value that was given last."""
        return next(reversed(self.all(*names)), None)

    def has(self, *names: str) -> bool:
        return bool(self.all(*names))

    def count(self, *names: str) -> Value[int] | None:
        word = self.get(*names)
        return Value(int(word.data), word.origins) if word and word.data.isdecimal() and len(word.data) < 10 else None


def flag_set(names: str) -> frozenset[str]:
    return frozenset(names.split())


def split_flags(
    given: Sequence[Word],
    *,
    valued: Collection[str] = (),
    switches: Collection[str] | None = None,
    pairs: Collection[str] = (),
) -> Flags:
    """Name either the flags that take a value or the `switches`, which take none. `pairs` take two, or `a=b`.

    Underscores in a flag's name become hyphens.
    """
    flags, index, words = Flags(), 0, [Text.of(word) for word in given]
    while index < len(words):
        word = words[index]
        if word.data == HOLE and index + 1 < len(words) and _may_follow_options(words[index + 1].data):
            flags.incomplete, index = True, index + 1
            continue
        if not word.data.startswith("-") or word.data == "-":
            break
        index += 1
        if word.data == "--":
            break
        name, equals, attached = word.data.partition("=")
        name = name.replace("_", "-")
        takes_value = name in valued if switches is None else name not in switches
        if _is_short_with_value(name, valued):
            name, attached = name[:2], word.data[2:]
        elif not equals and takes_value and index < len(words) and not words[index].data.startswith("--"):
            flags.given.append((name, words[index]))
            index += 2 if name in pairs and "=" not in words[index].data else 1
            continue
        flags.given.append((name, word.reading(attached)))
    flags.rest = tuple(words[index:])
    return flags


def _is_short_with_value(name: str, valued: Collection[str]) -> bool:
    return len(name) > 2 and name not in valued and name[:2] in valued and not name[2].islower()


def _may_follow_options(word: str) -> bool:
    """Whether the unknown word before this one is options or an image, rather than the program."""
    return word.startswith(("-", "python", "pytest", "bash", "torchrun", "./")) or word.endswith((".py", ".sh"))


def assignments(words: Sequence[Word]) -> dict[str, Text]:
    """The variables that `NAME=value` words set."""
    parts = ((word.data.partition("="), Text.of(word)) for word in words)
    return {name: word.reading(value) for (name, equals, value), word in parts if equals and name.isidentifier()}
