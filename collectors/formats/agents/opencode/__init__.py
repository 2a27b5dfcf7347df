"""opencode's database."""
