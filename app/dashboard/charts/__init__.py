"""The plotext charts."""
