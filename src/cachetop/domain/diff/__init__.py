"""Where two prompts differ, by how much, and what kind of thing changed."""
