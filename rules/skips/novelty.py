"""Base against head, for rules that choose for themselves which files a change affects."""

from collections.abc import Callable, Iterable, Iterator

from rules.finding import Defect, Undecided
from rules.project import Project
from rules.rule import View
from rules.suites.coverage import looks_like_test_file

Look = Callable[[Project, str], Iterable[Defect | Undecided]]


def new_in(view: View, path: str, look: Look) -> Iterator[Defect | Undecided]:
    """What `look` finds in a file that it did not find, or found less of, at the base."""
    found = list(look(view.project, path))
    change = view.change
    if change is None or not any(isinstance(item, Defect) for item in found):
        yield from found
        return
    old_path = change.diff.base_path(path)
    before = list(look(change.base, old_path)) if old_path in change.base else []
    old = {(item.symbol, item.subject): item for item in before}
    for item in found:
        if isinstance(item, Undecided):
            yield item
            continue
        known = old.get((item.symbol, item.subject))
        if isinstance(known, Undecided) or old_path in change.base.unread:
            if change.diff.touches(item.place):  # unknown at the base does not make old code new
                yield item
        elif known is None or item.magnitude > known.magnitude:
            yield item


def files_with_tests(view: View) -> Iterator[str]:
    """The Python files in focus that may hold tests."""
    for path in view.harness_files(".py"):
        text = view.project.text(path) or ""
        if looks_like_test_file(path) or "def test" in text or "class Test" in text:
            yield path
