"""What each affected test, benchmark or script does to the device, in order."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from rules.core import roles
from rules.core.marks import Gap
from rules.core.regex import Sign, regex
from rules.facts.parts import parts_of, reached, sources_of
from rules.facts.stages import Names, Stage, Way, importers_of
from rules.facts.view import View
from rules.facts.workings import names_in
from rules.model.devices.acts import Act, Site
from rules.model.python.record import Exhausted, Trial
from rules.repo.project import Project
from rules.syntax.python.source import Source

_STEPS_OF_REVIEW = 30_000
_STEPS_OF_LONG_FILE = 2_000
_MAX_USERS = 4
_DEPTH = 2
_EXAMPLES = regex(r"(?i)(^|/)(examples?|samples?|tutorials?|demos?)/")


class DeviceWork(Struct, frozen=True, eq=False):
    project: Project
    path: str
    trial: Trial | None
    """A test, a script, or a function that neither enters. None for the import of the file and its `conftest.py`s."""
    seen: list[object]
    on_import: Sequence[Act] = ()
    unplayed: Sequence[Gap] = ()

    @property
    def acts(self) -> list[Act]:
        return [one for one in self.seen if type(one) is Act]

    def source(self, site: Site) -> Source:
        source = self.project.parsed(site.place.path, Source, needed=False)
        assert source
        return source

    def spelling(self, site: Site, node: ast.AST | None = None) -> str:
        """The code at a site, as far as possible the same however it is formatted."""
        text = "".join(self.source(site).segment(node or site.node).replace("'", '"').split())  # type: ignore[arg-type]
        return text.replace(",)", ")").replace(",]", "]")[:300]


def is_judged(project: Project, path: str) -> bool:
    """People copy examples onto their clusters, so for some questions those count beside the harness."""
    return project.is_harness(path) or bool(_EXAMPLES.search(path))


def device_work_in(view: View, paths: Iterable[str], device: type, sign: Sign) -> Iterator[DeviceWork]:
    """Of these Python files, and of some that use them. Only the code that leads to the sign is played."""
    project, steps = view.project, 0
    own = [path for path in paths if names_leading_to(project, path, sign) != frozenset()]
    helpers = [path for path in own if view.focus is not None and not roles.is_test_module(path)]
    users = [user for path in helpers if names_in(view, path) != frozenset() for user in _users(project, path, sign)]
    for path in dict.fromkeys((*own, *users)):
        leading, affected = names_leading_to(project, path, sign), names_in(view, path)
        if affected == frozenset() or not (source := project.parsed(path, Source, needed=path in own)):
            continue
        if view.base is not None and steps > _STEPS_OF_REVIEW:
            if path in own:
                project.give_up_on(path, "the change has more code for a GPU than one review can follow")
            continue
        only = affected if leading is None else leading if affected is None else leading & affected
        for stage in _stages(project, path, only, device):  # which are too large to keep
            steps += stage.healthy.steps
            gaps = [one.gap for one in stage.healthy.all_seen(Exhausted)]
            # Where the code in question stands in a helper, the file's own length has no part in it.
            if gaps and stage.healthy.steps > _STEPS_OF_LONG_FILE and path in own and sign.is_in(source.text):
                project.give_up_on(path, gaps[0].reason.replace("`", ""))
            yield from _work_on(stage, gaps[:1])


def _users(project: Project, helper: str, sign: Sign) -> list[str]:
    users = (path for path in importers_of(project, helper) if names_leading_to(project, path, sign) != frozenset())
    return [path for path, _ in zip(users, range(_MAX_USERS), strict=False)]


def names_leading_to(project: Project, path: str, sign: Sign, depth: int = _DEPTH) -> Names:
    """The top-level names whose code shows the sign, here or in a helper. `""` stands for the file's own statements."""
    return project.derived(_names_leading_to, path, sign, depth)


def _names_leading_to(project: Project, path: str, sign: Sign, depth: int) -> Names:
    text, names = project.text(path, needed=False) or "", set[str]()
    for other in sources_of(project, path) if depth else ():
        names |= {name for name in names_leading_to(project, other, sign, depth - 1) or () if name and name in text}
    if not (names or sign.is_in(text)):
        return frozenset()
    parts = parts_of(project, path)
    found = reached(parts, (part for part in parts if sign.is_in(part.text)), names, lambda part: part.binds)
    if any(part.is_definition and part.acts_unasked for part in found) and roles.is_test_module(path):
        return None
    return (
        frozenset(name for part in found for name in part.binds or [""])
        if found
        else frozenset(text and [""] * (not parts))
    )


def _stages(project: Project, path: str, only: Names, device: type) -> list[Stage]:
    text = project.text(path, needed=False) or ""
    is_suite = "def test" in text or roles.is_test_module(path) or path.endswith("conftest.py")
    is_script = ("__main__" in text or not is_suite) and "pytest.main" not in text and "unittest.main" not in text
    script = Stage(project, Way.SCRIPT, path, lists_operations=True, onlooker=device) if is_script else None
    tests = Stage(project, Way.TESTS, path, only=only, lists_operations=True, onlooker=device, after=script)
    if script is None:
        return [tests]
    wanted = (
        part.node for part in parts_of(project, path) if part.is_definition and (only is None or only & part.binds)
    )
    functions = (one for node in wanted for one in (node.body if isinstance(node, ast.ClassDef) else [node]))
    is_done = all(one in script.healthy.play.followed for one in functions if isinstance(one, ast.FunctionDef))
    return [script] if is_done else [script, tests]


def _work_on(stage: Stage, gaps: list[Gap]) -> Iterator[DeviceWork]:
    seen = stage.healthy.seen
    trials = [one for one in seen if type(one) is Trial and one.kind != "file" and one.name.startswith(stage.path)]
    taken = {id(one) for trial in trials for one in trial.seen}
    rest = DeviceWork(stage.project, stage.path, None, [one for one in seen if id(one) not in taken])
    on_import = rest.acts
    yield replace(rest, seen=[] if stage.after else rest.seen, unplayed=gaps)
    yield from (DeviceWork(stage.project, stage.path, trial, list(trial.seen), on_import) for trial in trials)
