"""What a `uses` names."""

OWN_PREFIXES = ("./", "$/")
"""A path in the workspace, and one in the repository that holds the workflow, wherever that is checked out."""


def own_path(uses: str) -> str | None:
    """The path, where it is of this repository."""
    return uses[2:] if uses.startswith(OWN_PREFIXES) else None
