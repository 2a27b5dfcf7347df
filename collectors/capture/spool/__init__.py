"""Where the hook and the proxy write what they record."""
