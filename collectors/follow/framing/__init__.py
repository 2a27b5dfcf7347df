"""Finds the records in the bytes of one source."""
