"""Reads a response: one module for each API, `detect` to choose among them, and the counts and sellers they share."""
