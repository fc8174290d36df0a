"""Steps: run blocks, composite actions and the actions that retry a command."""

import posixpath
import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from rules.core.marks import Gap, Marks
from rules.core.prose import code
from rules.core.regex import regex
from rules.core.values import HOLE, ROOT, Value
from rules.model.ci.blocks import BARE, ERREXIT, STRICT, Blocks, Shell, shell_from, snippet
from rules.model.ci.data import Record, as_text, as_word, record
from rules.model.ci.github.expressions import Contexts, condition_of
from rules.model.ci.github.guards import Guard, guard_of, in_branches
from rules.model.ci.github.overlaps import Overlaps
from rules.model.ci.github.progress import ASKS_FOR_STATUS, Progress, SkippedStep
from rules.model.ci.github.references import own_path, runs_no_tests
from rules.model.ci.handed import may_start_tests, names_test_folder
from rules.model.ci.lane import Fuel
from rules.model.ci.limits import MINUTE, attempts, limit_from
from rules.model.ci.mentions import text_of
from rules.model.world.texts import PASSED, Status, Text
from rules.model.world.tree import Environment, Kind, Loss, Node, Word
from rules.repo.project import Project, repository_path
from rules.syntax.yaml_nodes import Yaml, parse_yaml

_RETRY_ACTION = regex(r"[\w-]+/(retry|retry-action|action-retry|wretry\.action)\b", re.IGNORECASE)
_COMMAND_INPUTS = ("run", "command", "commands", "cmd", "script", "args", "entrypoint")
_PYTEST = regex(r"\bpytest +(-|[\w.]*/|tests?\b)")
"""Under whatever name an action is given such a command, as in a cluster's job description, it may run it."""
_OUTPUT_SET = regex(r"""echo +["']?([\w-]+)=.*GITHUB_OUTPUT""")
_MAX_NESTING = 10
_MAX_FILES = 20


def variables(contexts: Contexts, *tables: Yaml) -> dict[str, Word]:
    """The variables of `env` mappings, each of which sees those before it."""
    found: dict[str, Word] = {}
    for table in tables:
        seeing = contexts.having(env=record(found, complete=False)) if found else contexts
        if (datum := seeing.read(table)) and isinstance(datum.data, Record):
            found |= {name: as_word(value) for name, value in datum.data.items()}
    return found


def tolerated(contexts: Contexts, spec: Yaml, key: str = "continue-on-error") -> Loss | None:
    return Loss("continue-on-error", spec[key].place) if as_text(contexts.read(spec[key])) == "true" else None


def perhaps_tolerated(status: Status, contexts: Contexts, spec: Yaml) -> Status:
    """Under a `continue-on-error` whose value is unknown, a failure may or may not count."""
    setting = spec["continue-on-error"]
    if not status.may_fail or HOLE not in as_text(contexts.read(setting)):
        return status
    gap = Gap(setting.place, f"`continue-on-error` is {code(setting.text)}, which is known only when the job runs")
    return Status(fails_with=status.fails_with | {gap}, passes_with=status.passes_with)


class Steps(Struct, frozen=True, kw_only=True):
    """What the steps of one job, or of one composite action, share."""

    project: Project
    job: str
    blocks: Blocks
    fuel: Fuel
    defaults: Mapping[str, Yaml]
    on_windows: bool
    checkout: str
    actions: tuple[str, ...] = ()
    """The composite actions that these steps are inside of."""

    def lay_out(self, steps: Yaml, outer: Contexts, outer_env: Environment) -> list[Node]:
        guarded: list[tuple[Guard, Node]] = []
        progress = Progress(self.blocks.play)
        overlaps = Overlaps()
        for spec, listed in ((each, entry) for entry in steps for each in entry["parallel"] or [entry]):
            if not spec.fields or overlaps.ends_at(spec):
                continue
            so_far, inherited = outer.having(**progress.contexts()), {**outer_env, **self.blocks.exported}
            own = variables(so_far.having(env=record(inherited, complete=False)), spec["env"])
            pasted = {name: progress.marks_in(spec["env"][name].text or "", inherited) for name in own}
            env = inherited | {name: Text.of(word).marked(pasted[name]) for name, word in own.items()}
            contexts = so_far.having(env=record(env, complete=False))
            condition, written = condition_of(spec["if"]), spec["if"].text or ""
            if not (progress.status.may_pass or ASKS_FOR_STATUS.search(written)):
                continue
            runs, control = contexts.holds(condition), progress.marks_in(written, env)
            if runs is False:
                self.blocks.play.seen.append(SkippedStep(spec.place, spec["if"].place, control))
            elif self.fuel.spend():
                if runs is None:
                    control |= {Gap(spec["if"].place, f"{code(written)} is decided only when the job runs")}
                step = self._run(spec, contexts, env, progress, control, surely=bool(runs))
                if placed := overlaps.place(step, spec, listed):
                    guarded.append((guard_of(condition, contexts), placed))
        return in_branches(guarded)

    def _run(
        self, spec: Yaml, contexts: Contexts, env: Environment, progress: Progress, control: Marks, *, surely: bool
    ) -> Node:
        blocks, play = self.blocks, self.blocks.play
        strikes, blocks.outputs = play.strikes, {}
        inputs = text_of(self.project, spec["run"] or spec["with"])
        step = self._step(spec, contexts, env, control, progress.marks_in(inputs, env))
        own = blocks.own_status(step)
        if not step.children and play.fault in (told := control | progress.marks_in(inputs, env)):
            own = Status(fails_with=told | {Gap(step.place, f"the action {code(step.name)} may judge what it is told")})
        if not surely and play.strikes == strikes:
            own = own.or_else(PASSED)
        blocks.settle(step, perhaps_tolerated(own, contexts, spec))
        outputs = blocks.outputs if spec["run"] else {}
        if surely and HOLE not in outputs:
            unset = Text("", marks=frozenset([play.fault] if play.fault and play.strikes > strikes else []))
            outputs = dict.fromkeys(_OUTPUT_SET.findall(spec["run"].text or ""), unset) | outputs
        progress.add(spec["id"].text, own, blocks.status_of(step), outputs)
        return step

    def _step(self, spec: Yaml, contexts: Contexts, env: Environment, control: Marks, pasted: Marks) -> Node:
        uses, minutes = as_text(contexts.read(spec["uses"])), spec["timeout-minutes"]
        folder = spec["working-directory"] or self.defaults.get("working-directory")
        step = Node(
            kind=Kind.STEP,
            name=spec["name"].text or spec["id"].text or uses.partition("@")[0] or "run",
            place=spec.place,
            symbol=self.job,
            control=control,
            env=env,
            cwd=self._folder(as_text(contexts.read(folder)) if folder else ""),
            limit=limit_from(contexts.read(minutes), minutes.place, "timeout-minutes", MINUTE),
            loss=tolerated(contexts, spec),
        )
        if spec["run"]:
            script = replace(snippet(contexts.read(spec["run"]), spec["run"]), marks=pasted)
            step.children = [self.blocks.run([script], env, step.cwd, self._shell(spec, contexts), control)]
        elif own_path(uses) is not None:
            self._enter_action(step, uses, spec["with"], contexts)
        elif _RETRY_ACTION.match(uses) and spec["with"]["command"]:
            step.children = [self._retried(step, spec["with"], contexts)]
        elif not runs_no_tests(uses) and self._is_handed_tests(uses, spec["with"], contexts):
            step.opaque = f"the action {uses} is not in this repository"
        return step

    def _is_handed_tests(self, uses: str, given: Yaml, contexts: Contexts) -> bool:
        values = {name: as_text(contexts.read(value)) for name, value in given.fields.items()}
        commands = "\n".join(text for name, text in values.items() if name in _COMMAND_INPUTS or _PYTEST.search(text))
        if not commands:
            paths = " ".join(text for text in values.values() if len(text.split()) == 1)
            return uses.startswith("docker:") or names_test_folder(self.project, paths)
        return may_start_tests(self.project, commands, given.place.path)

    def _folder(self, word: str) -> str | None:
        folder = repository_path(word)
        if folder is None or not self.checkout:
            return folder
        inside = folder == self.checkout or folder.startswith(f"{self.checkout}/")
        return folder.removeprefix(self.checkout).lstrip("/") if inside else None

    def _shell(self, spec: Yaml, contexts: Contexts) -> Shell | None:
        """Only a step that asks for `bash` by name gets `pipefail` (Workflow syntax, `steps[*].shell`)."""
        named = spec["shell"] or self.defaults.get("shell")
        if not named:
            return None if self.on_windows else ERREXIT
        template = as_text(contexts.read(named))
        return {"bash": STRICT, "sh": ERREXIT}.get(template) or shell_from(template)

    def _enter_action(self, step: Node, uses: str, given: Yaml, contexts: Contexts) -> None:
        in_workspace = self._folder(uses) if uses.startswith(".") else None
        folder = in_workspace or repository_path(own_path(uses) or "") or ""
        files = (posixpath.join(folder, name) for name in ("action.yml", "action.yaml"))
        path = next(filter(self.project.__contains__, files), "")
        may_enter = path not in self.actions and len(self.actions) < _MAX_NESTING
        action = self.project.parsed(path, parse_yaml) if may_enter else None
        if not action or action["runs"]["using"].text != "composite":
            own = (self.project.text(each, needed=False) or "" for each in self.project.below(folder)[:_MAX_FILES])
            is_blind = bool(path) and (not action or not may_enter or any("test" in text.lower() for text in own))
            if is_blind or self._is_handed_tests(uses, given, contexts):
                step.opaque = f"the action {uses} cannot be read as steps"
            return
        values = {name: spec["default"] for name, spec in action["inputs"].fields.items()} | given.fields
        inputs = {name: contexts.read(value) and as_word(contexts.read(value)) for name, value in values.items()}
        home = Value(posixpath.join(ROOT, folder))
        github = record({"workspace": Value(ROOT), "action_path": home}, complete=False)
        inner = replace(self, defaults={}, actions=(*self.actions, path))
        seeing = contexts.having(inputs=record(inputs), github=github)
        step.children = inner.lay_out(action["runs"]["steps"], seeing, {**step.env, "GITHUB_ACTION_PATH": home})
        for child in step.children:
            child.reasons = (step.place,)

    def _retried(self, step: Node, given: Yaml, contexts: Contexts) -> Node:
        units = (("timeout_minutes", MINUTE), ("timeout_seconds", 1))
        limits = (limit_from(contexts.read(given[name]), given[name].place, name, unit) for name, unit in units)
        limit = next(filter(None, limits), None)
        count = given["max_attempts"] or given["attempt_limit"]
        # The common action runs its command with a bare `bash -c`, and makes three attempts unless told otherwise.
        shell = BARE if given["shell"].text in (None, "bash", "sh") and not self.on_windows else None
        command = snippet(contexts.read(given["command"]), given["command"])
        return Node(
            kind=Kind.GROUP,
            name="retry",
            place=given.place,
            symbol=self.job,
            limit=limit,
            times=attempts(contexts.read(count), default=3 if limit else 2),
            loss=tolerated(contexts, given, "continue_on_error"),
            children=[self.blocks.run([command], step.env, self._folder(""), shell)],
        )
