"""The ways in which a skip condition always holds, for always-skipped."""
