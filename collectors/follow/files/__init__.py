"""Finds the files to read, and follows them through rotation and compression."""
