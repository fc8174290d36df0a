"""`unittest.mock` and `monkeypatch`. What a test replaces, such as `subprocess.run`, does not happen."""

import functools
import importlib
import os
import sys
from typing import Any

from rules.model.python.restated.natives import _is_known, _unknown

_MISSING = object()


def _holder(dotted: Any) -> Any:
    if not _is_known(dotted):
        return dotted, "unknown"
    first, *parts, name = dotted.split(".")
    holder = importlib.import_module(first)
    for part in parts:
        holder = getattr(holder, part, None) or _unknown("what is patched is not known")
    return holder, name


class MonkeyPatch:
    _never_swallows_ = True

    def __init__(self) -> None:
        self._undo: list[Any] = []

    def setattr(self, target: Any, name: Any, value: Any = _MISSING, raising: bool = True) -> None:
        if _is_known(value) and value is _MISSING:
            value, (target, name) = name, _holder(target)
        old = getattr(target, name, None)
        self._undo.append(lambda: setattr(target, name, old))
        setattr(target, name, value)

    def delitem(self, mapping: Any, name: Any, raising: bool = True) -> None:
        old = mapping.pop(name, _MISSING)
        self._undo.append(
            lambda: mapping.pop(name, None) if _is_known(old) and old is _MISSING else mapping.update({name: old})
        )

    def setitem(self, mapping: Any, name: Any, value: Any) -> None:
        self.delitem(mapping, name)
        mapping[name] = value

    def setenv(self, name: Any, value: Any, prepend: Any = None) -> None:
        self.setitem(os.environ, name, value)

    def delenv(self, name: Any, raising: bool = True) -> None:
        self.delitem(os.environ, name)

    def chdir(self, path: Any) -> None:
        old = os.getcwd()
        self._undo.append(lambda: os.chdir(old))
        os.chdir(path)

    def syspath_prepend(self, path: Any) -> None:
        sys.path.insert(0, str(path))

    def undo(self) -> None:
        for step in reversed(self._undo):
            step()
        self._undo = []

    def context(self) -> "MonkeyPatch":
        return MonkeyPatch()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: Any) -> None:
        self.undo()


class _Patch(MonkeyPatch):
    def __init__(self, apply: Any) -> None:
        super().__init__()
        self._apply = apply

    def __enter__(self) -> Any:
        return self._apply(self)

    start, stop = __enter__, MonkeyPatch.undo

    def __call__(self, test: Any) -> Any:
        if not _is_known(test) or isinstance(test, type):
            return test

        @functools.wraps(test)
        def patched(*args: Any, **named: Any) -> Any:
            with self:
                return test(*args, **named)

        return patched


def _replacing(find: Any, new: Any) -> _Patch:
    def apply(patch: _Patch) -> Any:
        value = _unknown("it is a mock") if _is_known(new) and new is _MISSING else new
        target, name = find()
        patch.setattr(target, name, value)
        return value

    return _Patch(apply)


def patch(target: Any, new: Any = _MISSING, **options: Any) -> _Patch:
    return _replacing(lambda: _holder(target), new)


def _patch_dict(mapping: Any, values: Any = (), clear: bool = False, **named: Any) -> _Patch:
    def apply(patch: _Patch) -> Any:
        target = getattr(*_holder(mapping)) if _is_known(mapping) and isinstance(mapping, str) else mapping
        for name, value in dict(values, **named).items():
            patch.setitem(target, name, value)
        return target

    return _Patch(apply)


setattr(patch, "object", lambda target, name, new=_MISSING, **options: _replacing(lambda: (target, name), new))
setattr(patch, "dict", _patch_dict)
