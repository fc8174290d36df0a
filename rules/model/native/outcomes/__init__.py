"""The ways in which a program, in any language, exits 0 without having passed."""
