"""The Python interpreter: concrete wherever it can be, both ways at an unknown condition."""
