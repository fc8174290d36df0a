import pytest

from bot.github.app import GitHubApp
from bot.github.connection import Host, open_session
from tests.fake_github import FakeGitHub

TWENTY_LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def hub(request):
    with FakeGitHub(**getattr(request, "param", {})) as hub:
        yield hub


@pytest.fixture
async def host(hub):
    async with open_session() as session:
        yield Host(session, hub.api_url, write_pause=0, retry_delays=(0, 0))


@pytest.fixture
def app(hub, host):
    return GitHubApp(host, hub.app_id, hub.private_key)


@pytest.fixture
def repo(hub):
    return hub.create_repo("acme/gpu", {"a.txt": TWENTY_LINES})


@pytest.fixture
def pull(repo):
    """Changes line 10 of a.txt, so its one hunk is lines 7 to 13."""
    return repo.open_pull({"a.txt": TWENTY_LINES.replace("line 10", "ten")})


@pytest.fixture
def client(app, repo):
    return app.repo(repo.installation_id, repo.full_name)
