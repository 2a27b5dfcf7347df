"""One table widget, and each list that is shown in it."""
