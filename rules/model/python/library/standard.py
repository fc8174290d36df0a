"""The table of modelled libraries: each module's natives, and the file that restates the rest."""

import fnmatch
import math
import posixpath
import re
import shlex
import string
import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from rules.model.python import texts
from rules.model.python.imports import absolute_name, import_by_name, module_at
from rules.model.python.iteration import first_of
from rules.model.python.library import documents, files, functions, patterns, processes, waiting
from rules.model.python.library.crossing import text_of
from rules.model.python.library.strings import split_partial
from rules.model.python.objects import Arguments, Module, Native, Stream
from rules.model.python.paths import How, maybe
from rules.model.python.plain import NotKnownError, call_pure, known_text, pure, rethrow
from rules.model.python.values import NONE, Unknown, Val, is_counted, is_partial
from rules.model.python.walker import Library, Walker

_RESTATED = Path(__file__).parent.parent / "restated"
_LONGEST_COMMAND = 20_000
_WITHOUT_NATIVES = """
    abc collections copy dataclasses datetime enum functools glob io itertools multiprocessing operator pathlib pkgutil
    subprocess tempfile threading types typing
"""
_MATH = "ceil floor sqrt log log2 log10 exp isclose isnan isinf isfinite fabs trunc gcd pow"


def _restated(name: str, **fields: Any) -> Library:
    return Library(source=str(_RESTATED / f"{name}.py"), **fields)


def _constants(**values: object) -> Callable[[Walker, Module], None]:
    return lambda it, module: module.content.update({name: Val(value) for name, value in values.items()})


def _prepare_sys(it: Walker, module: Module) -> None:
    module.content.update(argv=it.process.content["argv"], path=it.process.content["path"])


def _split(it: Walker, given: Arguments) -> Val:
    text = given.get(0)
    if type(text.data) is not str or len(text.data) > _LONGEST_COMMAND:
        return it.unknown("the command line is not known", text)
    it.spend(len(text.data) >> 1)
    if not is_partial(text.data):
        return call_pure(it, shlex.split, given)
    try:
        return split_partial(it, text, shlex.split(text.data))
    except ValueError as error:
        rethrow(it, error, text)


def _quote(it: Walker, given: Arguments) -> Val:
    word = text_of(it, given.get(0))
    return texts.text_value(it, shlex.quote(word.data), [Val(None, word.origins, word.marks)])


def _short(function: Callable[..., Any], longest: int = 4_000) -> Callable[[Walker, Arguments], Val]:
    """For a function whose cost or result may grow faster than its input, or depend on a set's order."""

    def run(it: Walker, *given: Any) -> Any:
        size = len(repr(given))
        if size > 4_000 or len(repr(given[-1:])) > longest or any(isinstance(one, set | frozenset) for one in given):
            raise NotKnownError
        it.spend(size)
        return function(*given)

    return lambda it, arguments: call_pure(it, partial(run, it), arguments, name=function.__name__)


def _import_module(it: Walker, given: Arguments) -> Val:
    name, package = known_text(given.get(0, "name")), known_text(given.get(1, "package"))
    if not name or (name[0] == "." and not package):
        return it.unknown("which module is imported is not known", *given.values)
    anchor = Module(it.heap, "")
    anchor.package = package or ""
    return import_by_name(it, absolute_name(anchor, name))


def _find_spec(it: Walker, given: Arguments) -> Val:
    """It does not run the module, so it says nothing of whether that works."""
    marks = it.unknown("whether the module is installed is not known", *given.values).marks
    return it.branch(maybe(marks), lambda: Val(Unknown(kind=object)), lambda: NONE)


def _run_path(it: Walker, given: Arguments) -> Val:
    path = files.here(it).locate(text_of(it, given.get(0)).data)
    if path is None:
        return it.unknown("the file is not in the repository", given.get(0))
    return module_at(it, path, known_text(given.get(1)) or posixpath.basename(path).removesuffix(".py"))


def _as_manager(it: Walker, given: Arguments) -> Val:
    if type(given.get(0).data) is Stream:
        given.get(0).data.manages = True
    return given.get(0)


def _enter(it: Walker, given: Arguments) -> Val:
    """Enters a context that is left at some later time. A generator's own clean-up is then not followed."""
    manager = given.get(0)
    if type(manager.data) is Stream:
        return it.or_else(first_of(it, manager), lambda: NONE)
    return it.method(manager, "__enter__")


def _exit_at_once(it: Walker, given: Arguments) -> Val:
    it.leave(How.EXIT, given.get(0).marked(it.control))


def _is_option(it: Walker, given: Arguments) -> Val:
    """A word that is unknown is taken as a value."""
    word = texts.piece(given.get(0))
    return Val(word.startswith("-") and len(word) > 1 and " " not in word.partition("=")[0] and not word[1].isdigit())


def _partition(it: Walker, given: Arguments) -> Val:
    parts = texts.piece(given.get(0)).partition("=")
    return Val(tuple(texts.text_value(it, part, [given.get(0)]) for part in parts))


_FOR_ARGPARSE: dict[str, Native] = {
    "_is_option": Native(_is_option, splits=False),
    "_partition": Native(_partition),
    "_known_items": Native(lambda it, given: it.new_list([w for w in it.items(given.get(0)) if is_counted([w])])),
    "_defaulted": Native(
        lambda it, given: processes.defaulted(it, f"--{given.get(0).data}", given.get(1)), splits=False
    ),
}

LIBRARIES: dict[str, Library] = {
    "builtins": _restated(
        "builtins", natives=functions.FUNCTIONS | files.FOR_BUILTINS | processes.FOR_BUILTINS | waiting.FOR_BUILTINS
    ),
    "sys": _restated("sys", prepare=_prepare_sys),
    "os": _restated("os", natives=files.FOR_OS | processes.FOR_OS | {"_exit": _exit_at_once}),
    "os.path": Library(files.FOR_PATH, prepare=_constants(sep="/")),
    "re": _restated("re", natives={**patterns.NATIVES, "escape": _short(re.escape)}),
    "json": _restated("json", natives=documents.FOR_JSON),
    "yaml": _restated("yaml", natives=documents.FOR_YAML),
    "csv": _restated("csv", natives=documents.FOR_CSV),
    **dict.fromkeys(("tomllib", "tomli"), _restated("tomllib", natives=documents.FOR_TOML)),
    "shlex": _restated("shlex", natives={"split": _split, "quote": _quote}),
    "contextlib": _restated("contextlib", natives={"_as_manager": _as_manager, "_enter": _enter}),
    "argparse": _restated("argparse", natives=_FOR_ARGPARSE),
    "time": Library(processes.FOR_TIME),
    "shutil": Library(processes.FOR_SHUTIL),
    "importlib": Library({"import_module": _import_module}),
    "importlib.util": _restated("importlib_util", natives={"find_spec": _find_spec, "_run_path": _run_path}),
    "math": Library(
        {name: pure(getattr(math, name)) for name in _MATH.split()} | {"prod": _short(math.prod)},
        prepare=_constants(inf=math.inf, pi=math.pi, e=math.e),
    ),
    "fnmatch": Library(
        {name: _short(getattr(fnmatch, name), files.MAX_GLOB) for name in ("fnmatch", "fnmatchcase", "filter")}
    ),
    "textwrap": Library({"dedent": _short(textwrap.dedent)}),
    "string": Library(prepare=_constants(digits=string.digits, ascii_lowercase=string.ascii_lowercase)),
    "asyncio": Library({"run": Native(lambda it, given: given.get(0), splits=False)}),
    "_stand_ins": _restated("stand_ins"),
    "concurrent": Library(),
    "concurrent.futures": _restated("futures"),
    **{name: _restated(name) for name in _WITHOUT_NATIVES.split()},
}
