"""Rules about what finished CI runs show."""
