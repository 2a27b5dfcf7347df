"""What each colour stands for. They are the named terminal colours, which a theme maps."""

READ, WRITE, UNCACHED, OUTPUT = "bright_green", "bright_yellow", "bright_blue", "bright_magenta"
GOOD, WARNING, BAD = "green", "yellow", "red"
ACCENT = "cyan"
MUTED = "bright_black"
FAINT = "dim bright_black"
