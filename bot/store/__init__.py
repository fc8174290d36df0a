"""The database: deliveries that wait, the jobs that work them off, and the history that the dashboard shows."""
