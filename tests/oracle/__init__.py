"""Generated pull requests whose truth comes from really running them. `benchmarks/oracle.py` scores a tool on them."""

RULES = ("silent-skip", "exit-code-only", "stale-timeout-math", "wall-clock-overrun")
