"""For tests that need a program which not every machine has."""

import os
import warnings

import pytest


def need(found, what):
    """Returns `found`. Where there is none, CI fails, and other machines skip with a warning."""
    if found:
        return found
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{what} is not installed")
    warnings.warn(f"tests were skipped: {what} is not installed", stacklevel=2)
    pytest.skip(f"{what} is not installed")
