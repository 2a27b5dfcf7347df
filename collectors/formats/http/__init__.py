"""Requests and responses, logged as they were on the wire."""
