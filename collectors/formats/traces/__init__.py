"""Spans, events and runs, as tracing tools keep them."""
