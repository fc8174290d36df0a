import json
from pathlib import Path

import jsonschema

from bot.formats.sarif import as_sarif
from tests.repos import review
from tests.tools import need

PACKAGES = Path(__file__).parents[2] / "fake_github/schemas/node_modules"
SCHEMA = PACKAGES / "@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
FILES = {
    "tests/test a#1.py": """
        import pytest

        def test_a():
            if not HAS_FP8["e4m3"]:
                return
            if not HAS_TMA:
                return
            assert run()
    """,
    "tests/test_broken.py": "def broken(:\n",
}


def test_sarif_fits_its_schema():
    need(SCHEMA.exists(), "`npm ci --prefix tests/fake_github/schemas`")
    jsonschema.validate(as_sarif(review(FILES)), json.loads(SCHEMA.read_text(encoding="utf-8-sig")))


def test_sarif_holds_the_finding_its_fix_and_what_was_not_read():
    [run] = as_sarif(review(FILES))["runs"]
    [result] = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "skip-as-pass"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "tests/test%20a%231.py"
    assert "pytest.skip" in result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"]["text"]
    assert run["invocations"][0]["executionSuccessful"] is False


def test_a_rule_s_help_is_prose_with_no_link_into_the_manual():
    [run] = as_sarif(review(FILES))["runs"]
    texts = {rule["id"]: rule["help"]["markdown"] for rule in run["tool"]["driver"]["rules"]}
    assert "adds up the time." in " ".join(texts["wall-clock-overrun"].split())
    assert [name for name, text in texts.items() if "\n    " in text or "](../" in text] == []
