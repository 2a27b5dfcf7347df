"""The post-mortem of one request: what `why`, `diff` and the dashboard show."""
