"""What a call lost, and why."""
