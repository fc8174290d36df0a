"""The review behind the real server."""

import random

from tests.bot.review.stage import replies
from tests.fake_github import FakeGitHub
from tests.server import RunningServer

TEST = """
    import pytest
    import torch

    def test_on_device():
        if not torch.cuda.is_available():
            {}
        assert torch.ones(1, device="cuda").item() == 1
"""


def test_repeated_and_shuffled_deliveries_to_a_server_that_lost_its_database_write_nothing():
    with FakeGitHub() as hub:
        with RunningServer(hub) as server:
            pull = hub.create_repo().open_pull({"tests/test_a.py": TEST.format("return")})
            pull.comment("@bot re-review")
            pull.comment("@bot help")
            server.settle()
        writes = list(hub.writes)

        with RunningServer(hub) as server:
            deliveries = hub.deliveries * 2
            for delivery in random.Random(0).sample(deliveries, len(deliveries)):
                hub.redeliver(delivery)
            server.settle()
            assert server.logged("reconciled")
            assert hub.writes == writes

            fix = pull.push({"tests/test_a.py": TEST.format("pytest.skip('needs a GPU')")})
            server.settle()
            pull.rerun_check()
            server.settle()

        assert [replies(thread) for thread in pull.threads] == [[f"Resolved by `{fix[:7]}`."]]
        assert [run.conclusion for run in pull.check_runs] == ["success", "success"]
