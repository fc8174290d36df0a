"""The figures that people write beside their budgets, and what the code really holds: `stale-timeout-math`."""
