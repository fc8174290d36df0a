"""Asks GitHub to send again what did not reach us. It never does so by itself."""

import time
from collections.abc import AsyncIterable

import structlog

from bot import metrics
from bot.github.app import GitHubApp
from bot.github.errors import GitHubError
from bot.github.models import Delivery
from bot.store import inbox, upkeep
from bot.store.database import Database

_BOOKMARK = "deliveries checked up to"
_REDELIVERY_SECONDS = 7 * 24 * 3600  # on Enterprise Server; github.com refuses after 3 days
_OVERLAP_SECONDS = 10 * 60  # an attempt can be listed late
_HOPELESS = (400, 413)  # we would refuse the same body again
_TOO_OLD = (400, 404, 410, 422)
log = structlog.get_logger(__name__)


async def catch_up(app: GitHubApp, database: Database) -> None:
    """A redelivery that fails is a new attempt, which the next round finds."""
    checked = await database.read(upkeep.bookmark, _BOOKMARK) or 0
    missed, newest = await missed_since(app.deliveries(), max(checked - _OVERLAP_SECONDS, _oldest_possible()))
    for attempt in missed:
        if await database.read(inbox.stored_among, [attempt.guid]):
            continue  # only our answer was lost
        try:
            await app.redeliver(attempt.id)
        except GitHubError as error:
            if error.status not in _TOO_OLD:
                raise
            log.warning("a missed delivery cannot be sent again", delivery=attempt.guid, error=str(error))
        else:
            metrics.REDELIVERIES.inc()
            log.info("asked for a missed delivery", delivery=attempt.guid)
    await database.write(upkeep.move_bookmark, _BOOKMARK, max(newest, checked))


def _oldest_possible() -> float:
    return time.time() - _REDELIVERY_SECONDS


async def missed_since(attempts: AsyncIterable[Delivery], since: float) -> tuple[list[Delivery], float]:
    """One attempt for each delivery that never arrived, oldest first, and the time of the newest attempt of all."""
    failed: dict[str, Delivery] = {}
    settled: set[str] = set()
    newest = 0.0
    async for attempt in attempts:
        if (moment := attempt.delivered_at.timestamp()) < since:
            break
        newest = max(newest, moment)
        if 200 <= attempt.status_code < 300 or attempt.status_code in _HOPELESS:
            settled.add(attempt.guid)
        else:
            failed.setdefault(attempt.guid, attempt)
    return [attempt for guid, attempt in reversed(failed.items()) if guid not in settled], newest
