"""Rules about GPUs and benchmarks."""
