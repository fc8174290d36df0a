import time
from dataclasses import replace

import pytest

from bot.github.errors import UnavailableError
from bot.jobs.catch_up import catch_up
from bot.store import inbox
from tests.bot.store.samples import work
from tests.fake_github import Fault


def attempt(hub, status, days_ago=0):
    delivery = hub.emit("ping", {})
    delivery.status_code, delivery.created_at = status, time.time() - days_ago * 86400
    return delivery


def resent(hub):
    return [delivery.guid for delivery in hub.deliveries if delivery.redelivery]


async def test_only_what_never_arrived_is_asked_for(hub, start_site):
    service, _ = await start_site()
    hub.page_size = 2
    attempt(hub, 0, days_ago=4)  # GitHub refuses to send this again
    unreachable, _, _, database_down, answer_lost, mended = (attempt(hub, code) for code in (0, 202, 413, 503, 0, 500))
    hub.redeliver(mended).status_code = 202
    await service.database.write(inbox.add, [replace(work(), delivery=answer_lost.guid)])
    await catch_up(service.app, service.database)
    assert resent(hub) == [mended.guid, unreachable.guid, database_down.guid]


async def test_a_round_that_fails_is_repeated_and_one_that_succeeds_is_not(hub, start_site):
    service, _ = await start_site()
    missed = attempt(hub, 0, days_ago=1)
    attempt(hub, 202)
    hub.fail("POST", "/attempts$", Fault.BAD_GATEWAY)
    with pytest.raises(UnavailableError):
        await catch_up(service.app, service.database)
    await catch_up(service.app, service.database)
    assert resent(hub) == [missed.guid]
    hub.deliveries.pop()
    await catch_up(service.app, service.database)
    assert resent(hub) == []
