"""Test runners, launchers and wrappers: what they start, select and report."""
