"""Private. Where calls come from: `capture`, `follow` and `listen` get records, and `formats` and `apis` read them."""
