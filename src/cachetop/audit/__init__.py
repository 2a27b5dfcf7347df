"""Reads source code: what flows into a prompt's prefix, and which line wrote a changed span."""
