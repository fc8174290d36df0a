"""Configures a CMake project as one `cmake` command does: with its `-D` settings, and with or without a GPU toolkit."""

from msgspec import Struct

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.model.native import toolkits
from rules.model.native.cmake.model import Build
from rules.model.native.cmake.reader import Flow, Reader
from rules.model.native.cmake.variables import expand
from rules.repo.project import Project
from rules.syntax.cmake import Command

Defines = tuple[tuple[str, str], ...]
_ADDS_FLAGS = regex(r"(add|target)_(compile|link)_(options|definitions)|add_definitions")
_FLAGS_VARIABLE = regex(r"CMAKE_\w+_FLAGS")
_UNSET = ("CMAKE_BUILD_TYPE", "CMAKE_CONFIGURATION_TYPES")


class Flag(Struct, frozen=True):
    word: str
    place: Place | None
    """None for one from the command line."""
    target: str = ""
    """Empty where it holds for all."""


class Configured(Struct, frozen=True):
    build: Build
    build_type: Value[str]
    flags: tuple[Flag, ...]
    """Those that are added for certain."""
    searches: tuple[Place, ...]
    """Where it looks for a toolkit and goes on without one."""
    may_stop: frozenset[Place]
    tests_on: bool
    """The top folder may call `enable_testing`. CTest looks no further if it does not."""


def configure(project: Project, root: str, defines: Defines, has_toolkit: bool) -> Configured:
    """Use it through `project.derived`."""
    reader = _Configurer(project, root, defines, has_toolkit)
    reader.enter(root)
    reader.build.cut_short = reader.fuel <= 0
    build_type = Value(
        HOLE if reader.build_type_varies else reader.variables.get("CMAKE_BUILD_TYPE", HOLE), reader.build_type_set_at
    )
    return Configured(
        reader.build, build_type, tuple(reader.flags), tuple(reader.searches), frozenset(reader.stops), reader.tests_on
    )


class _Configurer(Reader):
    def __init__(self, project: Project, root: str, defines: Defines, has_toolkit: bool) -> None:
        super().__init__(project, root, None)
        self.variables |= dict.fromkeys(_UNSET, "") | dict(defines)
        given = (value for name, value in defines if _FLAGS_VARIABLE.fullmatch(name))
        self.flags = [Flag(word, None) for value in given for word in value.split()]
        self.searches: list[Place] = []
        self.stops: set[Place] = set()
        self.build_type_set_at: tuple[Place, ...] = ()
        self.tests_on = self.build_type_varies = False
        self._root, self._has_toolkit = root, has_toolkit

    def step(self, command: Command) -> Flow:
        name, first = command.name, [argument.text for argument in command.arguments[:2]]
        if name == "message" and first[:1] in (["FATAL_ERROR"], ["SEND_ERROR"]):
            self.stops.add(command.place)
        if name == "include" and first[:1] == ["CTest"]:
            self._on_option(command, ["BUILD_TESTING", "", "ON"])
        is_switch = name == "enable_testing" or (name == "include" and "test" in "".join(first).lower())
        self.tests_on |= is_switch and self._folder == self._root
        links = command.arguments if name == "target_link_libraries" and not (self._has_toolkit or self.guesses) else ()
        if any(argument.text.startswith(toolkits.TARGETS) for argument in links):
            self.stops.add(command.place)
        sets_flags = name in ("set", "string") and any(map(_FLAGS_VARIABLE.fullmatch, first))
        if not self.guesses and (sets_flags or _ADDS_FLAGS.fullmatch(name)):
            words = " ".join(expand(command.arguments, self.variables)).split()
            target = words[0] if name.startswith("target") and words else ""
            self.flags += [Flag(word, command.place, target) for word in words]
        return super().step(command)

    def _on_set(self, command: Command, words: list[str]) -> None:
        if "CACHE" in words[1:]:
            if words[-1] == "FORCE" or words[0] not in self.variables:
                self.variables[words[0]] = ";".join(words[1 : words.index("CACHE", 1)])
        else:
            super()._on_set(command, words)
        if words[0] == "CMAKE_BUILD_TYPE":
            self.build_type_set_at = (command.place,)
            self.build_type_varies |= self._folder != self._root

    def _on_option(self, command: Command, words: list[str]) -> None:
        self.variables.setdefault(words[0], words[2] if len(words) > 2 else "OFF")

    def _on_project(self, command: Command, words: list[str]) -> None:
        super()._on_project(command, words)
        self._on_enable_language(command, words[1:])

    def _on_enable_language(self, command: Command, words: list[str]) -> None:
        if not self._has_toolkit and any(word in toolkits.LANGUAGES or word == HOLE for word in words):
            self.stops.add(command.place)

    def _on_check_language(self, command: Command, words: list[str]) -> None:
        if words[0] in toolkits.LANGUAGES:
            self.searches.append(command.place)
            self.variables.setdefault(f"CMAKE_{words[0]}_COMPILER", "compiler" if self._has_toolkit else "NOTFOUND")

    def _on_find_package(self, command: Command, words: list[str]) -> None:
        if words[0].lower() in toolkits.PACKAGES:
            if "REQUIRED" not in words and f"CMAKE_REQUIRE_FIND_PACKAGE_{words[0]}" not in self.variables:
                self.searches.append(command.place)
            elif not self._has_toolkit:
                self.stops.add(command.place)
            self.variables[f"{words[0]}_FOUND"] = str(self._has_toolkit).upper()
