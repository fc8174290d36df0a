"""Skipjack's tests, and the fake GitHub that they run against."""
