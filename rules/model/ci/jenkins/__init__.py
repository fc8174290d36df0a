"""Jenkins: Jenkinsfiles, and the matrix YAML of the ci-demo library."""
