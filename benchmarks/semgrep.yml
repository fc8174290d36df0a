# Three rules of the kind that one would write in place of Skipjack, for benchmarks/speed.py.
rules:
  - id: broad-except-skips
    languages: [python]
    severity: WARNING
    message: A broad except turns a failure into a skip.
    pattern: |
      try:
          ...
      except Exception:
          pytest.skip(...)
  - id: dropped-comparison
    languages: [python]
    severity: WARNING
    message: The result of a comparison is dropped.
    pattern: torch.allclose(...);
  - id: unchecked-run
    languages: [python]
    severity: WARNING
    message: The exit status is not checked.
    patterns:
      - pattern: subprocess.run(...)
      - pattern-not: subprocess.run(..., check=True, ...)
