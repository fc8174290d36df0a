"""What a `tox` command runs, by `tox.ini`. Sources: tox 4's references for its command line and configuration."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, Value
from rules.model.world.context import Context
from rules.model.world.flags import flag_set, flags_anywhere
from rules.model.world.outcome import Outcome
from rules.model.world.programs import Series, not_followed, unknown_program
from rules.model.world.texts import Text
from rules.model.world.tree import Kind, Loss, Node, Order

_MAX_COMMAND = 50_000  # shlex takes quadratic time
_ALWAYS_PASSED = flag_set("""
    PATH HOME TMPDIR TERM LANG LANGUAGE *_PROXY PIP_* VIRTUALENV_* PKG_CONFIG* CC CXX CFLAGS CPPFLAGS LDFLAGS
    LD_LIBRARY_PATH
""")
_MAX_ENVIRONMENTS = 40
_VALUED = ("-e", "-c", "--conf", "-x", "--override", "--workdir", "--root", "--installpkg", "--result-json", "-m", "-f")
_RUNS_NO_COMMANDS = flag_set("list l config c depends de devenv d -n --notest -l -a --showconfig --version --help")
_CONDITION = regex(r"([\w!,.{}-]+):\s+(.*)")
_SUBSTITUTION = regex(r"\{([^{}]*)\}")


class _Line(Struct, frozen=True):
    text: str
    place: Place


Sections = dict[str, dict[str, list[_Line]]]


def _parse(path: str, text: str) -> Sections:
    """configparser would lose the lines."""
    sections: Sections = {}
    section: dict[str, list[_Line]] = {}
    values: list[_Line] = []
    for number, raw in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)[#].*|^\s*;.*", "", raw).strip()
        if raw.startswith("[") and line.endswith("]"):
            section = {}
            sections |= dict.fromkeys(_names(line[1:-1]), section)
            continue
        if line and not raw[0].isspace():
            key, _, line = (part.strip() for part in line.partition("="))
            values = section[key.lower().replace("_", "")] = []
        if line and values and values[-1].text.endswith("\\"):
            values[-1] = _Line(f"{values[-1].text[:-1]} {line}", Place(path, values[-1].place.line, number))
        elif line:
            values.append(_Line(line, Place.at(path, number)))
    return sections


def _names(text: str) -> list[str]:
    """`py{311,312}-gpu, lint` as three names."""
    names: list[str] = []
    for word in re.findall(r"(?:\{[^{}]*\}|[^,\s{])+", text):
        parts = [part.replace(" ", "").split(",") for part in re.split(r"[{}]", word)]
        names += map("".join, itertools.islice(itertools.product(*parts), _MAX_ENVIRONMENTS))
    return names


def run_tox(node: Node, context: Context) -> Outcome:
    words = [word.data for word in node.argv[1:]]
    end = words.index("--") if "--" in words else len(words)
    (flags, operands), given = flags_anywhere(node.argv[1 : end + 1], valued=_VALUED, optional=()), words[end + 1 :]
    command = operands[0].data if operands else "run"
    if command in _RUNS_NO_COMMANDS or flags.has(*_RUNS_NO_COMMANDS):
        return unknown_program(node, context)
    named = (flags.get("-c", "--conf") or Text(".")).data
    path = context.locate(named) or context.locate(posixpath.join(named, "tox.ini"))
    path = None if path and path.endswith(".toml") else path
    sections = context.project.parsed(path, _parse) if path else None
    inner = context.entering("tox")
    if path is None or sections is None or inner is None:
        return not_followed(node, context, "tox's configuration was not read")
    listed = ",".join(line.text for line in sections.get("tox", {}).get("envlist", []))
    chosen = ",".join(word.data for word in flags.all("-e") or [context.env.get("TOXENV", Text(listed or "py"))])
    if HOLE in chosen or chosen == "ALL" or HOLE in words[:end] or flags.has("-m", "-f"):
        node.opaque = "the environments are unknown"
    if command in ("p", "run-parallel") or flags.has("-p", "--parallel"):
        node.order = Order.PARALLEL
    inner = inner.within(cwd=posixpath.dirname(path))
    runs = Series()
    for name in _names(chosen)[:_MAX_ENVIRONMENTS]:
        commands = list(_Environment(sections, name, given, inner).commands(runs))
        if commands:
            node.children.append(Node(kind=Kind.SCRIPT, name=name, place=commands[0].place, children=commands))
    runs.add(unknown_program(node, context))  # it installs, and reports
    return runs.outcome(node, 1)


class _Environment:
    def __init__(self, sections: Sections, name: str, given: Sequence[str], context: Context) -> None:
        self._sections = sections
        self._name = name
        self._given = given
        self._context = context.within(symbol=name)
        self._set: set[str] = set()

    def _is_passed(self, name: str) -> bool:
        """tox's configuration reference, on `pass_env`."""
        listed = (word for line in self._setting("passenv") for word in re.split(r"[\s,]+", self._filled(line.text)))
        patterns = (word.upper().replace(HOLE, "*") for word in (*listed, *_ALWAYS_PASSED))
        return name in self._set or any(fnmatchcase(name.upper(), pattern) for pattern in patterns)

    def commands(self, runs: Series) -> Iterator[Node]:
        for line in self._setting("setenv"):
            name, _, value = self._filled(line.text).partition("=")
            self._context = self._context.within(env={name.strip(): Value(value.strip(), (line.place,))})
            self._set.add(name.strip())
        context = replace(self._context, env={k: v for k, v in self._context.env.items() if self._is_passed(k)})
        for line in self._setting("changedir"):
            context = context.within(cwd=context.folder(self._filled(line.text)))
        ignoring = [line.place for line in self._setting("ignoreoutcome") if line.text.lower() == "true"]
        for line in (*self._setting("commandspre"), *self._setting("commands"), *self._setting("commandspost")):
            try:
                command = self._filled(line.text.removeprefix("-"))
                words = shlex.split(command) if len(command) < _MAX_COMMAND else [HOLE]
            except ValueError:
                words = [HOLE]
            outcome = context.play.spawn([Text(word, (line.place,)) for word in words], line.place, runs.after(context))
            node = outcome.node
            if ignoring or line.text.startswith("-"):
                node.loss = Loss("ignored-by-tox", ignoring[0] if ignoring else line.place)
            runs.add(outcome, counts=node.loss is None)
            yield node

    def _setting(self, key: str) -> Iterator[_Line]:
        own = self._sections.get(f"testenv:{self._name}", {})
        bases = [name for line in own.get("base", []) for name in _names(line.text)] or ["testenv"]
        holders = (own, *(self._sections.get(name) or self._sections.get(f"testenv:{name}", {}) for name in bases))
        for line in next((holder[key] for holder in holders if key in holder), []):
            reference = re.fullmatch(r"\{\[(.+)\](\w+)\}", line.text)
            lines = self._sections.get(reference[1], {}).get(reference[2].replace("_", ""), []) if reference else [line]
            for each in lines:
                condition = _CONDITION.fullmatch(each.text)
                if condition is None or any(map(self._has_factors, _names(condition[1]))):
                    yield _Line(condition[2], each.place) if condition else each

    def _has_factors(self, factors: str) -> bool:
        return all((f.lstrip("!") in self._name.split("-")) != f.startswith("!") for f in factors.split("-"))

    def _filled(self, text: str) -> str:
        for _ in range(3):
            text = _SUBSTITUTION.sub(lambda match: self._value(match[1])[:2000], text[:10_000])
        return text

    def _value(self, reference: str) -> str:
        kind, _, rest = reference.partition(":")
        if kind == "posargs":
            return shlex.join(self._given) or rest
        if kind == "env":
            name, has_default, default = rest.partition(":")
            return self._context.env.get(name, Text(default if has_default else HOLE)).data
        root = f"{ROOT}/{self._context.cwd}".rstrip("/")
        known = {"toxinidir": root, "toxroot": root, "envpython": "python", "envname": self._name, "/": "/"}
        return known.get(kind.replace("_", ""), HOLE)
