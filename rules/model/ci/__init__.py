"""Readers that turn each CI system's files into lanes."""
