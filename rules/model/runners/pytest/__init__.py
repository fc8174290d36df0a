"""pytest: what it collects, selects and reports."""
