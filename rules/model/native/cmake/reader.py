"""Runs a project's CMake files abstractly. Where a condition is unknown, every branch counts."""

import posixpath
import re
from collections.abc import Sequence
from enum import Enum, auto

from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, Value
from rules.model.native.cmake.model import Build, CTest, Target
from rules.model.native.cmake.variables import COMPUTATIONS, Variables, expand, holds, items, joined, parse_arguments
from rules.model.world.patterns import files_matching
from rules.repo.project import Project, repository_path
from rules.syntax.cmake import Command, parse_cmake

LIST_FILE = "CMakeLists.txt"
GOOGLE_SKIP_PATTERN = r"\[  SKIPPED \]"
_FUEL = 100_000
_MAX_DEPTH = 40
_MAX_ROUNDS = 5000
_DEFINING = regex("test|add_executable|add_library|target_sources|target_link_libraries|add_subdirectory")
_GENERATED = regex(r"\$<TARGET_(?:FILE|FILE_NAME|OBJECTS):([^<>]*)>")


class Flow(Enum):
    NEXT = auto()
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()


def build_around(project: Project, path: str) -> Build | None:
    """The outermost CMake project that holds this file, with the file's own folder read even if nothing adds it."""
    parts = path.split("/")
    folders = ["/".join(parts[:depth]) for depth in range(len(parts))]
    lists = [folder for folder in folders if posixpath.join(folder, LIST_FILE) in project]
    if not lists:
        return None
    return project.derived(_configure, tuple(lists)).build


def _configure(project: Project, folders: tuple[str, ...]) -> "Reader":
    """`folders` are nested, outermost first. One that the others do not add inherits what they define."""
    outer = project.derived(_configure, folders[:-1]) if len(folders) > 1 else None
    if outer and posixpath.join(folders[-1], LIST_FILE) in outer.build.files:
        return outer
    reader = Reader(project, folders[0], outer)
    reader.enter(folders[-1])
    if reader.fuel <= 0:
        reader.build.complete, reader.build.cut_short = False, True
        for test in reader.build.tests:
            test.uncertain = True
    return reader


def _absolute(folder: str) -> str:
    return f"{ROOT}/{folder}".rstrip("/")


class Reader:
    def __init__(self, project: Project, root: str, outer: "Reader | None") -> None:
        self.project = project
        self.build = Build()
        self.fuel = _FUEL
        self.variables: Variables = {"CMAKE_SOURCE_DIR": _absolute(root), "PROJECT_SOURCE_DIR": _absolute(root)}
        self._outer: Variables = {}
        self.routines: dict[str, tuple[Command, list[str]]] = {}
        self._folder = root
        self._calls: list[Command] = []
        self._depth = 0
        self.guesses = 0
        """How many unknown conditions the current command stands under."""
        self._named: dict[str, list[CTest]] = {}
        if outer:
            self.variables |= outer.variables
            self.routines |= outer.routines
            self.build.targets = {name: one for name, one in outer.build.targets.items() if not one.is_executable}

    def enter(self, folder: str) -> None:
        previous, self._folder = self._folder, folder
        self.variables["CMAKE_CURRENT_SOURCE_DIR"] = _absolute(folder)
        self._include(posixpath.join(folder, LIST_FILE))
        self._folder = previous

    def _include(self, path: str) -> None:
        commands = self.project.parsed(path, parse_cmake, needed=False)
        self.build.files.add(path)
        self.build.complete &= commands is not None
        previous = self.variables.get("CMAKE_CURRENT_LIST_DIR", HOLE)
        self.variables["CMAKE_CURRENT_LIST_DIR"] = _absolute(posixpath.dirname(path))
        self._run(commands or ())
        self.variables["CMAKE_CURRENT_LIST_DIR"] = previous

    def _run(self, commands: Sequence[Command]) -> Flow:
        flow = Flow.NEXT
        self._depth += 1
        self.fuel -= 1
        for command in commands:
            self.fuel -= 1
            if self.fuel <= 0 or self._depth > _MAX_DEPTH:
                self.build.complete = False
                break
            if (flow := self.step(command)) is not Flow.NEXT:
                break
        self._depth -= 1
        return flow

    def step(self, command: Command) -> Flow:
        name = command.name
        if name == "if":
            return self._branch(command)
        if name in ("return", "break", "continue"):
            return Flow[name.upper()]
        if name == "message":
            return Flow.NEXT
        words = expand(command.arguments, self.variables)
        self.fuel -= len(words) // 20
        if name == "foreach" and words:
            return self._loop(command, words)
        if name in ("function", "macro") and words:
            self.routines[words[0].lower()] = (command, words[1:])
        elif name in ("block", "while"):
            self._run(command.body)
        elif name in self.routines:
            self._call(command, words)
        elif name in COMPUTATIONS and len(words) > 1:
            COMPUTATIONS[name](words, self.variables)
        elif words and (handler := getattr(self, f"_on_{name}", None)):
            handler(command, words)
        elif "test" in name and name != "enable_testing":
            self._unknown_test_command(words)
        return Flow.NEXT

    def _branch(self, command: Command) -> Flow:
        before, results = self.variables, []
        flows: set[Flow] = set()
        for clause in (command, *command.others):
            taken = clause.name == "else" or holds(clause.arguments, before, self.build.targets)
            if taken is False:
                continue
            if taken and not flows:
                return self._run(clause.body)
            self.variables = dict(before)
            self.fuel -= len(before) // 200
            self.guesses += 1
            flows.add(flow := self._run(clause.body))
            self.guesses -= 1
            results += [self.variables] if flow is Flow.NEXT else []
            if taken:
                break
        else:
            results.append(before)
        self.variables = joined(results or [before])
        return Flow.NEXT if results or len(flows) != 1 else flows.pop()

    def _loop(self, command: Command, words: list[str]) -> Flow:
        for value in self._rounds(words[1:])[:_MAX_ROUNDS]:
            self.variables[words[0]] = value
            flow = self._run(command.body)
            if flow is Flow.RETURN:
                return flow
            if flow is Flow.BREAK or self.fuel <= 0:
                break
        return Flow.NEXT

    def _rounds(self, words: list[str]) -> list[str]:
        if words[:1] == ["RANGE"]:
            if not re.fullmatch(r"\d{1,3}( \d{1,3}( [1-9]\d?)?)?", " ".join(words[1:])):
                return [HOLE]
            start, stop, *step = [0, int(words[1])] if len(words) == 2 else map(int, words[1:])
            return [str(number) for number in range(start, stop + 1, step[0] if step else 1)]
        if words[:1] != ["IN"]:
            return words
        values, mode = [], "ITEMS"
        for word in words[1:]:
            if word in ("LISTS", "ITEMS", "ZIP_LISTS"):
                mode = word
            else:
                values += [word] if mode == "ITEMS" else items(self.variables.get(word, HOLE))
        return [HOLE] if mode == "ZIP_LISTS" else values

    def _call(self, command: Command, words: list[str]) -> None:
        routine, parameters = self.routines[command.name]
        if routine.name == "function" and not routine.sets_outside and not self._defines_anything(routine, set()):
            return
        bound = dict(zip(parameters, words, strict=False)) | {f"ARGV{i}": word for i, word in enumerate(words[:10])}
        bound |= {"ARGN": ";".join(words[len(parameters) :]), "ARGV": ";".join(words), "ARGC": str(len(words))}
        caller, outer = self.variables, self._outer
        self._calls.append(command)
        self.fuel -= 2 + len(caller) // 200
        self.variables = caller | bound
        if routine.name == "function":
            self._outer = caller
            self._run(routine.body)
            self.variables, self._outer = caller, outer
        else:
            self._run(routine.body)
            self.variables.update({name: caller[name] for name in bound if name in caller})
        self._calls.pop()

    def _defines_anything(self, routine: Command, seen: set[str]) -> bool:
        """Large projects spend most of their time in functions that touch no target and no test."""
        names = routine.inner_names - seen
        seen |= names
        own = (self.routines[name][0] for name in names if name in self.routines)
        return any(_DEFINING.search(name) for name in names) or any(self._defines_anything(one, seen) for one in own)

    def _unknown_test_command(self, words: list[str]) -> None:
        """A routine from outside the repository may add tests, or set properties on those it is given."""
        self.build.complete = False
        for word in words:
            for test in self._named.get(word, ()):
                test.uncertain = True

    def _on_set(self, command: Command, words: list[str]) -> None:
        name, *values = words
        if "CACHE" in values:
            self.variables.setdefault(name, HOLE if "BOOL" in values else ";".join(values[: values.index("CACHE")]))
        elif values[-1:] == ["PARENT_SCOPE"]:
            self._outer[name] = ";".join(values[:-1])
        else:
            self.variables[name] = ";".join(values)

    def _on_unset(self, command: Command, words: list[str]) -> None:
        self.variables[words[0]] = ""

    def _on_project(self, command: Command, words: list[str]) -> None:
        folder = _absolute(self._folder)
        self.variables |= {"PROJECT_NAME": words[0], "PROJECT_SOURCE_DIR": folder, f"{words[0]}_SOURCE_DIR": folder}

    def _on_cmake_parse_arguments(self, command: Command, words: list[str]) -> None:
        if words[0] == "PARSE_ARGV" and len(words) == 6 and re.fullmatch(r"\d\d?", words[1]):
            given = items(self.variables.get("ARGV", HOLE))[int(words[1]) :]
            parse_arguments(words[2], words[3:], given, self.variables)
        elif len(words) >= 4:
            parse_arguments(words[0], words[1:4], words[4:], self.variables)

    def _on_file(self, command: Command, words: list[str]) -> None:
        if words[0] == "RELATIVE_PATH" and len(words) == 4:
            self.variables[words[1]] = words[3].removeprefix(f"{words[2]}/") if words[3].startswith(words[2]) else HOLE
        if not words[0].startswith("GLOB") or len(words) < 3:
            return
        globs, prefix = [word for word in words[2:] if word not in ("CONFIGURE_DEPENDS", "LIST_DIRECTORIES")], ""
        if "RELATIVE" in globs[:-1]:
            at = globs.index("RELATIVE")
            prefix, globs = globs[at + 1].rstrip("/") + "/", globs[:at] + globs[at + 2 :]
        paths = []
        for glob in globs:
            self.fuel -= len(self.project.paths) // 200
            hits = files_matching(self.project, glob, self._folder, recursive=words[0] == "GLOB_RECURSE")
            paths += [HOLE] if hits is None else [_absolute(hit).removeprefix(prefix) for hit in hits]
        self.variables[words[1]] = ";".join(paths)

    def _on_include(self, command: Command, words: list[str]) -> None:
        path = repository_path(words[0], self._folder)
        modules = [path] if path and path in self.project else self.project.named(f"{words[0]}.cmake")
        if len(modules) == 1:
            self._include(modules[0])

    def _on_add_subdirectory(self, command: Command, words: list[str]) -> None:
        folder = repository_path(words[0], self._folder)
        if folder is None or posixpath.join(folder, LIST_FILE) not in self.project:
            self.build.complete = False
        elif posixpath.join(folder, LIST_FILE) not in self.build.files:
            parent, outer = self.variables, self._outer
            self.variables, self._outer = dict(parent), parent
            self.enter(folder)
            self.variables, self._outer = parent, outer

    def _on_add_executable(self, command: Command, words: list[str]) -> None:
        self.build.targets.setdefault(words[0], Target(words[0], command.name.endswith("executable")))
        self._on_target_sources(command, words)

    _on_add_library = _on_cuda_add_executable = _on_hip_add_executable = _on_add_executable

    def _on_target_sources(self, command: Command, words: list[str]) -> None:
        if (target := self.build.targets.get(words[0])) and HOLE not in target.name:
            paths = (repository_path(word, self._folder) for word in words[1:])
            target.sources += [path for path in paths if path and path in self.project]
            target.libraries += _GENERATED.findall(" ".join(words))

    def _on_target_link_libraries(self, command: Command, words: list[str]) -> None:
        if target := self.build.targets.get(words[0]):
            target.libraries += words[1:]

    def _on_set_target_properties(self, command: Command, words: list[str]) -> None:
        if "OUTPUT_NAME" in words[:-1] and (target := self.build.targets.get(words[0])):
            target.output_name = words[words.index("OUTPUT_NAME") + 1]

    def _on_add_test(self, command: Command, words: list[str]) -> None:
        keyworded = words[0] == "NAME" and "COMMAND" in words[2:]
        name = words[1] if keyworded else words[0]
        argv = []
        for word in words[words.index("COMMAND") + 1 :] if keyworded else words[1:]:
            if word in ("WORKING_DIRECTORY", "CONFIGURATIONS", "COMMAND_EXPAND_LISTS"):
                break
            argv.append(re.sub(r"\$<.*>", HOLE, _GENERATED.sub(r"\1", word)))
        spelled = command.arguments[min(keyworded, len(command.arguments) - 1)]
        test = CTest(
            name=name,
            command=argv,
            place=command.place,
            folder=self._folder,
            symbol=self._calls[-1].name if self._calls else "",
            calls=tuple(call.place for call in reversed(self._calls)),
            written_name=f'"{spelled.text}"' if spelled.quoted else spelled.text,
        )
        self.build.tests.append(test)
        self._named.setdefault(name, []).append(test)

    def _on_gtest_discover_tests(self, command: Command, words: list[str]) -> None:
        """One test stands for all that it finds. CMake tells CTest of GoogleTest's own skip line."""
        self.build.complete = False
        self._on_add_test(command, [f"{words[0]}.{HOLE}", words[0]])
        test = self.build.tests[-1]
        test.properties["SKIP_REGULAR_EXPRESSION"] = Value(GOOGLE_SKIP_PATTERN, (command.place,))
        test.uncertain = any(word.endswith(("_EXPRESSION", "_FILTER")) or HOLE in word for word in words)

    def _on_set_tests_properties(self, command: Command, words: list[str]) -> None:
        cut = words.index("PROPERTIES") if "PROPERTIES" in words else len(words)
        pairs = words[cut + 1 :]
        for key, value in zip(pairs[::2], [*pairs[1::2], ""], strict=False):
            self._set_property(words[:cut], key, value, command.place)

    def _on_set_property(self, command: Command, words: list[str]) -> None:
        if words[0] == "TEST" and "PROPERTY" in words[:-1]:
            cut = words.index("PROPERTY")
            self._set_property(words[1:cut], words[cut + 1], ";".join(words[cut + 2 :]), command.place)

    def _set_property(self, names: list[str], key: str, value: str, place: Place) -> None:
        for name in names:
            if HOLE in name and name not in self._named:
                self.fuel -= len(self.build.tests) // 20
                for test in self.build.tests:
                    test.uncertain |= test.folder == self._folder
            for test in self._named.get(name, ()):
                test.uncertain |= HOLE in key
                if key.endswith(("EXPRESSION", "LABELS")) and key in test.properties:
                    test.properties[key] = Value(f"{test.properties[key].data};{value}", (place,))
                else:
                    test.properties[key] = Value(value, (place,))
