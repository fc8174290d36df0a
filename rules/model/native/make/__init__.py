"""Makefiles: variables, rules and recipes."""
