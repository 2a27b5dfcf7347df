"""Lengths of time. They are in seconds, unless the name says otherwise."""

MINUTE, HOUR, DAY = 60, 3600, 86_400
MINUTE_MICROS, HOUR_MICROS, DAY_MICROS = MINUTE * 10**6, HOUR * 10**6, DAY * 10**6
"""For positions in the replay, and the rollups that are filed by them."""
