"""Streaming readers of test output. It comes from the pull request, so every one of them is bounded."""
