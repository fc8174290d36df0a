"""The ways in which a test goes unrun, for never-run."""
