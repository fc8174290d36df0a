"""Bash, parsed."""
