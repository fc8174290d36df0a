from contextlib import ExitStack

import pytest

from rules.facts.lanes import all_lanes
from tests.repos import project_of


@pytest.fixture
def lanes_of():
    with ExitStack() as stack:
        yield lambda files, options=None: all_lanes(stack.enter_context(project_of(files, options)))
