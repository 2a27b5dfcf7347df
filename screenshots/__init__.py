"""The pictures in the documentation. `python -m screenshots` makes them again."""
