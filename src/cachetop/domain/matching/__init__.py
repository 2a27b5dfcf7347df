"""Which earlier call a call repeats."""
