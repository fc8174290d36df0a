"""Everything in one tree, in one go or share by share."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from rules.checks.rule import Rule
from rules.core.options import Options
from rules.engine.analysis import open_tree
from rules.engine.catalog import family_of
from rules.engine.report import Report
from rules.engine.reviewing import chosen, report_of
from rules.engine.sighting import look
from rules.engine.survey import Sighting, Survey
from rules.facts.view import View
from rules.repo.git import Repository
from rules.repo.revisions import files_under

_FEW_FILES = 20
"""Each process reads the lanes and the harness anew, which so few files do not repay."""


def view_of(repo: Repository, tree: str, options: Options, names: Sequence[str]) -> View:
    project = open_tree(repo, tree, options)
    return View(project, frozenset(path for name in names for path in files_under(project.snapshot, name)) or None)


def shares_of(view: View, rules: Sequence[Rule] | None) -> list[list[Rule]]:
    """The rules of a family have most of their plays in common."""
    is_small = len(list(view.harness_files(""))) <= _FEW_FILES
    shares = defaultdict(list)
    for rule in chosen(view.project, rules):
        shares["" if is_small else family_of(rule.id)].append(rule)
    return list(shares.values())


def survey_of(view: View, rules: Sequence[Rule], progress: Callable[[int], None] = lambda done: None) -> Survey:
    sightings = {}
    for rule in rules:
        seen = sightings[rule.id] = look(rule, view)
        seen.defects = {key: found for key, found in seen.defects.items() if view.concerns([found.place.path])}
        progress(len(sightings))
    return Survey(sightings, view.project.unread, view.project.is_hurried)


def scan_tree(view: View, rules: Sequence[Rule] | None = None, surveys: Sequence[Survey] | None = None) -> Report:
    project, wanted, seen = view.project, chosen(view.project, rules), dict[str, Sighting]()
    for survey in [survey_of(view, wanted)] if surveys is None else surveys:
        seen |= survey.sightings
        project.unread = survey.unread | project.unread
        project.is_hurried |= survey.is_hurried
    sightings = {rule.id: (rule, seen[rule.id]) for rule in wanted if rule.id in seen}
    return report_of(sightings, view, None, by_options=not rules)
