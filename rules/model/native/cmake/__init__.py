"""CMake: targets, and the tests that CTest runs."""
