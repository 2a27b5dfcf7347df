"""SQLite and PostgreSQL, with their migrations."""
