"""Bytes in, tree out."""
