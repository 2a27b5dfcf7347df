"""From bytes on disk or in a pipe to JSON records, read once each."""
