"""Makes a saved plan's edits to requests on their way out, and stops when they fail or do not pay."""
