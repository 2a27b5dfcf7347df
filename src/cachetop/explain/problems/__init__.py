"""The problems in a history: their misses, their course and their releases."""
