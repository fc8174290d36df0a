"""The pages that a browser visits to create an App from a manifest."""

import html
import json
import secrets
import time

from aiohttp import web
from yarl import URL

from tests.fake_github.webhooks import EVENT_PERMISSIONS, LOOPBACK

_CONFIRM = """<h1>Create GitHub App</h1>
<form method="post" action="/settings/apps/confirm">
<label>GitHub App name <input name="name" value="{name}"></label>
<input type="hidden" name="state" value="{state}">
<button type="submit">Create GitHub App</button>
</form>"""


def pages(hub):
    async def receive(request):
        try:
            manifest = json.loads((await request.post())["manifest"])
        except (KeyError, ValueError):
            return _page("<h1>The manifest is not JSON</h1>", 422)
        if problems := list(_problems(hub, manifest)):
            return _page(f"<h1>Invalid GitHub App configuration</h1>{html.escape('; '.join(problems))}", 422)
        hub.manifest = manifest
        name, state = manifest.get("name", ""), request.query.get("state", "")
        return _page(_CONFIRM.format(name=html.escape(name), state=html.escape(state)))

    async def confirm(request):
        code = secrets.token_hex(20)
        hub.manifest_codes[code] = time.time() + 3600
        hub.permissions = {"metadata": "read", **hub.manifest.get("default_permissions", {})}
        hub.events = hub.manifest.get("default_events", [])
        state = (await request.post())["state"]
        raise web.HTTPFound(URL(hub.manifest["redirect_url"]).update_query(code=code, state=state))

    async def install(request):
        return _page(f"<h1>Install {html.escape(request.match_info['slug'])}</h1>")

    return [
        web.post("/settings/apps/new", receive),
        web.post("/organizations/{organization}/settings/apps/new", receive),
        web.post("/settings/apps/confirm", confirm),
        web.get("/apps/{slug}/installations/new", install),
    ]


def _problems(hub, manifest):
    if not manifest.get("url"):
        yield '"url" wasn\'t supplied'
    hook = URL(manifest.get("hook_attributes", {}).get("url", ""))
    if not hook.host or (hook.host in LOOPBACK and not hub.accepts_loopback_manifest):
        yield "Hook url is not supported because it isn't reachable over the public Internet"
    for event in manifest.get("default_events", ()):
        if EVENT_PERMISSIONS.get(event) not in manifest.get("default_permissions", {}):
            yield f"Default events are not supported by permissions: {event}"


def _page(body, status=200):
    return web.Response(
        text=f"<!doctype html><title>Fake GitHub</title>{body}", content_type="text/html", status=status
    )
