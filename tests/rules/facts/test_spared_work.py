"""What a review leaves out to save time, and what it must not."""

import pytest

from rules.checks.budgets.figures.products import script_may_compute_time
from rules.model.ci.mentions import reached_from
from tests.repos import project_of


@pytest.mark.parametrize(
    ("mention", "reached"),
    [
        ("cat acme/__init__.py", {"acme/__init__.py"}),
        ("python -m acme", {"acme/__main__.py", "acme/cli.py", "acme/launch.py", "ci/suite.sh"}),
    ],
)
def test_a_script_reaches_into_the_product_only_through_its_commands(mention, reached):
    files = {f"acme/kernel_{n}.py": "" for n in range(50)} | {
        "acme/__init__.py": "import acme.kernel_1\n",
        "acme/__main__.py": "import acme.cli\n",
        "acme/cli.py": "import argparse\nimport acme.launch\n",
        "acme/launch.py": "import subprocess\nsubprocess.run(['ci/suite.sh'])\n",
        "ci/suite.sh": "",
        "ci/run.sh": mention,
    }
    with project_of(files) as project:
        assert reached_from(project, "ci/run.sh") == {"ci/run.sh", *reached}


@pytest.mark.parametrize(
    ("script", "may"),
    [
        ("timeout $((1200 / NUM_CASES)) ./a", True),
        ("each=$((1200 / NUM_CASES))\nmost=$each\ntimeout \\\n  $most ./a", True),
        ("jobs=$NUM_CASES\ntimeout $((1200 / jobs)) ./a", True),
        ("run() {\n  timeout $1 ./a\n}\nrun $((60 * NUM_CASES))", True),
        ("share() {\n  echo $((1200 / NUM_CASES))\n}\ntimeout $(share) ./a", True),
        ("size=$((8 * NUM_CASES))\n./make_data $size\ntimeout 60 ./a", False),
        ("timeout 60 ./a --ranks $((NUM_NODES * 8))", False),
    ],
)
def test_a_product_counts_where_it_may_flow_from_a_count_into_a_time(script, may):
    assert script_may_compute_time(script) is may
