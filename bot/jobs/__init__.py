"""Turns stored deliveries into reviews: one job at a time for each pull request, on whichever replica is free."""
