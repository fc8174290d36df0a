"""Python, parsed."""
