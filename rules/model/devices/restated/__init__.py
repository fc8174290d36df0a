"""Timers, launchers and base classes of GPU code, restated for the interpreter as in `rules.model.python.restated`."""
