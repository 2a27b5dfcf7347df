"""A verdict and its working."""
