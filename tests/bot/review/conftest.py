import pytest

from bot.github.app import GitHubApp
from bot.github.clones import Clones
from bot.github.connection import Host, open_session
from tests.bot.review.stage import Stage
from tests.fake_github import FakeGitHub


@pytest.fixture
async def stage(tmp_path):
    with FakeGitHub() as hub:
        async with open_session() as session:
            host = Host(session, hub.api_url, write_pause=0, retry_delays=(0,))
            yield Stage(hub, GitHubApp(host, hub.app_id, hub.private_key), Clones(tmp_path / "clones"))
