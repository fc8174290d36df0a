"""The parts of `lost-exit-status`, by who lets the failure go."""
