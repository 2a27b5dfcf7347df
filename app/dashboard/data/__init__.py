"""The threads that read logs and query the history, so that the screen never waits for either."""
