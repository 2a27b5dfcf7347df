"""Private. Where records come from: hooks, proxy, follower and log formats."""
