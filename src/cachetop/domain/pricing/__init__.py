"""The one price list, and the arithmetic of a bill."""
