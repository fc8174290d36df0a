"""Reads Python source without importing it."""
