"""What the readers of agents' logs share."""
