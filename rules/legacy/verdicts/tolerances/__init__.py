"""Finds the figures that decide how strict a check is."""
