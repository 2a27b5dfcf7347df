"""One HTTP exchange as a line of a log, without its credentials."""
