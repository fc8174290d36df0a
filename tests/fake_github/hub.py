"""The fake's front door: the App, its installations, and the controls that tests use."""

import functools
import secrets
import shutil
import tempfile
import threading
import time
import uuid
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fake_github import shapes, webhooks
from tests.fake_github.faults import PlannedFault
from tests.fake_github.records import Delivery, Installation, Token
from tests.fake_github.repos import FakeRepo
from tests.fake_github.server import Server

MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "app.yml").read_text())


@functools.cache
def _key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class FakeGitHub:
    """Serves from its own thread, so every method is synchronous. The App has exactly what app.yml asks for."""

    app_id = 4242
    webhook_secret = "fake-webhook-secret"

    def __init__(self, *, enterprise=False, slug="skipjack", page_size=100, port=0):
        self.enterprise, self.slug, self.page_size = enterprise, slug, page_size
        self.permissions = dict(MANIFEST["default_permissions"])
        self.events = list(MANIFEST["default_events"])
        self.public_key = _key().public_key()
        self.private_key = (
            _key()
            .private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            )
            .decode()
        )
        self.lock = threading.RLock()
        self.installations, self.repos, self.tokens = {}, {}, {}
        self.token_seconds = 3600

        self.webhook_url = None  # until it is set, deliveries are kept but not sent
        self.deliveries = []
        self.manifest = None  # the last one that a browser posted
        self.manifest_codes = {}
        self.accepts_loopback_manifest = False  # GitHub refuses a webhook URL that it cannot reach

        self.calls = []  # (method, path) of every API request
        self.writes = []  # an Exchange for each request that changed a repository
        self.exchanges = None  # set it to a list to keep every Exchange
        self.blobs = {}
        self.blob_requests = []  # the headers that the download host received
        self.faults = []
        self.retry_after = 1  # how long the rate limit faults ask to wait
        self.down = False
        self.omitted = frozenset()  # fields to leave out of every answer
        self.before_request = None  # called with (method, path), for changes in the middle of a job

        self.folder = Path(tempfile.mkdtemp(prefix="fake-github-"))
        self.installation_id = self.install("acme").id
        self._sender = webhooks.Sender()
        self._server = Server(self, port)
        self.url, self.blob_url = self._server.url, self._server.blob_url
        self.api_url = self.url + ("/api/v3" if enterprise else "")
        self.graphql_url = self.url + ("/api/graphql" if enterprise else "/graphql")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._sender.stop()
        self._server.stop()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self._server.crashes:
            raise self._server.crashes[0]

    @property
    def bot_login(self):
        return f"{self.slug}[bot]"

    @property
    def environment(self):
        """The settings that point `skipjack serve` here."""
        return {
            "SKIPJACK_APP_ID": str(self.app_id),
            "SKIPJACK_PRIVATE_KEY": self.private_key,
            "SKIPJACK_WEBHOOK_SECRET": self.webhook_secret,
            "SKIPJACK_GITHUB_API_URL": self.api_url,
        }

    def create_repo(self, full_name="acme/gpu", files=None, *, default_branch="main", private=True, borrow=None):
        """With `borrow`, the commits of that repository can be served too: see `set_branch` and `store.copy`."""
        with self.lock:
            installation = self.install(full_name.partition("/")[0])
            repo = FakeRepo(self, installation, full_name, default_branch, private, borrow)
            repo.push(files or {}, message="Start")
            self.repos[full_name] = repo
            return repo

    # Access

    def install(self, owner):
        if owner not in self.installations:
            self.installations[owner] = Installation(owner=owner, permissions=dict(self.permissions))
        return self.installations[owner]

    def grant(self, **permissions):
        """Changes the App's permissions, which every installation accepts. None takes one away."""
        with self.lock:
            for held in (self.permissions, *(each.permissions for each in self.installations.values())):
                held.update(permissions)
                for name in [name for name, level in held.items() if level is None]:
                    del held[name]
            self.expire_tokens()

    def issue_token(self, installation, permissions, repositories, login):
        secret = "ghs_" + secrets.token_hex(18)
        self.tokens[secret] = Token(
            login=login,
            installation=installation,
            permissions={"metadata": "read", **permissions},
            repositories=repositories,
            expires_at=time.time() + self.token_seconds,
        )
        return secret

    def actions_token(self, repo, read_only=False):
        """A workflow's GITHUB_TOKEN; a fork's pull request gets a read-only one."""
        level = "read" if read_only else "write"
        permissions = {"contents": "read", "actions": "read", "pull_requests": level, "checks": level}
        return self.issue_token(repo.installation, permissions, [repo.name], "github-actions[bot]")

    def expire_tokens(self):
        for token in list(self.tokens.values()):
            token.expires_at = 0

    # Faults

    def fail(self, method, pattern, fault, times=1, skip=0):
        """The next `times` requests whose path matches the regex meet the fault, after `skip` that do not.

        `method` may be "*". Git's requests (/git-upload-pack) can meet BAD_GATEWAY and EXPIRED_TOKEN.
        """
        self.faults.append(PlannedFault(method, pattern, fault, times, skip))

    def next_fault(self, method, path):
        return next((planned.fault for planned in self.faults if planned.strikes(method, path)), None)

    # Webhooks

    def emit(self, event, payload, sender="alice", installation=None):
        """Sends an event if the App subscribes to it and may see it."""
        installation = installation or self.installations["acme"]
        needs = webhooks.EVENT_PERMISSIONS.get(event)
        if needs and not (event in self.events and needs in installation.permissions):
            return None
        source = {"installation": {"id": installation.id, "node_id": "I"}, "sender": shapes.user(self, sender)}
        return self._deliver(Delivery(guid=str(uuid.uuid4()), event=event, payload=source | payload))

    def redeliver(self, delivery):
        """Sends any delivery again under the same GUID, which is also how a test repeats or reorders them."""
        return self._deliver(
            Delivery(guid=delivery.guid, event=delivery.event, payload=delivery.payload, redelivery=True)
        )

    def _deliver(self, delivery):
        self.deliveries.append(delivery)
        if self.webhook_url:
            self._sender.send(delivery, self.webhook_url, self.webhook_secret)
        else:
            delivery.status_code = 0
        return delivery

    def signed(self, delivery):
        """The headers and body, for a test that posts the delivery itself."""
        return webhooks.signed(delivery, self.webhook_secret)

    def flush(self):
        """Waits until every delivery was tried. Use `asyncio.to_thread` if the receiver shares your loop."""
        self._sender.flush()

    def wait_for(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with self.lock:
                if result := condition():
                    return result
            time.sleep(0.02)
        raise TimeoutError(f"still waiting after {seconds} s; the last requests were {self.calls[-5:]}")
