from typing import Any

from rules.model.python.restated.natives import _bind, _is_key, _is_known


def update_wrapper(wrapper: Any, wrapped: Any) -> Any:
    if _is_known(wrapped):
        for name, value in vars(wrapped).items():
            _bind(wrapper, name, value)
    wrapper.__name__ = getattr(wrapped, "__name__", "")
    wrapper.__wrapped__ = wrapped
    return wrapper


def wraps(wrapped: Any) -> Any:
    return lambda wrapper: update_wrapper(wrapper, wrapped)


class partial:
    _is_whole_ = True

    def __init__(self, func: Any, /, *args: Any, **keywords: Any) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


def partialmethod(function: Any, /, *first: Any, **keywords: Any) -> Any:
    return lambda self, *args, **named: function(self, *first, *args, **{**keywords, **named})


def cache(function: Any) -> Any:
    results: dict[Any, Any] = {}

    def cached(*args: Any, **named: Any) -> Any:
        key = (args, tuple(named.items()))
        if not _is_key(key):
            return function(*args, **named)
        if key not in results:
            results[key] = function(*args, **named)
        return results[key]

    wrapper = update_wrapper(cached, function)
    wrapper.cache_clear = results.clear
    return wrapper


def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    return cache(maxsize) if callable(maxsize) else cache


class cached_property:
    def __init__(self, function: Any) -> None:
        self._function = function

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = self._function(instance)
        _bind(instance, self._function.__name__, value)
        return value


def reduce(function: Any, iterable: Any, *initial: Any) -> Any:
    items = [*initial, *iterable]
    result = items[0]
    for item in items[1:]:
        result = function(result, item)
    return result


def total_ordering(cls: Any) -> Any:
    return cls
