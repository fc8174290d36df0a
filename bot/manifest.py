"""`app.yml`: what the App asks GitHub for."""

from pathlib import Path
from typing import Any

import yaml

_PACKAGE = Path(__file__).parent


def load_manifest() -> dict[str, Any]:
    """A wheel holds the file inside the package, and a checkout beside it."""
    packaged = _PACKAGE / "app.yml"
    file = packaged if packaged.exists() else _PACKAGE.parent / "app.yml"
    manifest: dict[str, Any] = yaml.safe_load(file.read_bytes())
    return manifest
