"""Models of the built-in functions and types, and of the parts of libraries that touch the world."""
