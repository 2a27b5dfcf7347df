"""Turns records into calls. `registry` lists every format, and `search` finds the one that a record is of."""
