"""Library modules, restated in Python for the interpreter to run. Nothing imports them.

Written so, they take both ways at an unknown condition like any other code. What a module here lacks is unknown, not
an error. The natives that they use are in the table of `library/standard.py`. A class tells the interpreter
about itself with these members:

- `_identity_(self)`: what it is hashed by. Such an instance cannot be changed by unknown code.
- `_order_(self)`: what it is sorted by.
- `_is_whole_`: an attribute that it lacks is an error.
- `_never_swallows_`: as a context manager, it lets every error through.
"""
