"""Rules about tests that do not run."""
