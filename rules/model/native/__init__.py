"""C, CUDA and HIP programs: how they are built, and what they print and return."""
