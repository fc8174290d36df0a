"""The files under docs/ that are made from the code. `make docs` writes them, and a test holds them current."""

import json
from pathlib import Path

from bot.formats.rule_pages import index_page, rule_page
from rules.engine.catalog import all_rules
from rules.engine.config_schema import Configuration

DOCS = Path(__file__).resolve().parents[1] / "docs"


def generated_files():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Configuration.model_json_schema()}
    return {
        DOCS / "skipjack.schema.json": json.dumps(schema, indent=2) + "\n",
        DOCS / "rules/README.md": index_page(),
        **{DOCS / f"rules/{rule.id}.md": rule_page(rule) for rule in all_rules()},
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
