"""Claude Code's transcripts and raw bodies."""
