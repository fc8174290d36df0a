"""Tokens, retries, limits and paging."""

import asyncio
import io
import socket
import time
from dataclasses import replace

import pytest

from bot.github import errors
from bot.github.app import GitHubApp
from bot.github.connection import Host, web_url
from bot.github.repo import RepoClient
from tests.fake_github import FakeJob, Fault


def minted(hub):
    return sum(path.endswith("/access_tokens") for _, path in hub.calls)


async def test_concurrent_calls_share_one_token_narrowed_to_the_repository(hub, app, pull, client):
    hub.create_repo("acme/other")
    await asyncio.gather(*(app.repo(hub.installation_id, "acme/gpu").pull(1) for _ in range(5)))
    assert minted(hub) == 1
    with pytest.raises(errors.NotFoundError):
        await client.api.get("/repos/acme/other")


async def test_a_token_is_renewed_before_it_expires(hub, pull, client):
    hub.token_seconds = 120
    await client.pull(1)
    await client.pull(1)
    assert minted(hub) == 2


async def test_a_write_with_an_expired_token_is_made_once(hub, pull, client):
    await client.pull(1)
    hub.expire_tokens()
    await client.create_issue_comment(1, "hello")
    assert [comment.body for comment in pull.issue_comments] == ["hello"]


async def test_granted_permissions_show_and_the_git_token_never_writes(hub, app, client):
    assert (await client.can("contents"), await client.can("contents", "write")) == (True, False)
    hub.grant(contents="write", actions=None, administration="write")
    app.forget(hub.installation_id)
    client = app.repo(hub.installation_id, "acme/gpu")
    assert await client.can("contents", "write")
    assert not await client.can("actions")
    assert not await client.can("administration")
    assert hub.tokens[await client.git_token.secret()].permissions == {"contents": "read", "metadata": "read"}


async def test_no_git_token_is_minted_without_contents(hub, client):
    hub.grant(contents=None)
    with pytest.raises(errors.ForbiddenError, match="has not granted: contents"):
        await client.git_token.secret()


async def test_a_key_that_is_no_key_is_named(hub, host):
    with pytest.raises(errors.UnauthorizedError, match="not an RSA private key"):
        await GitHubApp(host, hub.app_id, "nonsense").info()


async def test_a_plain_token_is_not_renewed(hub, host, repo, pull):
    client = RepoClient.with_token(host, hub.actions_token(repo, read_only=True), repo.full_name)
    assert (await client.login(), await client.can("checks")) == ("github-actions[bot]", None)
    with pytest.raises(errors.ForbiddenError):
        await client.create_issue_comment(1, "hello")
    hub.expire_tokens()
    with pytest.raises(errors.UnauthorizedError):
        await client.pull(1)


async def test_reads_are_retried_but_not_for_ever(hub, pull, client):
    hub.fail("GET", "/pulls/1$", Fault.BAD_GATEWAY, times=2)
    assert (await client.pull(1)).number == 1
    hub.fail("GET", "/pulls/1$", Fault.BAD_GATEWAY, times=3)
    with pytest.raises(errors.UnavailableError):
        await client.pull(1)


@pytest.mark.parametrize("fault", [Fault.BAD_GATEWAY_AFTER_WRITE, Fault.DISCONNECT_AFTER_WRITE])
async def test_a_write_whose_answer_is_lost_is_not_repeated(hub, pull, client, fault):
    hub.fail("POST", "/reviews$", fault)
    with pytest.raises(errors.UnavailableError):
        await client.create_review(1, pull.head, "body")
    assert len(pull.reviews) == 1


@pytest.mark.parametrize("fault", [Fault.RATE_LIMIT, Fault.SECONDARY_RATE_LIMIT])
@pytest.mark.parametrize("call", ["pull", "threads"])
async def test_rate_limits_say_how_long_to_wait(hub, pull, client, fault, call):
    hub.retry_after = 300
    hub.fail("*", "/pulls/1$|/graphql", fault)
    with pytest.raises(errors.RateLimitedError) as caught:
        await getattr(client, call)(1)
    assert 240 < caught.value.retry_after <= 301
    assert caught.value.secondary == (fault is Fault.SECONDARY_RATE_LIMIT)


def test_a_rate_limit_without_headers_waits_a_minute():
    assert errors.error_for("GET /", 429, {}, b"<html>").retry_after == 60


async def test_the_guard_stops_every_kind_of_write_and_no_read(hub, app, pull):
    async def lost_the_job():
        raise InterruptedError

    client = app.repo(hub.installation_id, "acme/gpu", guard=lost_the_job)
    assert await client.threads(1) == []
    for write in (client.create_issue_comment(1, "hello"), client.resolve_thread("PRRT_1")):
        with pytest.raises(InterruptedError):
            await write
    assert hub.writes == []


async def test_an_installations_writes_are_spaced_and_the_guard_runs_after_the_pause(hub, host, pull):
    guarded_at = []

    async def guard():
        guarded_at.append(time.monotonic())

    app = GitHubApp(replace(host, write_pause=0.1), hub.app_id, hub.private_key)
    clients = [app.repo(hub.installation_id, "acme/gpu", guard) for _ in range(3)]
    await clients[0].pull(1)
    started = time.monotonic()
    await asyncio.gather(*(client.create_issue_comment(1, "hello") for client in clients))
    assert guarded_at[-1] - started >= 0.19


async def test_the_budget_is_reported_for_each_resource(hub, host, pull):
    budgets = []
    client = GitHubApp(replace(host, on_budget=budgets.append), hub.app_id, hub.private_key).repo(
        hub.installation_id, "acme/gpu"
    )
    await client.pull(1)
    await client.threads(1)
    rest, graphql = budgets[-2:]
    assert (rest.installation_id, rest.resource, graphql.resource) == (hub.installation_id, "core", "graphql")
    assert 0 < rest.remaining < rest.limit


@pytest.mark.parametrize("hub", [{"page_size": 2}, {"page_size": 2, "enterprise": True}], indirect=True)
async def test_rest_and_graphql_are_paged(pull, client):
    pull.review("five", [{"path": "a.txt", "line": line, "body": "hm"} for line in range(7, 12)])
    comments, threads = await client.review_comments(1), await client.threads(1)
    assert [comment.line for comment in comments] == [7, 8, 9, 10, 11]
    assert [thread.root_comment_id for thread in threads] == [comment.id for comment in comments]


@pytest.mark.parametrize(
    ("api", "graphql", "web"),
    [
        ("https://api.github.com", "https://api.github.com/graphql", "https://github.com"),
        (
            "https://git.example.invalid/api/v3/",
            "https://git.example.invalid/api/graphql",
            "https://git.example.invalid",
        ),
    ],
)
def test_the_other_addresses_follow_from_the_apis(api, graphql, web):
    assert (Host(None, api).graphql_url, web_url(api)) == (graphql, web)


async def test_the_operators_netrc_is_not_used(hub, pull, client, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password made-up")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    pull.add_run([job := FakeJob("gpu", "hello\n")])
    await client.download_log(job.id, io.BytesIO(), max_bytes=1000)
    assert ["Authorization" in headers for headers in hub.blob_requests] == [False]


async def test_the_proxy_variables_are_obeyed(hub, host, monkeypatch):
    with socket.socket() as deaf:  # nothing listens here, so only the fake, acting as the proxy, can answer
        deaf.bind(("127.0.0.1", 0))
        app = GitHubApp(replace(host, api_url=f"http://127.0.0.1:{deaf.getsockname()[1]}"), hub.app_id, hub.private_key)
        monkeypatch.setenv("http_proxy", hub.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(errors.UnavailableError):
            await app.info()
        monkeypatch.setenv("no_proxy", "")
        assert await app.login() == "skipjack[bot]"


@pytest.mark.parametrize("origin", ["blob_url", "url"])
async def test_the_download_host_gets_no_token(hub, pull, client, origin):
    hub.blob_url = getattr(hub, origin)
    job = FakeJob("gpu", "hello\n")
    pull.add_run([job])
    hub.fail("GET", "/blobs/", Fault.CUT_SHORT)
    await client.download_log(job.id, log := io.BytesIO(), max_bytes=1000)
    assert log.read().count(b"Z hello\n") == 1
    assert ["Authorization" in headers for headers in hub.blob_requests] == [False, False]
    with pytest.raises(errors.TooLargeError):
        await client.download_log(job.id, log, max_bytes=10)
