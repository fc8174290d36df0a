"""The launch tree: what each CI lane starts, under which limits, and whose failure counts."""
