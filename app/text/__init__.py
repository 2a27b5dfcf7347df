"""What the commands print, as plain text."""
