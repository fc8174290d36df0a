"""What pytest drops after it has collected a file: by node id, `--deselect`, `-k` and `-m`."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from rules.core.logic import all_of, any_of, negated
from rules.core.prose import code
from rules.core.values import HOLE
from rules.model.runners.pytest.entries import Entry, Tag
from rules.model.runners.pytest.expressions import Term, parse_expression
from rules.model.runners.pytest.globs import is_match
from rules.model.runners.pytest.verdicts import Obstacle, Verdict, best, kept_by, strictest
from rules.model.world.tree import Word
from rules.repo.project import Project


class Filters(Struct, frozen=True):
    node_ids: tuple[str, ...] = ()
    """Without the file. None at all take it whole."""
    deselected: tuple[Word, ...] = ()
    keywords: Word | None = None
    markers: Word | None = None
    root: str = ""

    @property
    def wording(self) -> tuple[str, ...]:
        """Empty where they let all through, and equal for two that take the same."""
        flagged = (*(("--deselect", word) for word in self.deselected), ("-k", self.keywords), ("-m", self.markers))
        return (*self.node_ids, *(f"{flag} {word.data}" for flag, word in flagged if word and word.data.strip()))

    def of_test(self, project: Project, entries: Sequence[Entry]) -> Verdict:
        verdicts = [verdict for entry in entries for verdict in self._of_cases(project, entry)]
        counts = [verdict.cases for verdict in verdicts if verdict.selected is not False]
        total = None if None in counts or not counts else sum(filter(None, counts))
        return replace(best(verdicts), cases=total)

    def _of_cases(self, project: Project, entry: Entry) -> list[Verdict]:
        verdict = strictest(self._verdicts(project, entry))
        if verdict.selected is None and (cases := list(entry.singly())):
            return [each for case in cases for each in self._of_cases(project, case)]
        return [replace(verdict, cases=entry.count) if verdict.selected else verdict]

    def _verdicts(self, project: Project, entry: Entry) -> Iterator[Verdict]:
        own, path = "::".join(entry.names) + entry.case, entry.path.removeprefix(f"{self.root}/")
        if self.node_ids:
            is_named = any_of(_is_named(own, wanted) for wanted in self.node_ids)
            yield kept_by("the list of node ids", is_named, None, Obstacle.NODE_ID)
        for word in self.deselected:
            is_kept, place = negated(_starts(f"{path}::{own}", word.data)), next(iter(word.origins), None)
            yield kept_by(code(f"--deselect {word.data}"), is_kept, place, Obstacle.DESELECTED)
        words = " ".join((*path.split("/"), own, *entry.keywords)).lower()
        for flag, given, matches, obstacle in (
            ("-k", self.keywords, partial(_has_word, project, words, entry.tags), Obstacle.KEYWORD),
            ("-m", self.markers, partial(_has_mark, entry.tags), Obstacle.MARKER),
        ):
            if given and given.data.strip():
                expression, place = parse_expression(given.data), next(iter(given.origins), None)
                is_kept = expression.holds(matches) if expression else None
                verdict = kept_by(code(f'{flag} "{given.data}"'), is_kept, place, obstacle)
                names = set(expression.unwanted()) if expression and flag == "-m" else ()
                marks = tuple(tag.place.noted(tag.name) for tag in entry.tags if tag.name in names)
                yield replace(verdict, marks=marks) if is_kept is False else verdict


def _has_mark(tags: Sequence[Tag], term: Term) -> bool | None:
    def fits(tag: Tag) -> bool | None:
        given = dict(tag.options)
        options = (None if given.get(key) == HOLE else (key, value) in tag.options for key, value in term.arguments)
        return all_of((tag.is_sure or None, *options))

    vague = (tag for tag in tags if HOLE in tag.name and is_match(term.name, tag.name.replace(HOLE, "*")))
    return any_of((*(fits(tag) for tag in tags if tag.name == term.name), *(None for _ in vague)))


def _has_word(project: Project, words: str, tags: Sequence[Tag], term: Term) -> bool | None:
    word = term.name.lower()
    if (found := any_of((word in words, *(tag.is_sure or None for tag in tags if word in tag.name.lower())))) is False:
        is_vague = HOLE in words or any(HOLE in tag.name for tag in tags)
        return None if is_vague and not _names_other_tests(project, term.name) else False
    return found


def _names_other_tests(project: Project, keyword: str) -> bool:
    """Such a keyword is there for those tests, and is taken to be in no id or mark that cannot be worked out."""
    return keyword.lower().startswith("test") and bool(
        project.named(f"{keyword}.py") or project.search([f"def {keyword}", f"class {keyword}"], "*.py")
    )


def _is_named(own: str, wanted: str) -> bool | None:
    if own == wanted or own.startswith((f"{wanted}::", f"{wanted}[")):
        return True
    return None if HOLE in wanted or (HOLE in own and wanted.startswith(own.partition(HOLE)[0])) else False


def _starts(text: str, start: str) -> bool | None:
    if HOLE not in start and text.startswith(start):
        return True
    known, wanted = text.partition(HOLE)[0], start.partition(HOLE)[0]
    return (
        None if (HOLE in start and known.startswith(wanted)) or (HOLE in text and wanted.startswith(known)) else False
    )
