"""A C-family program: its sources with the repository's headers that they include."""

import posixpath
import re
from functools import cached_property

from rules.core.place import Place
from rules.core.regex import regex
from rules.model.native.c.frameworks import GOOGLE_TEST, Case, case_of
from rules.model.native.c.macros import Expander
from rules.model.native.c.statements import StatementReader, expression
from rules.model.native.outcomes.outline import Block, Function, Name
from rules.repo.project import Project
from rules.syntax.c_statements import Body, BodyReader
from rules.syntax.c_tokens import Definition, Macro, Tokens, Unit, parse_unit

MAY_COMPARE = regex(r"\b(f?absf?|powf?|sqrtf?) *\(")
"""Whether a file is worth playing for the distances in it."""
_MAX_FILES = 60
_STANDARD = {"EXIT_SUCCESS": 0, "EXIT_FAILURE": 1, "true": 1, "false": 0}


class CProgram:
    """An `Outline`."""

    def __init__(self, project: Project, sources: tuple[str, ...]) -> None:
        self.files = list(sources[:_MAX_FILES])
        self.whole = len(sources) <= _MAX_FILES
        self._skips = project.options.skip_patterns
        self._macros: dict[str, Macro] = {}
        self._constants: dict[str, Tokens] = {}
        self._definitions: dict[str, list[Definition]] = {}
        self._functions: dict[str, Function | None] = {}
        self._bodies: dict[int, Body] = {}
        self._is_harness = project.is_harness
        self.includes: set[str] = set()
        for path in self.files:
            unit = project.parsed(path, parse_unit, needed=False)
            self.whole &= unit is not None
            if unit is not None:
                self._add(unit)
                headers = dict.fromkeys(_header(project, path, name) for name in unit.includes)
                self.files += [h for h in headers if h and h not in self.files][: max(0, _MAX_FILES - len(self.files))]

    def _add(self, unit: Unit) -> None:
        self.includes.update(unit.includes)
        self._macros = unit.macros | self._macros
        self._constants = unit.constants | self._constants
        for definition in unit.functions:
            self._definitions.setdefault(definition.name.text, []).append(definition)

    @property
    def has_main(self) -> bool:
        return "main" in self._definitions

    @cached_property
    def entry(self) -> Block:
        return self.read(self._definitions["main"][0]).body if self.has_main else ()

    def function(self, name: str) -> Function | None:
        if name not in self._functions:
            overloads = self._definitions.get(name, [])
            self._functions[name] = self.read(overloads[0]) if len(overloads) == 1 else None
        return self._functions[name]

    def read(self, definition: Definition) -> Function:
        heads = ("".join(f" {token.text}" for token in tokens).partition("=")[0] for tokens in definition.parameters)
        parameters = tuple("".join(re.findall(r"\w+", head)[-1:]) for head in heads)
        reader = StatementReader(self._macros, self._constants, self._skips)
        return Function(parameters, reader.block(self.body_of(definition)))

    def body_of(self, definition: Definition) -> Body:
        if id(definition) not in self._bodies:
            self._bodies[id(definition)] = BodyReader(Expander(self._macros)).body(definition.body)
        return self._bodies[id(definition)]

    def own_function(self, name: str) -> Definition | None:
        """One of the harness's, and not of the library under test."""
        overloads = self._definitions.get(name, [])
        return overloads[0] if len(overloads) == 1 and self._is_harness(overloads[0].name.path) else None

    def function_at(self, place: Place) -> str:
        for each in (each for group in self._definitions.values() for each in group if each.body):
            if place.overlaps(Place(each.name.path, each.name.line, each.body[-1].line)):
                return case.name if (case := case_of(each)) else each.name.text
        return ""

    def homes_of(self, names: list[str]) -> list[str]:
        """The files that define those of them that are macros."""
        return [token.path for name in names if name in self._macros for token in self._macros[name].body[:1]]

    def functions_in(self, path: str) -> list[Definition]:
        found = (each for group in self._definitions.values() for each in group if each.name.path == path)
        return sorted(found, key=lambda each: each.name.line)

    def cases_in(self, path: str) -> list[Case]:
        return list(filter(None, map(case_of, self.functions_in(path))))

    def constant(self, name: str) -> int | None:
        for _ in range(8):
            macro = self._macros.get(name)
            tokens = macro.body if macro and macro.parameters is None else self._constants.get(name)
            value = expression(tokens) if tokens else _STANDARD.get(name)
            if not isinstance(value, Name):
                return value if isinstance(value, int) else None
            name = value.name
        return None

    @cached_property
    def skip_code(self) -> tuple[str, int, Place] | None:
        """The name, value and place of a constant that is the project's exit status for a skip."""
        values = {name: macro.body for name, macro in self._macros.items()} | self._constants
        for name, tokens in values.items():
            value = self.constant(name) if re.search("skip|waive", name, re.I) else None
            if value and value < 256 and (value == 77 or re.search("exit|return|code|status", name, re.I)):
                return name, value, Place.at(tokens[0].path, tokens[0].line)
        return None

    @property
    def google_tests(self) -> list[Definition]:
        return [found for name in GOOGLE_TEST.cases for found in self._definitions.get(name, []) if case_of(found)]

    def definitions(self, name: str) -> list[Definition]:
        return self._definitions.get(name, [])

    @property
    def makes_tests_by_macro(self) -> bool:
        return any(token.text in GOOGLE_TEST.cases for macro in self._macros.values() for token in macro.body)


def _header(project: Project, includer: str, name: str) -> str | None:
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
    if beside in project:
        return beside
    fits = [path for path in project.named(posixpath.basename(name)) if f"/{path}".endswith(f"/{name}")]
    fits = [
        path
        for path in fits
        if "." in name and (project.is_harness(path) or not project.is_harness(includer) or len(fits) == 1)
    ]
    return max(fits, key=lambda path: len(posixpath.commonpath([path, includer])), default=None)


def readable_program(project: Project, path: str) -> CProgram | None:
    """One source with its headers. None where its statements nest too deeply, which makes the review incomplete."""
    program = project.derived(CProgram, (path,))
    try:
        for function in program.functions_in(path):
            program.body_of(function)
    except RecursionError:
        project.give_up_on(path, "nested too deeply")
        return None
    return program
