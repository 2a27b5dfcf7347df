"""One module for each provider API: its response, as a body or as an event stream."""
