"""The replay of each change: a service's requests as they would have been sent."""
