"""A reverse proxy that records the programs which the hook cannot enter."""
