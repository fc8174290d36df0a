"""Webhook payloads. `parse_event` picks the model by the event's name."""

from pydantic import Field

from bot.github.models import (
    Author,
    CheckRun,
    IssueComment,
    Payload,
    PullRequest,
    Repository,
    ReviewComment,
    Sha,
    User,
    WorkflowRun,
)


class Numbered(Payload):
    number: int


class InstallationId(Payload):
    id: int


class Event(Payload):
    action: str = ""
    installation: InstallationId | None = None
    sender: User | None = None


class RepositoryEvent(Event):
    repository: Repository


class PullRequestEvent(RepositoryEvent):
    pull_request: PullRequest
    changes: dict[str, object] = Field(default_factory=dict)  # has "base" when the pull request was retargeted


class Issue(Numbered):
    user: Author
    pull_request: dict[str, object] | None = None  # None for a plain issue


class IssueCommentEvent(RepositoryEvent):
    issue: Issue
    comment: IssueComment


class ReviewCommentEvent(RepositoryEvent):
    pull_request: PullRequest
    comment: ReviewComment


class EventThread(Payload):
    node_id: str
    comments: tuple[ReviewComment, ...]


class ReviewThreadEvent(RepositoryEvent):
    pull_request: PullRequest
    thread: EventThread


class CheckRunEvent(RepositoryEvent):
    check_run: CheckRun


class CheckSuite(Payload):
    head_sha: Sha
    pull_requests: tuple[Numbered, ...] = ()  # empty for forks: use `RepoClient.pulls_at`


class CheckSuiteEvent(RepositoryEvent):
    check_suite: CheckSuite


class EventWorkflowRun(WorkflowRun):
    pull_requests: tuple[Numbered | None, ...] = ()  # empty for forks: use `RepoClient.pulls_of_run`


class WorkflowRunEvent(RepositoryEvent):
    workflow_run: EventWorkflowRun


EVENTS: dict[str, type[Event]] = {
    "pull_request": PullRequestEvent,
    "issue_comment": IssueCommentEvent,
    "pull_request_review_comment": ReviewCommentEvent,
    "pull_request_review_thread": ReviewThreadEvent,
    "check_run": CheckRunEvent,
    "check_suite": CheckSuiteEvent,
    "workflow_run": WorkflowRunEvent,
}


def parse_event(name: str, body: bytes | str) -> Event:
    """Any other event (ping, installation...) is a plain `Event`. A malformed body raises ValueError."""
    return EVENTS.get(name, Event).model_validate_json(body)
