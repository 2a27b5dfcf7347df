"""The four views of the main screen."""
