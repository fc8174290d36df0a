"""Reads shell scripts, and works out what they would run without running them."""
