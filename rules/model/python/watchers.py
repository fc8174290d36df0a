"""What code that is unknown may do about a launch that hangs. Only timed plays ask."""

from rules.core.marks import Gap
from rules.core.prose import code
from rules.model.python.objects import Arguments, Instance
from rules.model.python.record import Launch, MayEndHangs
from rules.model.python.values import Unknown
from rules.model.python.walker import Walker

_RECENT = 200


def note_call(it: Walker, callee: Unknown, arguments: Arguments) -> None:
    is_told = any("timeout" in word.lower() for word in (callee.name, *arguments.named))
    is_told = is_told or callee.name == "threading.Timer"
    given = (value.data for value in arguments.values)
    if is_told or any(type(each) is Instance and each.cls.is_named("subprocess.Popen") for each in given):
        name = code(callee.name) if callee.name else "a call that is not followed"
        it.note(MayEndHangs(Gap(it.place, f"whether {name} ends a launch that hangs is not known")))
    if not callee.name and callee.attribute in ("join", "kill", "terminate"):
        _to_lost_workers(it, is_plain_wait=callee.attribute == "join" and not arguments.values)


def _to_lost_workers(it: Walker, *, is_plain_wait: bool) -> None:
    """A list that a loop of unknown length has filled no longer shows its processes."""
    for each in it.play.seen[-_RECENT:]:
        if type(each) is Launch and each.node.multi_rank and not each.is_waited_for:
            each.is_waited_for, each.is_stopped = True, not is_plain_wait


def note_patch(it: Walker, name: str) -> None:
    it.note(MayEndHangs(Gap(it.place, f"{code(name)} is replaced here")))
