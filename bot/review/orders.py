"""Decides what the commands that have no answer yet call for."""

import re
from dataclasses import dataclass, field

from bot.review.commands import Command, Verb
from bot.review.conversation import Conversation, Request
from bot.review.markdown import plain
from bot.review.markers import Record, Switch
from bot.review.outcome import State
from rules.api import code

ACCEPTED, REFUSED = "+1", "confused"
_ID = re.compile(r"`?([0-9a-f]{12})\b`?[\s:,.-]*", re.IGNORECASE)
_HELP = {
    "review": "review the whole pull request again, and list everything that is open",
    "re-review": "say what is new, resolved and still open",
    "dismiss [reason]": "in a finding's thread: drop it for this pull request (write access)",
    "dismiss ID [reason]": "the same from anywhere, with the id that the check run shows",
    "pause": "stop reviewing pushes (write access)",
    "resume": "review pushes again (write access)",
    "help": "show this list",
}


@dataclass
class Answer:
    """What to say in one place."""

    paragraphs: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    dismissed: list[str] = field(default_factory=list)


@dataclass
class Orders:
    switches: list[Switch]
    reviews: dict[str, Verb] = field(default_factory=dict)
    """The commands that the next review answers."""
    dismissals: dict[str, str] = field(default_factory=dict)
    """The note for each finding to dismiss, by its key."""
    answers: dict[int | None, Answer] = field(default_factory=dict)
    """By the first comment of the thread; None for the conversation."""
    reactions: list[tuple[Request, str]] = field(default_factory=list)

    @property
    def paused(self) -> bool:
        return bool(self.switches) and max(self.switches).paused


def orders_in(conversation: Conversation, handle: str) -> Orders:
    orders = Orders(conversation.switches)
    for request in conversation.requests:
        pending = conversation.unanswered(request)
        for command in pending:
            _follow(command, request, conversation, orders, handle)
        if not pending and request.reaction == ACCEPTED and request.name not in conversation.answered_requests:
            _note_switch(request, orders)  # its answer was deleted, but the reaction shows that it was accepted
        if pending or request.lacks_reaction:
            accepted = any(not _objection(command, request, conversation, handle) for command in request.commands)
            orders.reactions.append((request, ACCEPTED if accepted else REFUSED))
    return orders


def _note_switch(request: Request, orders: Orders) -> None:
    verbs = [each.verb for each in request.commands if each.verb in (Verb.PAUSE, Verb.RESUME) and not each.typo]
    if verbs and request.can_write:
        comment = request.comment
        orders.switches.append(Switch(int(comment.created_at.timestamp()), comment.id, verbs[-1] is Verb.PAUSE))


def _follow(command: Command, request: Request, conversation: Conversation, orders: Orders, handle: str) -> None:
    name = request.name_of(command)
    objection = _objection(command, request, conversation, handle)
    if not objection and command.verb in (Verb.REVIEW, Verb.RE_REVIEW):
        orders.reviews[name] = command.verb
        return
    answer = orders.answers.setdefault(request.thread, Answer())
    answer.commands.append(name)
    if objection:
        text = objection
    elif command.verb is Verb.HELP:
        text = "\n".join(f"- {code(f'@{handle} {usage}')}: {meaning}" for usage, meaning in _HELP.items())
    elif command.verb is Verb.DISMISS:
        text = _dismiss(command, request, conversation, orders, answer)
    else:
        _note_switch(request, orders)
        paused = f"Paused. {code(f'@{handle} resume')} turns reviews back on."
        text = paused if command.verb is Verb.PAUSE else "Resumed."
    if text not in answer.paragraphs:
        answer.paragraphs.append(text)


def _objection(command: Command, request: Request, conversation: Conversation, handle: str) -> str | None:
    if command.typo:
        return f"There is no command {code(command.typo)}. Did you mean {code(f'@{handle} {command.verb}')}?"
    if command.verb in (Verb.REVIEW, Verb.RE_REVIEW):
        allowed = request.can_write or request.is_author
        return None if allowed else "Only the author and people with write access can ask for a review."
    if command.verb is not Verb.HELP and not request.can_write:
        return f"{code(command.verb)} needs write access to this repository."
    if command.verb is Verb.DISMISS and _target(command, request, conversation)[0] is None:
        usage = code(f"@{handle} dismiss ID")
        return f"Which finding? Say this in its thread, or as {usage} with the id that the check run shows."
    return None


def _target(command: Command, request: Request, conversation: Conversation) -> tuple[Record | None, str]:
    """The finding to dismiss, and the reason."""
    named = _ID.match(command.rest)
    if named and (record := conversation.records.get(named[1].lower())):
        return record, command.rest[named.end() :]
    key = next((key for key, thread in conversation.threads.items() if thread.root.id == request.thread), "")
    return conversation.records.get(key), command.rest


def _dismiss(command: Command, request: Request, conversation: Conversation, orders: Orders, answer: Answer) -> str:
    record, reason = _target(command, request, conversation)
    assert record
    if record.state is State.DISMISSED or record.key in orders.dismissals:
        return f"{record.rule} at {code(record.place)} is already dismissed."
    note = f"Dismissed by {code(request.comment.user.login)}" + (f": {plain(reason.rstrip('.'))}." if reason else ".")
    orders.dismissals[record.key] = note
    answer.dismissed.append(record.key)
    thread = conversation.threads.get(record.key)
    return note if thread and thread.root.id == request.thread else f"{record.rule} at {code(record.place)}: {note}"
