"""The ways in which a check cannot fail, one module for each."""
