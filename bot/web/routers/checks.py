"""A Re-run button was pressed, or a CI run finished."""

from gidgethub.routing import Router
from gidgethub.sansio import Event

from bot.github.events import CheckRunEvent, CheckSuiteEvent, WorkflowRunEvent
from bot.jobs.causes import FindPulls, Review
from bot.web.intake import Intake

router = Router()


@router.register("check_run", action="rerequested")
async def run_rerequested(_: Event, event: CheckRunEvent, intake: Intake) -> None:
    if event.check_run.external_id.isdecimal():
        intake.review(event, int(event.check_run.external_id), Review(rerun=True))
    else:
        intake.review_pulls_at(event, FindPulls(head_sha=event.check_run.head_sha, rerun=True))


@router.register("check_suite", action="rerequested")
async def suite_rerequested(_: Event, event: CheckSuiteEvent, intake: Intake) -> None:
    intake.review_pulls_at(event, FindPulls(head_sha=event.check_suite.head_sha, rerun=True))


@router.register("workflow_run", action="completed")
async def ci_finished(_: Event, event: WorkflowRunEvent, intake: Intake) -> None:
    run, source = event.workflow_run, event.workflow_run.head_repository
    on_the_trunk = source and source.id == event.repository.id and run.head_branch == event.repository.default_branch
    if on_the_trunk and run.event and not run.event.startswith("pull_request"):
        return
    head = f"{source.owner_login}:{run.head_branch}" if source and run.head_branch else None
    intake.review_pulls_at(event, FindPulls(head_sha=run.head_sha, head=head))
