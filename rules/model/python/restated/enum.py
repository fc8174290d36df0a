from typing import Any

from rules.model.python.restated.natives import _is_data, _is_known, _unknown


class auto:
    pass


class EnumType(type):
    def __init__(cls: Any, name: str, bases: Any, members: Any, **options: Any) -> None:
        setattr(cls, "__members__", {})
        setattr(cls, "_members", [])
        last = 0
        for key, value in members.items():
            if not key.startswith("_") and _is_data(value):
                if _is_known(value) and isinstance(value, auto):
                    value = cls._after(key, last)
                last = value
                cls._add(key, value)

    def _add(cls: Any, name: str, value: Any) -> None:
        twins = [member for member in cls._members if _is_known(value) and member._value_ == value]
        member = twins[0] if twins else cls._member(name, value)
        if not twins:
            cls._members.append(member)
        cls.__members__[name] = member
        setattr(cls, name, member)

    def _member(cls: Any, name: str, value: Any) -> Any:
        parts = value if _is_known(value) and isinstance(value, tuple) else (value,)
        member = cls.__new__(cls, *parts)
        if "_value_" not in vars(member):
            member._value_ = value
        member._name_ = name
        member.__init__(*parts)
        return member

    def __call__(cls: Any, value: Any, *names: Any) -> Any:
        if names or not _is_known(value):
            return _unknown("which member is meant is not known", value)
        for member in cls._members:
            if member is value or member._value_ == value:
                return member
        found = cls._missing_(value)
        if found is None:
            raise ValueError(value)
        return found

    def __getitem__(cls: Any, name: str) -> Any:
        return cls.__members__[name]

    def __iter__(cls: Any) -> Any:
        return cls._members

    def __len__(cls: Any) -> int:
        return len(cls._members)


EnumMeta = EnumType


class Enum(metaclass=EnumType):
    _is_whole_ = True
    _name_: str
    _value_: Any

    def __init__(self, *parts: Any) -> None:
        pass

    @classmethod
    def _after(cls, name: str, last: Any) -> Any:
        return last + 1

    @classmethod
    def _missing_(cls, value: Any) -> Any:
        return None

    @property
    def name(self) -> str:
        return self._name_

    @property
    def value(self) -> Any:
        return self._value_

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self._name_}"


class IntEnum(int, Enum):
    def __str__(self) -> str:
        return str(self._value_)


class StrEnum(str, Enum):
    @classmethod
    def _after(cls, name: str, last: Any) -> Any:
        return name.lower()

    def __str__(self) -> str:
        return str(self._value_)


def unique(cls: Any) -> Any:
    return cls
