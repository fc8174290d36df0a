from typing import Any

from rules.model.python.restated.natives import _bind, _is_opaque, _is_plain_instance, _unknown


def _copied(thing: Any, inner: Any) -> Any:
    if _is_opaque(thing):
        return _unknown("what is copied is not known", thing)
    if _is_plain_instance(thing):
        made = object.__new__(type(thing))
        for name, value in vars(thing).items():
            _bind(made, name, inner(value))
        return made
    if isinstance(thing, dict):
        return {key: inner(value) for key, value in thing.items()}
    return type(thing)([inner(item) for item in thing]) if type(thing) in (list, set, tuple) else thing


def copy(thing: Any) -> Any:
    return _copied(thing, lambda item: item)


def deepcopy(thing: Any) -> Any:
    return _copied(thing, deepcopy)
