"""Rules about time limits that cannot hold."""
