"""What a `uses` names."""

OWN_PREFIXES = ("./", "$/")
"""A path in the workspace, and one in the repository that holds the workflow, wherever that is checked out."""
_RUN_WHAT_THEY_ARE_GIVEN = (
    "huggingface/doc-builder/",
    "nvidia-nemo/fw-ci-templates/",
    "pytorch/test-infra/",
    "rapidsai/shared-workflows/",
)
"""By the workflows in these repositories, none looks for its caller's tests: it runs the commands in its inputs."""
_RUN_NO_TESTS = ("actions/", "aws-actions/", "codecov/", "docker/", "github/", "nvidia/blossom-action")
"""Actions that check out, cache, log in, build images, scan or upload."""


def runs_no_tests(uses: str) -> bool:
    return uses.lower().startswith(_RUN_NO_TESTS)


def runs_what_it_is_given(uses: str) -> bool:
    """Of any other workflow from elsewhere nothing is known, whatever it is called."""
    return uses.lower().startswith(_RUN_WHAT_THEY_ARE_GIVEN)


def own_path(uses: str) -> str | None:
    """The path, where it is of this repository."""
    return uses[2:] if uses.startswith(OWN_PREFIXES) else None
