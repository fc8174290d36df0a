"""The command line and the GitHub App."""
