"""Sums of calls, and the misses that one bug causes."""
