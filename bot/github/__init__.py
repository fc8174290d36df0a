"""Talking to GitHub: its API, its webhook payloads and its git server."""
