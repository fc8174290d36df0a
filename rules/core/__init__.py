"""What every layer shares: places, findings, gaps, options, values and prose."""
