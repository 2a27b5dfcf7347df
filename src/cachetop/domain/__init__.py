"""Private. Records, prices, prompts and the judge, with no I/O and no clock."""
