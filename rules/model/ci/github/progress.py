"""How a job's steps have ended so far, as the conditions and expressions of later steps see it."""

from msgspec import Struct

from rules.core.marks import NO_MARKS, Marks
from rules.core.place import Place
from rules.core.regex import regex
from rules.core.values import HOLE, Value
from rules.model.ci.data import Datum, record
from rules.model.world.context import Play
from rules.model.world.texts import PASSED, Status, Text, marks_of
from rules.model.world.tree import Environment

ASKS_FOR_STATUS = regex(r"\b(always|cancelled|failure|success)\(\)")
_REFERENCE = regex(r"\bsteps\.([\w-]+)\.(?:outputs\.)?([\w-]+)|\benv\.(\w+)|\b(?:failure|success)\(\)")


class SkippedStep(Struct, frozen=True):
    """In `Play.seen`: a step whose `if` does not hold."""

    place: Place
    condition: Place
    marks: Marks


class StepOutputs(Struct, frozen=True):
    """In `Play.seen`: what a step with an `id` has set."""

    step: str
    outputs: dict[str, Text]


class _Ended(Struct, frozen=True):
    outcome: Text
    conclusion: Text
    outputs: dict[str, Text]


class Progress:
    def __init__(self, play: Play) -> None:
        self._play = play
        self.status = PASSED
        self._ended: dict[str, _Ended] = {}

    def add(self, name: str | None, own: Status, counted: Status, outputs: dict[str, Text]) -> None:
        self.status = self.status.and_then(counted)
        if name:
            self._play.seen.append(StepOutputs(name, outputs))
            self._ended[name] = _Ended(self._result(own), self._result(counted), outputs)

    def contexts(self) -> dict[str, Datum]:
        """In a worst case, nothing is ruled out by how earlier steps have ended."""
        if not self._play.healthy:
            return {}
        steps = {
            name: record(
                {"outcome": end.outcome, "conclusion": end.conclusion, "outputs": record(end.outputs, complete=False)}
            )
            for name, end in self._ended.items()
        }
        so_far = self._result(self.status)
        return {
            "steps": record(steps, complete=False),
            "always()": Value(True),
            "cancelled()": Value(False),
            **{f"{word}()": Value(so_far.data == word) if so_far.known else None for word in ("success", "failure")},
        }

    def marks_in(self, expressions: str, env: Environment) -> Marks:
        """What the results, outputs and variables that this text refers to depend on."""
        texts = []
        for step, field, variable in _REFERENCE.findall(expressions):
            if end := self._ended.get(step):
                texts.append(end.outputs.get(field, end.outcome))
            elif variable in env:
                texts.append(Text.of(env[variable]))
            elif not step and not variable:
                texts.append(self._result(self.status))
        return marks_of(texts)

    def _result(self, status: Status) -> Text:
        if not status.may_pass:
            return Text("failure", marks=status.fails_with)
        if status.may_fail and self._play.fault in status.fails_with:
            return Text(HOLE, marks=status.fails_with)
        return Text("success", marks=status.passes_with if self._play.fault in status.passes_with else NO_MARKS)
