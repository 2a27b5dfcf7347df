"""What a change would save, from a replay of stored traffic."""
