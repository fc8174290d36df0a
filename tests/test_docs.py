import re

import pytest

from bot.cli.main import COMMANDS
from rules.engine.config_reader import read_options
from tests.generated import DOCS, generated_files

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def test_generated_files_are_current():
    stale = [
        path.name for path, text in generated_files().items() if not path.exists() or path.read_text("utf-8") != text
    ]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_configuration_is_valid():
    example = re.search(r"```yaml\n(.*?)```", (DOCS / "configuration.md").read_text("utf-8"), re.DOTALL)[1]
    assert read_options("skipjack.yml", example)[1] == []


def test_every_command_is_documented():
    page = (DOCS / "command-line.md").read_text("utf-8")
    assert [name for name in COMMANDS if f"skipjack {name}" not in page] == []
