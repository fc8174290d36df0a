"""Which files and tests a pytest command line selects."""

import posixpath
from collections.abc import Callable, Sequence

from rules.core.logic import all_of, any_of, negated
from rules.core.values import HOLE, Value
from rules.model.python import texts
from rules.model.python.objects import Instance
from rules.model.python.values import is_counted, present
from rules.model.python.walker import Walker
from rules.model.runners.pytest.arguments import parse_arguments
from rules.model.runners.pytest.configuration import (
    find_configuration,
    folders_above,
    read_configuration,
    split_words,
)
from rules.model.runners.pytest.expressions import Term, parse_expression
from rules.model.runners.pytest.globs import existing, is_match
from rules.model.runners.pytest.suite import Item
from rules.model.world.context import Context
from rules.model.world.texts import Text
from rules.model.world.tree import Word

_SHARD_TOTALS = ("--splits", "--num-shards", "--test-group-count")


def fits(name: str, patterns: Sequence[str]) -> bool:
    return any(is_match(name, one) for one in patterns)


class Selection:
    def __init__(self, context: Context, words: Sequence[Text]) -> None:
        self._context = context
        if setting := context.env.get("PYTEST_ADDOPTS"):
            words = [*map(setting.reading, split_words(setting.data)), *words]
        given = parse_arguments(word.word for word in words)
        targets = [path for word in (*given.targets, *given.ambiguous) if (path := self._path(word.data)) is not None]
        folders = tuple(posixpath.dirname(path) if path in context.project else path for path in targets)
        named = given.last("-c")
        if named and (path := context.locate(named.data)):
            self.configuration = read_configuration(context.project, path)
        else:
            self.configuration = context.project.derived(find_configuration, folders, context.cwd or "")
        if place := next(iter(self.configuration.settings), None):
            context.note(self.configuration.settings[place].origins[0].path)
        preset = self.configuration.overridden(given.all("-o")).settings.get("addopts", Value(()))
        self.words = [*(Text(word, preset.origins) for word in preset.data), *words]
        self.arguments = parse_arguments(word.word for word in self.words)
        self.configuration = self.configuration.overridden(self.arguments.all("-o"))
        self._targets = self._read_targets()

    def _path(self, word: str) -> str | None:
        name = word.partition("::")[0]
        project, folder = self._context.project, self._context.folder(name)
        is_folder = folder == "" or folder in project.snapshot.folders
        return folder if is_folder else self._context.locate(name)

    def _read_targets(self) -> list[tuple[str, str]]:
        """Each path with the id that follows it."""
        arguments, configuration = self.arguments, self.configuration
        words = [*arguments.targets, *(word for word in arguments.ambiguous if self._path(word.data) is not None)]
        paths = [(self._path(word.data), word.data.partition("::")[2]) for word in words]
        self.is_open = bool(arguments.unknown) or any(path is None for path, _ in paths)
        """It may select more than is known."""
        if words or arguments.unknown or self._context.cwd is None:
            return [(path, rest) for path, rest in paths if path is not None]
        preset = configuration.words("testpaths") if self._context.cwd == configuration.root else ()
        patterns = (posixpath.normpath(posixpath.join(configuration.root, path)) for path in preset)
        listed = [path for pattern in patterns for path in existing(self._context.project, pattern)]
        return [(path, "") for path in listed or [self._context.cwd]]

    def files(self, among: frozenset[str] | None) -> list[str]:
        project, found = self._context.project, list[str]()
        for target, _ in self._targets:
            if target in project:
                found += [target] if target.endswith(".py") and (among is None or target in among) else []
                continue
            self._context.note(f"{target}/")
            start = f"{target}/" if target else ""
            below = project.below(target) if among is None else sorted(p for p in among if p.startswith(start))
            found += [
                path for path in below if path.endswith(".py") and path in project and self._is_reached(path, start)
            ]
        return list(dict.fromkeys(found))

    def _is_reached(self, path: str, start: str) -> bool:
        rules, context = self.configuration, self._context
        if not rules.pattern_for(path, "python_files"):
            return False
        folders = [folder for folder in folders_above(path) if len(folder) >= max(len(start), 1)]
        ignored = {context.path(word.data) for word in self.arguments.all("--ignore")}
        patterns = list(filter(None, (context.path(word.data) for word in self.arguments.all("--ignore-glob"))))
        return not (
            any(rules.pattern_for(folder, "norecursedirs") for folder in folders)
            or any(step in ignored or fits(step, patterns) for step in (path, *folders))
        )

    def selects(self, it: Walker, item: Item) -> bool | None:
        path = item.name.partition("::")[0]
        label = texts.piece(it.attribute(item.value, "name"))
        own = "::".join((*item.found.names[:-1], label))
        wanted = [
            rest for target, rest in self._targets if target == path or not target or path.startswith(f"{target}/")
        ]
        node_id = texts.piece(it.attribute(item.value, "nodeid"))
        marks = it.items(it.attribute(item.value, "_marks"))
        names = {texts.piece(it.attribute(mark, "name")) for mark in marks if type(mark.data) is Instance}
        is_sure = all(type(present(mark).data) is Instance for mark in marks) and is_counted(marks)

        def has_mark(term: Term) -> bool | None:
            return (None if term.arguments else True) if term.name in names else False if is_sure else None

        def has_word(term: Term) -> bool | None:
            words = " ".join((*path.split("/"), own, *names)).lower()
            return True if term.name.lower() in words else None if HOLE in words or not is_sure else False

        return all_of(
            (
                any_of(_is_named(own, rest) for rest in wanted),
                negated(any_of(_starts(node_id, word.data) for word in self.arguments.all("--deselect"))),
                _holds(self.arguments.last("-m"), has_mark),
                _holds(self.arguments.last("-k"), has_word),
            )
        )

    @property
    def is_shared_out(self) -> bool:
        """It runs an unknown part of what it collects: one shard, or what an unknown filter lets through."""
        given = self.arguments
        is_sharded = any(word.data != "1" for name in _SHARD_TOTALS for word in given.all(name))
        return is_sharded or any(HOLE in word.data for name in ("-k", "-m") for word in given.all(name))

    @property
    def timeout(self) -> Word | None:
        setting = self.configuration.settings.get("timeout")
        preset = Value(setting.data[0], setting.origins) if setting and setting.data else None
        variable = self._context.env.get("PYTEST_TIMEOUT")
        return self.arguments.last("--timeout") or (variable.word if variable else preset)


def _is_named(own: str, wanted: str) -> bool | None:
    if not wanted or own == wanted or own.startswith((f"{wanted}::", f"{wanted}[")):
        return True
    return None if HOLE in wanted or (HOLE in own and wanted.startswith(own.partition(HOLE)[0])) else False


def _starts(text: str, start: str) -> bool | None:
    return True if text.startswith(start) else None if HOLE in text + start else False


def _holds(word: Word | None, matches: Callable[[Term], bool | None]) -> bool | None:
    if word is None or not word.data.strip():
        return True
    expression = parse_expression(word.data)
    return expression.holds(matches) if expression else None
