"""A folder for each family of rules, and a file for each rule."""
