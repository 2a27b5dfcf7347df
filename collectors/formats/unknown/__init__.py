"""Usage in a log of no known format."""
