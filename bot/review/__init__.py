"""Keeps a pull request's conversation and check run in line with its findings."""
