"""The App's access changed. Being installed starts no review: open pull requests get one with their next push."""

from gidgethub import sansio
from gidgethub.routing import Router

from bot.github.events import Event, RepositoriesEvent
from bot.web.intake import Intake, installation_of

router = Router()


@router.register("installation")
async def access_changed(_: sansio.Event, event: Event, intake: Intake) -> None:
    intake.drop_tokens(installation_of(event))


@router.register("installation", action="deleted")
async def uninstalled(_: sansio.Event, event: Event, intake: Intake) -> None:
    intake.forget(event)


@router.register("installation_repositories", action="removed")
async def repositories_removed(_: sansio.Event, event: RepositoriesEvent, intake: Intake) -> None:
    for repository in event.repositories_removed:
        intake.forget(event, repository.id)
