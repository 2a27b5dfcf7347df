"""What runs inside someone else's Python program. It imports the standard library alone."""
