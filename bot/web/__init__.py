"""Everything that answers HTTP: the webhook, probes and metrics, the setup page and the dashboard."""
