"""A strict stand-in for GitHub, on loopback. It needs only Skipjack's own dependencies and git.

with FakeGitHub() as hub:
    hub.webhook_url = "http://127.0.0.1:3000/webhook"
    pull = hub.create_repo("acme/gpu", {"README.md": "hello"}).open_pull({"tests/test_a.py": "..."})
    pull.comment("@skipjack review")
    hub.wait_for(lambda: pull.reviews)
"""

from tests.fake_github.faults import Fault
from tests.fake_github.hub import FakeGitHub
from tests.fake_github.pulls import FakePull
from tests.fake_github.records import FakeJob
from tests.fake_github.repos import FakeRepo

__all__ = ["FakeGitHub", "FakeJob", "FakePull", "FakeRepo", "Fault"]
