"""Capacity and routing on a server of one's own, and on a trace of block hashes."""
