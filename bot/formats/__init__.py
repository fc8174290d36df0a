"""A report, or a rule, in each form that the command line prints."""
