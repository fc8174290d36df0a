"""Rules that still match shapes, with what only they use."""
