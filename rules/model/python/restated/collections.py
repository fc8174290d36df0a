from typing import Any

from rules.model.python.restated.natives import _unknown

OrderedDict = dict


class _Row(tuple[Any, ...]):
    """What every named tuple derives from."""

    _is_whole_ = True
    _fields: tuple[str, ...] = ()
    _field_defaults: Any = None

    def __new__(cls, *args: Any, **named: Any) -> Any:
        given = {**cls._field_defaults, **named}
        return tuple.__new__(cls, (*args, *[given[name] for name in cls._fields[len(args) :]]))

    @classmethod
    def _declare(cls: Any, names: Any, defaults: Any) -> None:
        cls._fields = tuple(names)
        setattr(cls, "__match_args__", cls._fields)
        cls._field_defaults = defaults
        for index, name in enumerate(names):
            setattr(cls, name, property(lambda self, index=index: self[index]))  # type: ignore[misc]

    @classmethod
    def _make(cls, values: Any) -> Any:
        return cls(*values)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, **changes: Any) -> Any:
        return type(self)(**{**self._asdict(), **changes})


def namedtuple(typename: str, field_names: Any, *, defaults: Any = None, **options: Any) -> Any:
    names = field_names.replace(",", " ").split() if isinstance(field_names, str) else list(field_names)
    cls: Any = type(typename, (_Row,), {})
    cls._declare(names, dict(zip(reversed(names), reversed(list(defaults or ())), strict=False)))
    return cls


class defaultdict(dict[Any, Any]):
    def __init__(self, default_factory: Any = None, *args: Any, **named: Any) -> None:
        super().__init__(*args, **named)
        self.default_factory = default_factory

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        self[key] = value = self.default_factory()
        return value


class Counter(dict[Any, Any]):
    def __init__(self, items: Any = (), **named: int) -> None:
        self.update(items)
        self.update(named)

    def __missing__(self, key: Any) -> int:
        return 0

    def update(self, items: Any = ()) -> None:  # type: ignore[override]
        for key, count in items.items() if isinstance(items, dict) else [(item, 1) for item in items]:
            self[key] += count

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: Any = None) -> Any:
        return sorted(self.items(), key=lambda pair: -pair[1])[:n]


class _Queue(list[Any]):
    def popleft(self) -> Any:
        return self.pop(0)

    def appendleft(self, item: Any) -> None:
        self.insert(0, item)


def deque(iterable: Any = (), maxlen: Any = None) -> Any:
    return _Queue(iterable) if maxlen is None else _unknown("a bounded queue is not modelled")


def ChainMap(*maps: Any) -> Any:
    return {key: value for mapping in reversed(maps) for key, value in mapping.items()}
