"""pytest and unittest, restated for the interpreter as in `rules.model.python.restated`."""
