"""The two loopback origins: GitHub itself (API, git and pages), and the host that downloads redirect to."""

import asyncio
import functools
import json
import socket
import threading
import time

from aiohttp import web

from tests.fake_github import api_app, api_checks, api_graphql, api_pulls, manifest_flow  # noqa: F401 (they add routes)
from tests.fake_github.faults import Fault, bad_gateway, refusal
from tests.fake_github.git_store import GIT_ENV
from tests.fake_github.records import Exchange, RefusedError
from tests.fake_github.routing import ROUTES, Call, require, token_in, visible_repo

HOURLY_LIMIT = 5000


class Server:
    def __init__(self, hub, port):
        self.hub = hub
        self.crashes = []  # a bug in the fake must fail the test, not pass for one of GitHub's 500s
        sockets = [socket.create_server(("127.0.0.1", each), backlog=512) for each in (port, 0)]
        self.url, self.blob_url = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in sockets)
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve(sockets)], daemon=True)
        self._thread.start()

    def stop(self):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self, sockets):
        downloads = web.Application()
        downloads.router.add_get("/blobs/{key}", self._blob)
        runners = [web.AppRunner(app, access_log=None, shutdown_timeout=1) for app in (self._github(), downloads)]
        for runner, listening in zip(runners, sockets, strict=True):
            await runner.setup()
            await web.SockSite(runner, listening).start()
        await self._stopping.wait()
        for runner in runners:
            await runner.cleanup()

    def _github(self):
        app = web.Application(client_max_size=32 << 20)
        for method, path, *details in ROUTES:
            prefix = "" if not self.hub.enterprise else "/api" if path == "/graphql" else "/api/v3"
            pattern = path.replace("{ref}", "{ref:.+}") if path.endswith("{ref}") else path
            pattern = pattern.replace("{basehead}", "{basehead:.+}").replace("{path}", "{path:.+}")
            app.router.add_route(method, prefix + pattern, functools.partial(self._api, path, *details))
        app.router.add_route("*", "/{owner}/{repo}.git/{service:.+}", self._git)
        app.router.add_get("/blobs/{key}", self._blob)  # for a test that points `blob_url` here
        app.add_routes(manifest_flow.pages(self.hub))
        return app

    async def _api(self, route, needs, status, handler, request):
        hub, raw = self.hub, await request.read()
        if hub.before_request:
            hub.before_request(request.method, request.path)
        with hub.lock:
            hub.calls.append((request.method, request.path))
            fault = hub.next_fault(request.method, request.path)
            if hub.down or fault is Fault.BAD_GATEWAY:
                return bad_gateway()
            if fault is Fault.EXPIRED_TOKEN:
                hub.expire_tokens()
            call = Call(hub, request, None, status, headers=self._budget(route))
            answer = self._answer(call, raw, needs, handler, refusal(fault, hub.retry_after, route == "/graphql"))
            self._record(call, route, answer)
        if fault is Fault.DISCONNECT_AFTER_WRITE:
            request.transport.abort()
        if fault is Fault.BAD_GATEWAY_AFTER_WRITE:
            return bad_gateway()
        if answer is None:
            return web.Response(status=call.status, headers=call.headers)
        return web.json_response(
            _without(hub.omitted, answer) if hub.omitted else answer, status=call.status, headers=call.headers
        )

    def _answer(self, call, raw, needs, handler, planned_refusal):
        try:
            if "User-Agent" not in call.request.headers:
                raise RefusedError(403, "Please make sure your request has a User-Agent header")
            call.authorise(needs)
            call.body = _decoded(raw)
            if planned_refusal:
                raise planned_refusal
            return handler(call)
        except RefusedError as refused:
            call.status = refused.status
            call.headers |= refused.headers
            details = {"errors": refused.errors} if refused.errors else {}
            return {"message": str(refused), "documentation_url": self.url, **details}
        except Exception as crash:
            self.crashes.append(crash)
            raise

    def _record(self, call, route, answer):
        request = call.request
        exchange = Exchange(request.method, request.path, route, dict(request.query), call.body, call.status, answer)
        if call.wrote or (request.method != "GET" and call.repo and call.status < 300):
            self.hub.writes.append(exchange)
        if self.hub.exchanges is not None:
            self.hub.exchanges.append(exchange)

    def _budget(self, route):
        if self.hub.enterprise:  # GitHub Enterprise Server has no rate limits by default
            return {}
        return {
            "x-ratelimit-limit": str(HOURLY_LIMIT),
            "x-ratelimit-remaining": str(HOURLY_LIMIT - len(self.hub.calls) % HOURLY_LIMIT),
            "x-ratelimit-reset": str(int(time.time()) + 3600),
            "x-ratelimit-resource": "graphql" if route == "/graphql" else "core",
        }

    async def _git(self, request):
        hub, names = self.hub, request.match_info
        if hub.before_request:
            hub.before_request(request.method, request.path)
        fault = hub.next_fault(request.method, request.path)
        if hub.down or fault is Fault.BAD_GATEWAY:
            return bad_gateway()
        if fault is Fault.EXPIRED_TOKEN:
            hub.expire_tokens()
        try:
            token = token_in(hub, request.headers.get("Authorization", ""))
            visible_repo(hub, token, names["owner"], names["repo"])
            require(token, "contents:read")
        except RefusedError as refused:
            return web.Response(status=refused.status, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
        return await _http_backend(hub.folder, request)

    async def _blob(self, request):
        self.hub.blob_requests.append(dict(request.headers))
        if "Authorization" in request.headers:
            return web.Response(status=400, text="Both a signature and an Authorization header were sent")
        data, expires_at = self.hub.blobs.get(request.match_info["key"], (b"", 0))
        if expires_at < time.time():
            return web.Response(status=403, text="The link has expired")
        if self.hub.next_fault("GET", request.path) is not Fault.CUT_SHORT:
            return web.Response(body=data)
        response = web.StreamResponse(headers={"Content-Length": str(len(data))})
        await response.prepare(request)
        await response.write(data[: len(data) // 2])
        request.transport.close()
        return response


def _without(names, value):
    if isinstance(value, dict):
        return {name: _without(names, inner) for name, inner in value.items() if name not in names}
    return [_without(names, item) for item in value] if isinstance(value, list) else value


def _decoded(raw):
    try:
        return json.loads(raw) if raw else {}
    except ValueError:
        raise RefusedError(400, "Problems parsing JSON") from None


async def _http_backend(root, request):
    """Runs git's own CGI program, which serves fetches and refuses pushes."""
    body = await request.read()  # aiohttp has already undone git's gzip
    variables = {
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "REQUEST_METHOD": request.method,
        "PATH_INFO": request.path,
        "QUERY_STRING": request.query_string,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "CONTENT_LENGTH": str(len(body)),
    }
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    command = ("git", "-c", "uploadpack.allowFilter=true", "http-backend")
    process = await asyncio.create_subprocess_exec(*command, env=GIT_ENV | variables, **pipes)
    output, _ = await process.communicate(body)
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n") if line)
    return web.Response(status=int(headers.pop("Status", "200").split()[0]), headers=headers, body=content)
