"""Programs that tests and CI launch, and the build files that make and register them."""
