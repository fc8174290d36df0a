"""Rules about checks that cannot fail."""
