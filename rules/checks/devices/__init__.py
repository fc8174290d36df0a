"""Devices and benchmarks."""
