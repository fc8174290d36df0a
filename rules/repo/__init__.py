"""Git objects, snapshots and diffs."""
