"""Base against head: identity, policy, placement, fixes and the configuration."""
