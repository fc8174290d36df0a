"""Mutable state as a tree of versions, so that the interpreter can go back to a fork and join two paths.

A cell holds its current content directly. The first write in each version saves the content before it, and moving
through the tree swaps saved contents back in.
"""

from typing import Any

from rules.core.marks import NO_MARKS, Marks


class Version:
    __slots__ = ("depth", "parent", "saved", "serial")

    def __init__(self, parent: "Version | None", serial: int) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.serial = serial
        self.saved: dict[Cell, Any] = {}

    def swap(self) -> None:
        """Undoes this version's writes, or does them again."""
        saved = self.saved
        for cell, content in saved.items():
            saved[cell], cell.content = cell.content, content


class Cell:
    __slots__ = ("born", "content", "writer")

    def __init__(self, heap: "Heap | None", content: Any) -> None:
        """With no heap, the cell has been there from the start."""
        self.content = content
        self.writer = heap.now if heap else None
        self.born = heap.now.serial if heap else 0

    def joined(self, choice: "Choice", yes: Any, no: Any) -> Any:
        """The content after two paths meet."""
        raise NotImplementedError

    def widened(self, before: Any, after: Any, marks: Marks) -> Any:
        """The content after an unknown number of rounds, of which one turned `before` into `after`."""
        raise NotImplementedError

    def is_settled(self, before: Any, widened: Any) -> bool:
        """Whether widening has left the content as open as it was."""
        return True


class Choice(Cell):
    """An unknown condition. Its content is what the current path assumes of it, if anything."""

    __slots__ = ("about", "formula", "is_question", "marks")

    def __init__(self, marks: Marks = NO_MARKS, formula: Any = None, *, is_question: bool = False) -> None:
        self.content: bool | None = None
        self.writer = None
        self.born = 0
        self.marks = marks
        self.is_question = is_question
        """It asks about a value that is unknown, and does not merely tell two paths apart."""
        self.formula = formula
        """The tree of other choices that this one stands for."""
        self.about: Any = None
        """The `Unknown` whose truth it is."""

    def joined(self, choice: "Choice", yes: Any, no: Any) -> None:
        return None

    def widened(self, before: Any, after: Any, marks: Marks) -> Any:
        return before


class Heap:
    def __init__(self) -> None:
        self.now = Version(None, 1)
        self.work = 0
        """Counts what copying and joining has cost, until the interpreter pays for it."""
        self._serial = 1

    def edit(self, cell: Cell) -> Any:
        """The cell's list or dict, to change in place."""
        if cell.writer is not self.now:
            self.work += len(cell.content) >> 4
            self.put(cell, cell.content.copy())
        return cell.content

    def put(self, cell: Cell, content: Any) -> None:
        if cell.writer is not self.now:
            self.now.saved[cell] = cell.content
            cell.writer = self.now
        cell.content = content

    def seal(self) -> Version:
        """A point to come back to."""
        sealed = self.now
        self._open()
        return sealed

    def go_to(self, version: Version) -> None:
        self._move(version)
        self._open()

    def join(self, other: Version, marks: Marks) -> tuple[Choice, bool]:
        """Merges the other path into the current one. Gives what tells them apart, and its truth on the other."""
        ours, theirs, fork = _apart(self.now, other)
        our_cells = {cell: cell.content for version in reversed(ours) for cell in version.saved}
        their_cells = {cell: cell.content for version in reversed(theirs) for cell in version.saved}
        here = their_cells | our_cells
        self._move(other)
        there = {cell: cell.content for cell in here}
        self.go_to(fork)
        self.work += len(here)
        choice = next((cell for cell in there if _tells_apart(cell, here[cell], there[cell])), None)
        side = there[choice] if choice else True
        choice = choice if isinstance(choice, Choice) else Choice(marks)
        our_serials, their_serials = {step.serial for step in ours}, {step.serial for step in theirs}
        for cell, mine in here.items():
            content = there[cell]
            unwritten = their_serials if cell not in their_cells else our_serials if cell not in our_cells else None
            if unwritten is not None and cell.born > fork.serial and cell.born not in unwritten:
                content = mine if cell in our_cells else content  # only one path has the cell at all
            elif content is not mine:
                self.work += (len(mine) + len(content)) >> 2 if isinstance(mine, list | dict) else 0
                content = cell.joined(choice, content, mine) if side else cell.joined(choice, mine, content)
            self._inherit(cell, content)
        return choice, side

    def written_since(self, version: Version) -> dict[Cell, tuple[Any, Any]]:
        """The cells that were there at this earlier version and have changed, each with its content then and now."""
        since = _apart(self.now, version)[0]
        before = {cell: content for step in since for cell, content in step.saved.items()}
        self.work += len(before)
        return {cell: (content, cell.content) for cell, content in before.items() if cell.born <= version.serial}

    def keep_born_since(self, version: Version) -> None:
        """Makes the present content of newer cells hold on every path, as a module's does once it is imported."""
        for step in _apart(self.now, version)[0]:
            step.saved = {cell: content for cell, content in step.saved.items() if cell.born <= version.serial}
        self._open()

    def _inherit(self, cell: Cell, content: Any) -> None:
        # Another version may hold the same list or dict, and this one would change it in place.
        if content is not cell.content:
            self.put(cell, content.copy() if isinstance(content, list | dict) else content)

    def _open(self) -> None:
        self._serial += 1
        self.now = Version(self.now, self._serial)

    def _move(self, version: Version) -> None:
        back, forth, _ = _apart(self.now, version)
        for step in (*back, *reversed(forth)):
            self.work += 1 + (len(step.saved) >> 2)
            step.swap()
        self.now = version


def _tells_apart(cell: Cell, first: Any, second: Any) -> bool:
    return type(cell) is Choice and first is not None and second is not None and first is not second


def _apart(first: Version, second: Version) -> tuple[list[Version], list[Version], Version]:
    """The versions from each up to where the two forked, and that one."""
    firsts, seconds = [], []
    while first is not second:
        if first.depth >= second.depth and first.parent:
            firsts.append(first)
            first = first.parent
        elif second.parent:
            seconds.append(second)
            second = second.parent
    return firsts, seconds, first
