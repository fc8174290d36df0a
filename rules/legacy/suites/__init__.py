"""Python test suites: which tests a file holds, and which of them a command selects."""
