"""For tests that need a program or a package which a developer's machine may lack."""

import os
import warnings

import pytest


def need(present, what):
    """Skips loudly, except in CI, where nothing may be missing."""
    if present:
        return
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"missing: {what}")
    warnings.warn(f"tests were skipped; they need {what}", stacklevel=2)
    pytest.skip(f"needs {what}")
