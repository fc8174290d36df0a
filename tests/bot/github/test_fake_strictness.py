"""Other tests mean something only if the fake refuses what GitHub refuses."""

import asyncio
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from gidgethub.sansio import Event

from bot.github import errors
from bot.github.connection import Connection, PlainToken, WritePacer
from bot.github.models import DraftComment


def at(line, start_line=None, path="a.txt", body="hm"):
    return DraftComment(path=path, body=body, line=line, start_line=start_line)


@pytest.mark.parametrize("bad", [at(6), at(14), at(10, 6), at(9, 10), at(1, path="other"), at(10, body="x" * 65_537)])
async def test_one_bad_comment_refuses_the_whole_review(pull, client, bad):
    with pytest.raises(errors.RejectedError):
        await client.create_review(1, pull.head, "body", [at(13, 7), bad])
    assert (pull.reviews, pull.threads) == ([], [])
    await client.create_review(1, pull.head, "body", [at(13, 7)])


async def test_a_pending_review_blocks_reviews_and_replies(hub, pull, client):
    await client.create_review(1, pull.head, "body", [at(10)])
    (root,) = await client.review_comments(1)
    pending = pull.review("", by=hub.bot_login, pending=True)
    for write in (client.create_review(1, pull.head, "body"), client.reply(1, root.id, "hm")):
        with pytest.raises(errors.RejectedError, match="one pending review"):
            await write
    await client.delete_pending_review(1, pending.id)
    reply = await client.reply(1, root.id, "hm")
    with pytest.raises(errors.RejectedError):
        await client.reply(1, reply.id, "hm")


async def test_a_force_pushed_commit_takes_no_review(pull, client):
    old = pull.head
    pull.push({"b": "b"}, amend=True)
    with pytest.raises(errors.RejectedError):
        await client.create_review(1, old, "body")


async def test_comments_follow_their_lines_through_a_rebase_until_those_change(repo, pull, client):
    await client.create_review(1, pull.head, "body", [at(10), at(11)])
    repo.push({"a.txt": "first\n" + repo.store.read("main", "a.txt")})
    assert (await client.pull(1)).base.sha != await client.branch_tip("main")
    pull.rebase()
    pull.push({"a.txt": pull.read("a.txt").replace("ten", "TEN")})
    comments = await client.api.get("/repos/acme/gpu/pulls/1/comments")
    assert [(each["line"], each["original_line"]) for each in comments] == [(None, 10), (12, 11)]


async def test_resolving_needs_contents_write(hub, pull, client):
    await client.create_review(1, pull.head, "body", [at(10), at(11)])
    first, _ = await client.threads(1)
    with pytest.raises(errors.ForbiddenError):
        await client.resolve_thread(first.id)
    hub.grant(contents="write")
    await client.resolve_thread(first.id)
    pull.resolve(pull.threads[1], by="maintainer")
    assert [(each.is_resolved, each.resolved_by) for each in await client.threads(1)] == [
        (True, None),
        (True, "maintainer"),
    ]


async def test_only_writers_have_write_access(client):
    assert [await client.has_write_access(login) for login in ("acme", "maintainer", "alice")] == [True, True, False]


async def test_a_forks_run_names_no_pull_request_but_can_be_traced(hub, repo, client):
    fork = repo.open_pull({"b": "b"}, fork=True)
    fork.add_run([])
    assert hub.deliveries[-1].payload["workflow_run"]["pull_requests"] == []
    assert [pull.number for pull in await client.pulls_of_run(*await client.workflow_runs(fork.head))] == [fork.number]


@pytest.mark.parametrize(
    ("issued", "expires", "status"), [(-60, 500, 200), (-60, 700, 401), (-99, -9, 401), (60, 99, 401)]
)
async def test_the_jwt_is_verified(hub, host, issued, expires, status):
    now = int(time.time())
    token = jwt.encode({"iss": str(hub.app_id), "iat": now + issued, "exp": now + expires}, hub.private_key, "RS256")
    for sent, expected in ((token, status), (token[:-8] + "A" * 8, 401)):
        async with host.session.get(f"{hub.api_url}/app", headers={"Authorization": f"Bearer {sent}"}) as answer:
            assert answer.status == expected


async def test_no_token_gets_more_than_was_granted(hub, host, app, repo):
    with pytest.raises(errors.RejectedError):
        await app._api.write(
            "POST", f"/app/installations/{hub.installation_id}/access_tokens", {"permissions": {"contents": "write"}}
        )
    with pytest.raises(errors.UnauthorizedError):
        await Connection(host, PlainToken(None), WritePacer(0)).get("/repos/acme/gpu")


@pytest.mark.parametrize("hub", [{"page_size": 2}], indirect=True)
async def test_a_missed_delivery_is_listed_and_comes_again_signed_under_its_guid(hub, app, pull):
    received = asyncio.Queue()

    async def receive(request):
        received.put_nowait(Event.from_http(request.headers, await request.read(), secret=hub.webhook_secret))
        return web.Response(status=202)

    pull.comment("one"), pull.comment("two")
    *_, oldest = missed = [delivery async for delivery in app.deliveries()]
    assert [(each.guid, each.status_code) for each in missed] == [(each.guid, 0) for each in hub.deliveries[::-1]]
    receiver = web.Application()
    receiver.router.add_post("/webhook", receive)
    async with TestServer(receiver) as server:
        hub.webhook_url = str(server.make_url("/webhook"))
        await app.redeliver(oldest.id)
        assert (await received.get()).delivery_id == oldest.guid
        await asyncio.to_thread(hub.flush)
    assert (await anext(app.deliveries())).status == "OK"
