import os
import shutil

import pytest
from aiohttp.test_utils import TestClient, TestServer

from bot.credentials import Credentials
from bot.github.connection import open_session
from bot.jobs.identity import Replica
from bot.service import Service
from bot.settings import Settings
from bot.store.database import Database
from bot.web.server import make_application
from bot.web.setup import Setup
from tests.fake_github import FakeGitHub
from tests.needs import need
from tests.postgres import DATABASES, Postgres, find_binaries

# Chromium must reach nothing but the test's own servers.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--no-proxy-server"]


@pytest.fixture
def hub():
    with FakeGitHub() as hub:
        yield hub


@pytest.fixture(scope="session")
def postgres():
    need(find_binaries(), "PostgreSQL")
    with Postgres() as server:
        yield server


@pytest.fixture(params=DATABASES)
def any_database_url(request):
    return None if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def set_environment(monkeypatch, tmp_path):
    """Starts with no settings but a data folder, and a GitHub address at which nothing listens."""
    for name in [name for name in os.environ if name.upper().startswith("SKIPJACK_")]:
        monkeypatch.delenv(name)

    def set_environment(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"SKIPJACK_{name.upper().removeprefix('SKIPJACK_')}", str(value or ""))

    set_environment(data_dir=tmp_path, github_api_url="http://127.0.0.1:1")
    return set_environment


@pytest.fixture
async def database(set_environment, any_database_url):
    database = Database(Settings(database_url=any_database_url))
    await database.upgrade()
    yield database
    database.close()


@pytest.fixture
async def start_site(set_environment, hub):
    """Starts the server's routes in this process, with no jobs. It gives the service and a client."""
    started = []

    async def start_site(*, has_app=True, **settings):
        credentials = Credentials(str(hub.app_id), hub.private_key, hub.webhook_secret) if has_app else None
        settings = Settings(github_api_url=hub.api_url, write_pause_seconds=0, **settings)
        service = Service(settings, credentials, Replica("test", ""), session)
        await service.open_database()
        setup = Setup(service)
        client = TestClient(TestServer(make_application(service, setup)))
        await client.start_server()
        client.setup_link = setup.link("")
        started.append((service, client))
        return service, client

    async with open_session() as session:
        yield start_site
        for service, client in started:
            await client.close()
            service.database.close()


@pytest.fixture
def page():
    """A page in headless Chromium. Its `requested` lists every address, and `complaints` the console's errors."""
    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.requested, page.complaints = [], []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("console", lambda message: "Content Security" in message.text and page.complaints.append(message.text))
        yield page
        browser.close()
