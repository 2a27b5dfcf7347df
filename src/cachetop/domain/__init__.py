"""Private. Records, prices, prompts and the shadow cache, with no I/O and no clock."""
