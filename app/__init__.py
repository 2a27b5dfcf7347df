"""Private. What a person sees: commands, dashboard and demo."""
