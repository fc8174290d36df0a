from typing import Any

from rules.model.python.restated.natives import _endless


def count(start: Any = 0, step: Any = 1) -> Any:
    return _endless(lambda index: start + index * step)


def cycle(iterable: Any) -> Any:
    items = list(iterable)
    return _endless(lambda index: items[index % len(items)]) if items else iter(())


def repeat(item: Any, times: Any = None) -> Any:
    return _endless(lambda index: item) if times is None else (item for _ in range(times))


def _flattened(iterables: Any) -> Any:
    for iterable in iterables:
        yield from iterable


def chain(*iterables: Any) -> Any:
    return _flattened(iterables)


setattr(chain, "from_iterable", _flattened)


def product(*iterables: Any, repeat: int = 1) -> Any:
    rows: list[Any] = [()]
    for pool in [list(iterable) for iterable in iterables] * repeat:
        rows = [(*row, item) for row in rows for item in pool]
    return iter(rows)


def _picked(pool: Any, size: int, rest: Any) -> Any:
    if size == 0:
        return [()]
    return [(item, *tail) for at, item in enumerate(pool) for tail in _picked(rest(pool, at), size - 1, rest)]


def combinations(iterable: Any, r: int) -> Any:
    return iter(_picked(list(iterable), r, lambda pool, at: pool[at + 1 :]))


def combinations_with_replacement(iterable: Any, r: int) -> Any:
    return iter(_picked(list(iterable), r, lambda pool, at: pool[at:]))


def permutations(iterable: Any, r: Any = None) -> Any:
    items = list(iterable)
    return iter(_picked(items, len(items) if r is None else r, lambda pool, at: pool[:at] + pool[at + 1 :]))


def islice(iterable: Any, *bounds: Any) -> Any:
    wanted = slice(*bounds)
    start, stop, step = wanted.start or 0, wanted.stop, wanted.step or 1
    for index, item in enumerate(iterable if stop != 0 else ()):
        if index >= start and (index - start) % step == 0:
            yield item
        if stop is not None and index + 1 >= stop:
            return


def starmap(function: Any, iterable: Any) -> Any:
    return (function(*row) for row in iterable)


def filterfalse(test: Any, iterable: Any) -> Any:
    return (item for item in iterable if not (item if test is None else test(item)))


def compress(data: Any, selectors: Any) -> Any:
    return (item for item, is_kept in zip(data, selectors, strict=False) if is_kept)


def takewhile(test: Any, iterable: Any) -> Any:
    for item in iterable:
        if not test(item):
            return
        yield item


def dropwhile(test: Any, iterable: Any) -> Any:
    is_dropping = True
    for item in iterable:
        is_dropping = is_dropping and test(item)
        if not is_dropping:
            yield item


def accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    total = initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


def groupby(iterable: Any, key: Any = None) -> Any:
    groups: list[Any] = []
    for item in iterable:
        name = item if key is None else key(item)
        if not groups or groups[-1][0] != name:
            groups.append((name, []))
        groups[-1][1].append(item)
    return ((name, iter(items)) for name, items in groups)


def zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    columns = [list(iterable) for iterable in iterables]
    length = max([len(column) for column in columns], default=0)
    return zip(*[column + [fillvalue] * (length - len(column)) for column in columns], strict=True)


def pairwise(iterable: Any) -> Any:
    items = list(iterable)
    return ((items[at - 1], items[at]) for at in range(1, len(items)))


def batched(iterable: Any, n: int) -> Any:
    items = tuple(iterable)
    return (items[start : start + n] for start in range(0, len(items), n))
