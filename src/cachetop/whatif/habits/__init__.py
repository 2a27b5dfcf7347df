"""A coding agent's settings and its user's habits, replayed on the counts of each conversation."""
