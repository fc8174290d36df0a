"""What code does."""
