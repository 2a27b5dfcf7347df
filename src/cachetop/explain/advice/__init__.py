"""The words for a cause, and for its fix."""
