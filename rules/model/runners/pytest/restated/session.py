"""The objects that hooks and fixtures are handed, and the course of one test."""

import argparse
import functools
import pathlib
import tempfile
from typing import Any
from unittest import TestCase, mock

import pytest

from rules.model.python.restated.natives import (
    _around,
    _enter,
    _is_generator,
    _is_known,
    _is_timed,
    _members,
    _parameters,
    _raise_at,
    _remembered,
    _settles,
    _unknown,
)

_pytest: Any = pytest
_mock: Any = mock


class Config:
    def __init__(self, words: Any, root: str, markexpr: Any) -> None:
        self._words, self._markexpr = words, markexpr
        self._parser: Any = argparse.ArgumentParser()
        self.rootpath = self.rootdir = pathlib.Path(root)
        self.option: Any = _Options()
        self.stash: dict[Any, Any] = {}
        self._request: Any = None
        self.hook = self.config = self

    def addoption(self, *names: str, **options: Any) -> None:
        self._parser.add_argument(*names, **{**options, "required": False})

    def getgroup(self, *rest: Any, **options: Any) -> "Config":
        return self

    def addini(self, *rest: Any, **options: Any) -> None:
        pass

    addinivalue_line = pytest_deselected = addini

    def parse(self) -> None:
        self._parser._parse(list(self._words), self.option, True)
        self.option.markexpr = self._markexpr

    def getoption(self, name: str, default: Any = None, skip: bool = False) -> Any:
        dests = [argument.dest for argument in self._parser._arguments if name in argument.flags]
        return getattr(self.option, dests[0] if dests else "markexpr" if name == "-m" else name)

    getvalue = getoption


class _Options:
    pass


class Fixture:
    def __init__(self, function: Any, owner: Any, options: Any) -> None:
        self.function, self.owner = function, owner
        self.scope, self.autouse = options.get("scope", "function"), options.get("autouse", False)
        self.scope = self.scope if _is_known(self.scope) and isinstance(self.scope, str) else "session"
        self.autouse = not _is_known(self.autouse) or self.autouse
        self.params, self.ids = options.get("params"), options.get("ids")
        self.needs = _parameters(function)[1 if isinstance(owner, type) else 0 :]


def fixtures_of(holder: Any) -> dict[str, Fixture]:
    owners = reversed(holder.__mro__) if isinstance(holder, type) else [holder]
    found = [pair for owner in owners for pair in _members(owner, "_pytest_fixture")]
    return {f._pytest_fixture.get("name") or name: Fixture(f, holder, f._pytest_fixture) for name, f in found}


class Definition:
    """A test function with all that applies to it. To `pytest_generate_tests` it is the `metafunc`."""

    def __init__(self, place: Any, cls: Any, name: str, function: Any, marks: Any, layers: Any) -> None:
        self.config, self.module, self.path, self.plugins, self.nodeid = place
        self.cls, self.name, self.function, self._marks, self.layers = cls, name, function, marks, layers
        self.definition = self
        self.axes: list[Any] = []
        self._definitions: dict[str, list[Fixture]] = {}
        self.is_unittest = cls is not None and TestCase in cls.__mro__
        self.argnames = [] if self.is_unittest else _parameters(function, cls)
        automatic = [name for layer in reversed(layers) for name, fixture in layer.items() if fixture.autouse]
        used = [name for mark in self.iter_markers("usefixtures") for name in mark.args]
        self.fixturenames = list(dict.fromkeys([*automatic, *used, *self.argnames]))
        for needed in self.fixturenames:
            for fixture in self.definitions(needed)[:1]:
                self.fixturenames += [other for other in fixture.needs if other not in self.fixturenames]

    def definitions(self, name: str) -> list[Fixture]:
        if name not in self._definitions:
            self._definitions[name] = [layer[name] for layer in self.layers if name in layer]
        return self._definitions[name]

    def iter_markers(self, name: Any = None) -> Any:
        return iter([mark for mark in self._marks if _is_known(mark) and (name is None or mark.name == name)])

    def get_closest_marker(self, name: str, default: Any = None) -> Any:
        return next(self.iter_markers(name), default)

    def parametrize(self, argnames: Any, argvalues: Any, indirect: Any = False, ids: Any = None, **rest: Any) -> None:
        is_text = isinstance(argnames, str)
        names = [name.strip() for name in argnames.split(",") if name.strip()] if is_text else list(argnames)
        passed_on = names if indirect is True else list(indirect or ())
        self.axes.append((names, list(argvalues), passed_on, ids, is_text and len(names) == 1))

    def generate(self) -> None:
        holders = [*([self.cls()] if self.cls and hasattr(self.cls, "pytest_generate_tests") else []), self.module]
        for hook in hooks([*holders, *self.plugins], "pytest_generate_tests"):
            hook(self)
        first = len(self.axes)
        for mark in self.iter_markers("parametrize"):
            self.parametrize(*mark.args, **mark.kwargs)
        given = [name for axis in self.axes for name in axis[0]]
        self.axes, marked = self.axes[:first], self.axes[first:]
        for name in self.fixturenames:
            for fixture in self.definitions(name) if name not in given else ():
                if fixture.params is not None:
                    self.parametrize(name, fixture.params, True, fixture.ids)
                if fixture.params is not None or name not in fixture.needs:
                    break
        self.axes += marked  # their ids come after those of fixtures

    def item(self, rows: Any, label: Any) -> "Item":
        """`rows` has one entry of each axis."""
        params: dict[str, Any] = {}
        marks = []
        for (names, _, _, _, is_single), row in zip(self.axes, rows, strict=True):
            if _is_known(row) and isinstance(row, _pytest.ParameterSet):
                marks += row.marks
                params.update(zip(names, row.values, strict=False))
            else:
                params.update({names[0]: row} if is_single else {name: row[at] for at, name in enumerate(names)})
        return Item(self, params, marks, label)


def hooks(holders: Any, name: str) -> Any:
    return [getattr(holder, name) for holder in holders if _members(holder, None, name)]


class Item(Definition):
    def __init__(self, definition: Definition, params: Any, marks: Any, label: Any) -> None:
        self.definition, self.params, self.case_marks = definition, params, marks
        self._marks = [*definition._marks, *marks]
        self.originalname = definition.name
        self.name = f"{definition.name}[{label}]" if definition.axes else definition.name
        self.nodeid = f"{definition.nodeid}[{label}]" if definition.axes else definition.nodeid
        self.obj, self.fspath = definition.function, definition.path
        self.callspec = self.node = self
        self.stash: dict[Any, Any] = {}
        self._request: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.definition, name)

    @property
    def own_markers(self) -> Any:
        return list(self.iter_markers())

    @property
    def keywords(self) -> Any:
        names = dict.fromkeys(
            [
                self.name if _is_known(self.name) else self.originalname,
                self.path.name,
                *([self.cls.__name__] if self.cls else []),
            ],
            True,
        )
        return {**names, **{mark.name: mark for mark in self.iter_markers()}}

    def add_marker(self, marker: Any, append: bool = True) -> None:
        mark = _pytest.Mark(marker) if _is_known(marker) and isinstance(marker, str) else marker
        self._marks = [*self._marks, mark]
        self.case_marks = [*self.case_marks, mark]


class Request:
    def __init__(self, item: Item, instance: Any, values: Any, kept: Any, name: Any = None) -> None:
        self.node, self.instance, self._values, self._kept, self.fixturename = item, instance, values, kept, name
        self.session = self
        if name in item.params:
            self.param = item.params[name]

    def __getattr__(self, name: str) -> Any:
        if name == "param":
            raise AttributeError(name)
        if name in ("config", "cls", "module", "function", "fixturenames", "keywords"):
            return getattr(self.node, name)
        return _unknown("that part of `request` is not modelled")

    def addfinalizer(self, function: Any) -> None:
        self._values["finalizers"].append(function)

    def applymarker(self, marker: Any) -> None:
        self.node.add_marker(marker)

    def getfixturevalue(self, name: Any) -> Any:
        found: list[Any] = []
        self._provide(name, 0, found.append, False) if _is_known(name) else found.append(name)
        return found[0]

    def provide_all(self, names: Any, then: Any, given: Any, nests: bool = True, own: Any = None) -> None:
        """Goes on inside the fixtures, so that their clean-up follows."""
        if not names:
            then(given)
            return
        depth = own[1] + 1 if own and own[0] == names[0] else 0
        self._provide(
            names[0],
            depth,
            lambda value: self.provide_all(names[1:], then, {**given, names[0]: value}, nests, own),
            nests,
        )

    def _provide(self, name: str, depth: int, then: Any, nests: bool) -> None:
        item, found = self.node, self.node.definition.definitions(name)[depth:]
        is_direct = name in item.params and not any(name in axis[2] for axis in item.axes)
        if name == "request":
            then(self)
        elif is_direct:
            then(item.params[name])
        elif (name, depth) in self._values:
            then(self._values[name, depth])
        elif not found:
            then(self._values.setdefault((name, depth), _built_in(self, name)))
        else:
            inner = Request(item, self.instance, self._values, self._kept, name)
            nests = nests and found[0].scope == "function"
            inner.provide_all(
                found[0].needs,
                lambda given: inner._set_up(found[0], depth, given, then, nests),
                {},
                nests,
                (name, depth),
            )

    def _set_up(self, fixture: Fixture, depth: int, given: Any, then: Any, nests: bool) -> None:
        def go_on(value: Any) -> None:
            self._values[self.fixturename, depth] = value
            then(value)

        def start() -> Any:
            return fixture.function(*([self.instance] if isinstance(fixture.owner, type) else []), **given)

        def value() -> Any:
            made = start()
            return _enter(made) if _is_generator(made) else made

        if fixture.scope != "function":
            shared_by = {"class": self.cls, "module": self.module}.get(fixture.scope)
            others = [one for name, one in given.items() if name != "request"]
            go_on(_remembered(self._kept, value, fixture, shared_by, self.node.params.get(self.fixturename), *others))
        elif not nests:
            go_on(value())
        elif _is_generator(made := start()):
            _around(made, go_on)
        else:
            go_on(made)


class _Folders:
    def mktemp(self, *rest: Any, **options: Any) -> Any:
        return pathlib.Path(tempfile.mkdtemp())

    getbasetemp = mktemp


def _built_in(request: Request, name: str) -> Any:
    if name in ("monkeypatch", "mocker"):
        patcher = _mock.MonkeyPatch()
        request.addfinalizer(patcher.undo)
        patcher.patch = lambda target, new=None, **options: _mock.patch(target)._apply(patcher)
        return patcher
    if name in ("tmp_path", "tmpdir"):
        return _Folders().mktemp()
    if name == "tmp_path_factory":
        return _Folders()
    return request.config if name == "pytestconfig" else _unknown(f"the fixture `{name}` is not in the repository")


def run(item: Item, kept: Any, has_marks: bool, is_entered: bool) -> None:
    """`kept` holds what outlives a test. Without `has_marks` only unittest's own decorators count."""
    expected = [mark for mark in item.iter_markers("xfail") if has_marks or mark.kwargs.get("of_unittest")]
    for mark in item.iter_markers():
        if mark.name in ("skip", "skipif") and (has_marks or mark.kwargs.get("of_unittest")) and _applies(mark):
            _raise_at(mark.at, _pytest.Skipped(mark.kwargs.get("reason", _bare_reason(mark))))
    for hook in hooks(item.plugins, "pytest_runtest_setup"):
        call_hook(hook, {"item": item})
    if not is_entered:
        return
    if not expected:
        _reported(item, lambda: _set_up_and_call(item, kept))
        return
    try:
        _set_up_and_call(item, kept)
    except Exception:
        for mark in expected:
            if _applies(mark) and "raises" not in mark.kwargs:
                _raise_at(mark.at, _pytest.Skipped("xfail"))
        raise


def _bare_reason(mark: Any) -> Any:
    return mark.args[0] if mark.name == "skip" and mark.args else ""


def _applies(mark: Any) -> Any:
    if mark.name == "skip" or not (mark.args or "condition" in mark.kwargs):
        return True
    condition = mark.args[0] if mark.args else mark.kwargs["condition"]
    is_code = _is_known(condition) and isinstance(condition, str) and not mark.kwargs.get("of_unittest")
    return _unknown("a condition in a string is not followed") if is_code else _settles(mark.at, condition)


def _set_up_and_call(item: Item, kept: Any) -> None:
    cls = item.cls
    instance = None if cls is None else cls(item.originalname) if item.is_unittest else cls()
    for holder, names in ((item.module, ("setUpModule", "setup_module")), (cls, ("setUpClass", "setup_class"))):
        for hook in [hook for name in names for hook in hooks([holder], name)]:
            _remembered(kept, functools.partial(hook, *[holder][: len(_parameters(hook))]), holder)
    request = item._request = Request(item, instance, {"finalizers": []}, kept)
    try:
        request.provide_all(item.fixturenames, lambda given: _call(item, instance, given), {})
    finally:
        for finalizer in [*vars(instance or request).get("_cleanups", ()), *reversed(request._values["finalizers"])]:
            finalizer()


def _call(item: Item, instance: Any, given: Any) -> None:
    holder, suffix = (item.module, "function") if instance is None else (instance, "method")
    names = ("setUp", "tearDown") if item.is_unittest else (f"setup_{suffix}", f"teardown_{suffix}")
    function = item.function if instance is None else getattr(instance, item.originalname)
    for hook in hooks([holder], names[0]):
        hook(*[function][: len(_parameters(hook))])
    try:
        for hook in hooks(item.plugins, "pytest_runtest_call") if _is_timed() else ():
            call_hook(hook, {"item": item})
        if "runtest" not in vars(item):
            function(**{name: given[name] for name in item.argnames})
    finally:
        for hook in hooks([holder], names[1]):
            hook(*[function][: len(_parameters(hook))])


def call_hook(hook: Any, available: Any, result: Any = None) -> Any:
    """A wrapper is handed the result at its `yield`."""
    made = hook(**{name: available[name] for name in _parameters(hook) if name in available})
    return _around(made, lambda _: result) if _is_generator(made) else made


class _Report:
    """It is also the `call` and the `outcome` that a wrapper of `pytest_runtest_makereport` is handed."""

    def __init__(self, error: Any) -> None:
        self.when, self.value = "call", error
        self.outcome = "passed" if error is None else "failed"
        self.excinfo = None if error is None else self
        self.longrepr = self.longreprtext = None if error is None else str(error)

    def get_result(self) -> "_Report":
        return self

    def errisinstance(self, kind: Any) -> bool:
        return isinstance(self.value, kind)

    def __getattr__(self, name: str) -> Any:
        if name in ("passed", "failed", "skipped"):
            return self.outcome == name
        return type(self.value) if name == "type" else _unknown("that part of the report is not modelled", self.value)


def _reported(item: Item, test: Any) -> None:
    """A hook may turn a failure into something else."""
    wrappers = hooks(item.plugins, "pytest_runtest_makereport")
    if not wrappers:
        test()
        return
    try:
        test()
    except Exception as error:
        report = _Report(error)
        for hook in wrappers:
            call_hook(hook, {"item": item, "call": report}, report)
        if report.outcome == "failed":
            raise
        raise _pytest.Skipped("") from error
