"""The questions that a check may ask, each answered once."""
