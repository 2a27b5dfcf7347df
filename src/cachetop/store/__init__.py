"""Private. The SQLite history: one writer, and the queries that commands and widgets share."""
