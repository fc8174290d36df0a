"""Reads the figures that comments, messages and constants claim, and holds them against the facts."""
