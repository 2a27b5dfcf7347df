"""The questions that commands and widgets ask."""
