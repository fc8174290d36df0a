"""Checks an installation of Skipjack, and says how to mend each fault. It changes nothing on GitHub."""
