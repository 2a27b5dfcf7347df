"""Private. The folder that `cachetop run` puts on `PYTHONPATH`."""
