"""Private. What a person sees. The loose modules are the entry points, and what several commands share."""
