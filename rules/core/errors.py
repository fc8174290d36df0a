"""The two ways in which input stops the engine."""


class InputError(Exception):
    """The job cannot be done at all. The message is one line that names the cause."""


class UnreadableError(Exception):
    """One file cannot be used, and the review goes on without it. The message is the reason."""
